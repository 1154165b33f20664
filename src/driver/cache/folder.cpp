#include "driver/cache/folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <string_view>

#include "driver/cache/draft.hpp"
#include "driver/cache/entry.hpp"
#include "driver/debug.hpp"
#include "formats/mapped_pages.hpp"

namespace plait::driver::cache {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t default_mebibytes = 4096;
/// Each new entry costs a look at all the others.
constexpr std::size_t most_entries = 1024;

constexpr const char* entry_extension = ".entry";
constexpr const char* draft_extension = ".draft";

/// Empty if it is not set.
std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<fs::path> chosen_path() {
  if (fs::path own = variable("PLAIT_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path all = variable("XDG_CACHE_HOME"); all.is_absolute()) return all / "plait";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".cache" / "plait";
  return std::nullopt;
}

std::uintmax_t chosen_bytes() {
  const std::string_view text = variable("PLAIT_CACHE_MIB");
  const char* last = std::to_address(text.end());
  std::uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, mebibytes);
  return std::uintmax_t{error == std::errc() && end == last ? mebibytes : default_mebibytes} << 20;
}

/// The folder may be one that has other files too.
bool is_named_by_key(const fs::path& file) {
  const std::string stem = file.stem().string();
  return stem.size() == 2 * sizeof(Digest) &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// An entry is code, so another user's is not to be run.
bool is_trusted(const fs::path& file) {
  struct stat status = {};
  return ::stat(file.c_str(), &status) == 0 && (status.st_uid == ::geteuid() || status.st_uid == 0);
}

/// A mapping of such a file outlives its name. Another machine could remove one from under it.
bool is_on_local_disk(const fs::path& file) {
  constexpr auto local =
      std::to_array<std::int64_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                   F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
  struct statfs status = {};
  return ::statfs(file.c_str(), &status) == 0 && std::ranges::count(local, status.f_type) > 0;
}

/// A write past this would end the process with a signal.
std::uintmax_t largest_file() {
  rlimit limit = {};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : 0;
}

void report(const std::exception& error) {
  debug(Debug::timings, [&] { return fmt::format("plait: the disk cache: {}\n", error.what()); });
}

struct Listed {
  std::pair<std::int64_t, std::int64_t> last_use;
  std::uintmax_t bytes = 0;
  fs::path path;
};

}  // namespace

std::optional<Folder> Folder::of_user() {
  const std::optional<fs::path> path = chosen_path();
  const std::uintmax_t bytes = chosen_bytes();
  if (!path || bytes == 0) return std::nullopt;
  return Folder(*path, bytes);
}

std::optional<Compiled> Folder::find(const Digest& key) const {
  const fs::path file = path_of(key, entry_extension);
  if (!is_trusted(file)) return std::nullopt;
  try {
    std::optional<Compiled> compiled = read_entry(map_file(file), key);
    if (!compiled) return std::nullopt;
    ::utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
    if (!is_on_local_disk(file)) {
      for (Array& constant : compiled->schedule.constants) constant = copy_in_pieces(constant);
    }
    return compiled;
  } catch (const std::exception& error) {
    report(error);
    return std::nullopt;
  }
}

void Folder::store(const Digest& key, const Compiled& compiled) const {
  try {
    write(key, compiled);
  } catch (const std::exception& error) {
    report(error);
  }
}

fs::path Folder::path_of(const Digest& key, const char* extension) const {
  return path_ / fmt::format("{:016x}{:016x}{}", key[1], key[0], extension);
}

void Folder::write(const Digest& key, const Compiled& compiled) const {
  const std::vector<Array> body = entry_body(compiled);
  std::vector<Bytes> parts(body.size());
  std::ranges::transform(body, parts.begin(), memory_of);
  std::uintmax_t bytes = sizeof(Digest);
  for (const Bytes part : parts) bytes += part.size();

  fs::create_directories(path_);
  const bool fits = bytes <= std::min(most_bytes_, largest_file());
  make_room(fits ? bytes : 0);
  // The last of the disk is left for what the user needs more.
  if (!fits || bytes > fs::space(path_).available / 2) return;

  Draft draft(path_of(key, draft_extension));
  const Digest seal = seal_of(parts, key);
  parts.emplace_back(std::as_bytes(std::span(seal)));
  draft.write(parts);
  draft.publish(path_of(key, entry_extension));
  make_room(0);  // Others may have counted on the same room.
}

void Folder::make_room(std::uintmax_t bytes) const {
  std::vector<Listed> entries;
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (!is_named_by_key(file)) continue;
    if (file.extension() == draft_extension) Draft::remove_if_abandoned(file);
    struct stat status = {};
    if (file.extension() != entry_extension || ::lstat(file.c_str(), &status) != 0) continue;
    const auto size = static_cast<std::uintmax_t>(status.st_size);
    entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, size, file});
  }
  std::ranges::sort(entries, std::greater(), &Listed::last_use);
  std::size_t count = 0;
  for (const Listed& entry : entries) {
    if (count == most_entries || bytes + entry.bytes > most_bytes_) {
      ::unlink(entry.path.c_str());
    } else {
      count += 1;
      bytes += entry.bytes;
    }
  }
}

}  // namespace plait::driver::cache
