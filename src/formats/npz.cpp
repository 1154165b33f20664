// An npz file is a zip archive of npy files, each named after its array.

#include <plait/npy.hpp>
#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <set>

#include "base/error.hpp"
#include "formats/atomic_file.hpp"
#include "formats/lfs_pointer.hpp"
#include "formats/mapped_file.hpp"
#include "formats/npy.hpp"
#include "formats/npy_header.hpp"
#include "platform/paths.hpp"

namespace plait {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

constexpr std::string_view member_suffix = ".npy";

/// Refers to `bytes`, without copying them. What is written to the source goes to new memory.
Source source_in_memory(std::span<const std::byte> bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) fail("out of memory");
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  const std::string reason = zip_error_strerror(&error);
  const bool is_inconsistent = zip_error_code_zip(&error) == ZIP_ER_INCONS;
  zip_error_fini(&error);
  if (!archive && is_inconsistent) {
    fail("the archive is damaged, or an array's name mixes control and non-ASCII characters: {}",
         reason);
  }
  if (!archive) fail("this is not an npz archive, or is truncated: {}", reason);
  zip_source_keep(source.get());  // The archive has taken one reference for itself.
  return archive;
}

/// False if the member ends before `target` is full.
bool read_from(zip_file_t* member, std::span<std::byte> target) {
  while (!target.empty()) {
    const zip_int64_t count = zip_fread(member, target.data(), target.size());
    if (count < 0) fail("the archive is damaged: {}", zip_file_strerror(member));
    if (count == 0) return false;
    target = target.subspan(static_cast<std::size_t>(count));
  }
  return true;
}

Array read_member(zip_t* archive, const zip_stat_t& entry) {
  const Member member(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!member) fail("cannot be read: {}", zip_strerror(archive));
  const auto read = [&](std::span<std::byte> target) {
    if (!read_from(member.get(), target)) fail("the archive is damaged: the data end early");
  };
  Array array = read_npy({.remaining = entry.size, .read = read});
  // libzip compares checksums only when a read meets the end.
  std::byte beyond{};
  if (read_from(member.get(), {&beyond, 1})) fail("the archive is damaged: the data end late");
  return array;
}

/// `room` is what the earlier members have left of the archive. Members that overlap could
/// otherwise make a small file claim any amount.
void require_room(const zip_stat_t& entry, std::uint64_t& room) {
  constexpr std::uint64_t best_deflate_ratio = 1032;
  if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE) {
    fail("it is compressed by method {}, but NumPy and Plait use only deflate", entry.comp_method);
  }
  const std::uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : best_deflate_ratio;
  if (entry.comp_size > room || entry.size / ratio > entry.comp_size) {
    fail("the archive is damaged: it claims {} bytes, which is more than it holds", entry.size);
  }
  room -= entry.comp_size;
}

/// The name of the array that a member holds.
std::string array_name(std::string member) {
  if (platform::has_extension(member, member_suffix))
    member.resize(member.size() - member_suffix.size());
  return member;
}

NamedArrays read_archive(std::span<const std::byte> bytes,
                         const std::function<bool(const std::string&)>& is_wanted) {
  if (bytes.empty()) fail("the file is empty");
  if (is_lfs_pointer(bytes)) fail("this is {}", lfs_pointer_description);
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.starts_with(npy_magic)) fail("this is an npy file, not an npz archive");

  const Source source = source_in_memory(bytes);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  NamedArrays arrays;
  std::uint64_t room = bytes.size();
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, ZIP_FL_ENC_RAW, &entry) != 0) {
      fail("the archive is damaged: {}", zip_strerror(archive.get()));
    }
    const std::string_view member = entry.name;
    // What archivers add when a folder of npy files is zipped by hand.
    if (member.ends_with('/') || member.starts_with("__MACOSX/")) continue;
    const std::string name = array_name(entry.name);
    if (!is_wanted(name)) continue;
    try {
      require_room(entry, room);
      arrays.emplace_back(name, read_member(archive.get(), entry));
    } catch (const Error& error) {
      fail("array \"{}\": {}", name, error.what());
    }
  }
  return arrays;
}

/// `prefix` and `array` are read only when the archive is closed.
void add_member(zip_t* archive, const std::string& name, std::string& prefix, Array array) {
  // A fixed date, 1 January 1980, so that equal arrays give equal files.
  constexpr zip_uint16_t dos_date = 1 << 5 | 1;

  std::vector<zip_buffer_fragment_t> parts = {
      {reinterpret_cast<zip_uint8_t*>(prefix.data()), prefix.size()}};
  if (array.size() > 0) parts.push_back({static_cast<zip_uint8_t*>(array.data()), array.bytes()});
  zip_source_t* const contents = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const std::string member = name + std::string(member_suffix);
  // Left to guess, libzip takes a name with a control character for code page 437, and so does
  // NumPy then. Told that it is UTF-8, libzip refuses it.
  const bool is_ascii = std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; });
  const zip_int64_t index = zip_file_add(archive, member.c_str(), contents,
                                         is_ascii ? ZIP_FL_ENC_GUESS : ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(contents);
  if (index < 0 && zip_error_code_zip(zip_get_error(archive)) == ZIP_ER_INVAL) {
    fail(
        "cannot store the array \"{}\": a name in an npz archive must be UTF-8, and may not mix "
        "control and non-ASCII characters",
        name);
  }
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_dostime(archive, index, 0, dos_date, 0) != 0) {
    fail("cannot store the array \"{}\": {}", name, zip_strerror(archive));
  }
}

Source build_archive(const NamedArrays& arrays) {
  Source source = source_in_memory({});
  Archive archive = open_archive(source, ZIP_TRUNCATE);
  std::deque<std::string> prefixes;
  for (const auto& [name, array] : arrays) {
    add_member(archive.get(), name, prefixes.emplace_back(npy_prefix(array)), array);
  }
  zip_t* const closing = archive.release();
  if (zip_close(closing) != 0) {
    archive.reset(closing);
    fail("cannot build the archive: {}", zip_strerror(closing));
  }
  return source;
}

void write_archive(AtomicFile& file, const NamedArrays& arrays) {
  const Source source = build_archive(arrays);
  std::vector<std::byte> chunk(std::size_t{1} << 18);
  zip_int64_t count = zip_source_open(source.get());
  while (count >= 0 && (count = zip_source_read(source.get(), chunk.data(), chunk.size())) > 0) {
    file.write(std::span(chunk).first(static_cast<std::size_t>(count)));
  }
  if (count < 0) {
    fail("cannot build the archive: {}", zip_error_strerror(zip_source_error(source.get())));
  }
}

/// libzip writes nothing for an archive without members. It is an end record whose fields are 0.
void write_empty_archive(AtomicFile& file) {
  constexpr std::array<char, 22> end_record = {'P', 'K', 5, 6};
  file.write(std::as_bytes(std::span(end_record)));
}

void require_storable_names(const std::filesystem::path& path, const NamedArrays& arrays) {
  std::set<std::string_view> seen;
  for (const auto& [name, array] : arrays) {
    if (name.find('\0') != std::string::npos) {
      fail("{}: an array's name has a null character", path.string());
    }
    if (name.size() + member_suffix.size() > std::numeric_limits<std::uint16_t>::max()) {
      fail("{}: a name of {} bytes is too long for an archive", path.string(), name.size());
    }
    if (!seen.insert(name).second) fail("{}: two arrays are named \"{}\"", path.string(), name);
  }
}

}  // namespace

NamedArrays load_npz(const std::filesystem::path& path) {
  return load_npz(path, [](const std::string&) { return true; });
}

NamedArrays load_npz(const std::filesystem::path& path,
                     const std::function<bool(const std::string&)>& is_wanted) {
  const MappedFile file = map_file(path);
  try {
    return read_archive(file.bytes, is_wanted);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void save_npz(const std::filesystem::path& path, const NamedArrays& arrays) {
  require_storable_names(path, arrays);
  AtomicFile file(path);
  if (arrays.empty()) {
    write_empty_archive(file);
  } else {
    write_archive(file, arrays);
  }
  file.commit();
}

}  // namespace plait
