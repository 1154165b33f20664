#include "driver/cache/folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <set>

#include "driver/cache/draft.hpp"
#include "driver/cache/file.hpp"
#include "driver/cache/old_entries.hpp"
#include "driver/debug.hpp"
#include "platform/paths.hpp"

namespace plait::driver::cache {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t default_mebibytes = 4096;
/// Each new file costs a look at all the others.
constexpr std::size_t most_files = 1024;
/// Each compilation reads a whole index, and so it may take no more than this, nor more than a
/// sixteenth of the cache.
constexpr std::uintmax_t most_index_bytes = 1 << 20;

constexpr std::string_view name_prefix = "plait-";
constexpr std::string_view draft_extension = ".draft";
constexpr std::string_view index_extension = ".index";

std::string_view extension_of(Folder::Kind kind) {
  return kind == Folder::Kind::entry ? ".entry" : ".kernels";
}

/// Empty if it is not set.
std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<fs::path> chosen_path() {
  if (fs::path own = variable("PLAIT_CACHE_DIR"); !own.empty()) return own;
  if (const std::optional<fs::path> all = platform::user_cache_folder()) return *all / "plait";
  return std::nullopt;
}

std::uintmax_t chosen_bytes() {
  const std::string_view text = variable("PLAIT_CACHE_MIB");
  const char* last = std::to_address(text.end());
  std::uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, mebibytes);
  return std::uintmax_t{error == std::errc() && end == last ? mebibytes : default_mebibytes} << 20;
}

/// Empty unless `name` is the prefix, a key and an extension: the folder may have other files too.
std::string_view extension_after_key(std::string_view name) {
  constexpr std::size_t key_end = name_prefix.size() + 2 * sizeof(Digest);
  const bool has_key = name.starts_with(name_prefix) &&
                       name.find_first_not_of("0123456789abcdef", name_prefix.size()) == key_end;
  return has_key ? name.substr(key_end) : "";
}

std::string seal_of(std::string_view contents, const Digest& key) {
  const Digest seal =
      digest_of({std::as_bytes(std::span(contents)), std::as_bytes(std::span(key))});
  return {reinterpret_cast<const char*>(seal.data()), sizeof(seal)};
}

/// What `action` gives; or after a fault, which `PLAIT_DEBUG` prints, nothing.
template <class Action>
auto unless_it_fails(const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& error) {
    debug(Debug::timings, [&] { return fmt::format("plait: the disk cache: {}\n", error.what()); });
    return decltype(action())();
  }
}

bool is_first_use(const fs::path& folder) {
  static std::mutex mutex;
  static std::set<fs::path> used;
  const std::lock_guard lock(mutex);
  return used.insert(folder).second;
}

void remove_old_entries(const fs::path& folder) {
  std::error_code is_missing;
  for (const fs::path& file : fs::directory_iterator(folder, is_missing)) {
    unless_it_fails([&] { remove_if_old_entry(file); });
  }
}

struct Listed {
  platform::FileStatus status;
  fs::path path;
};

}  // namespace

std::string to_hex(const Digest& key) { return fmt::format("{:016x}{:016x}", key[1], key[0]); }

std::optional<Folder> Folder::of_user() {
  const std::optional<fs::path> path = chosen_path();
  const std::uintmax_t bytes = chosen_bytes();
  if (!path || bytes == 0) return std::nullopt;
  return Folder(*path, bytes);
}

Folder::Folder(fs::path path, std::uintmax_t most_bytes)
    : path_(std::move(path)), most_bytes_(most_bytes) {
  if (is_first_use(path_)) unless_it_fails([&] { remove_old_entries(path_); });
}

std::optional<std::string> Folder::find(const Digest& key, Kind kind) const {
  return unless_it_fails([&]() -> std::optional<std::string> {
    const File file(path_of(key, extension_of(kind)), File::Mode::read);
    if (!file.is_trusted()) return std::nullopt;
    std::string bytes = file.read_start(most_bytes_);
    if (bytes.size() < sizeof(Digest)) return std::nullopt;
    const std::size_t size = bytes.size() - sizeof(Digest);
    if (!bytes.ends_with(seal_of({bytes.data(), size}, key))) return std::nullopt;
    file.touch();
    bytes.resize(size);
    return bytes;
  });
}

void Folder::store(const Digest& key, std::string contents, Kind kind) const {
  unless_it_fails([&] {
    contents += seal_of(contents, key);
    fs::create_directories(path_);
    const fs::path draft = path_of(key, draft_extension);
    Draft::remove_if_abandoned(draft);
    // The last of the disk is left for what the user needs more.
    const bool fits = contents.size() <= std::min(most_bytes_, fs::space(path_).available / 2);
    if (fits) Draft(draft).publish(contents, path_of(key, extension_of(kind)));
    tidy();
  });
}

std::string Folder::read_index(const Digest& key) const {
  return unless_it_fails([&] {
    const File file(path_of(key, index_extension), File::Mode::read);
    return file.is_trusted() ? file.read_start(2 * most_index_bytes) : "";
  });
}

void Folder::add_to_index(const Digest& key, std::string_view records,
                          std::size_t record_size) const {
  unless_it_fails([&] {
    const fs::path path = path_of(key, index_extension);
    const std::uintmax_t limit = std::min(most_index_bytes, most_bytes_ / 16);
    fs::create_directories(path_);
    // Appends do not overwrite each other, so processes that compile at once all leave their
    // records.
    const File file(path, File::Mode::append);
    if (file.is_trusted() && file.size() % record_size == 0 &&
        file.size() + records.size() <= limit) {
      file.write(std::as_bytes(std::span(records)));
      return;
    }
    std::string kept = read_index(key);
    kept.resize(kept.size() / record_size * record_size);
    kept.erase(0, kept.size() - std::min(kept.size(), limit / 2 / record_size * record_size));
    Draft(path_of(key, draft_extension)).publish(kept.append(records), path);
  });
}

fs::path Folder::path_of(const Digest& key, std::string_view extension) const {
  return path_ / (std::string(name_prefix) + to_hex(key)).append(extension);
}

void Folder::tidy() const {
  std::vector<Listed> files;
  for (const fs::path& file : fs::directory_iterator(path_)) {
    const std::string name = file.filename().string();
    const std::string_view extension = extension_after_key(name);
    if (extension.empty()) remove_if_old_entry(file);
    if (extension == draft_extension) Draft::remove_if_abandoned(file);
    const bool is_kept = extension == index_extension || extension == extension_of(Kind::entry) ||
                         extension == extension_of(Kind::kernels);
    if (!is_kept) continue;
    if (const auto status = platform::status_of(file)) files.push_back({*status, file});
  }
  std::ranges::sort(files, std::greater(), [](const Listed& file) { return file.status.modified; });
  std::size_t count = 0;
  std::uintmax_t bytes = 0;
  for (const Listed& file : files) {
    if (count == most_files || bytes + file.status.bytes > most_bytes_) {
      platform::remove_file(file.path);
    } else {
      count += 1;
      bytes += file.status.bytes;
    }
  }
}

}  // namespace plait::driver::cache
