#include "platform/paths.hpp"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

namespace plait::platform {
namespace {

/// Empty if it is not set.
std::filesystem::path path_in_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

bool has_extension(const std::filesystem::path& path, std::string_view extension) {
  const std::string& name = path.native();
  return name.size() >= extension.size() &&
         ::strcasecmp(&name[name.size() - extension.size()], std::string(extension).c_str()) == 0;
}

std::filesystem::path destination(std::filesystem::path path) {
  namespace fs = std::filesystem;
  constexpr int most_links = 40;  // As in Linux.
  std::error_code unresolved;
  for (int i = 0; i < most_links && fs::is_symlink(path, unresolved); ++i) {
    path = path.parent_path() / fs::read_symlink(path, unresolved);
  }
  const fs::path canonical = fs::weakly_canonical(fs::absolute(path), unresolved);
  return unresolved ? path : canonical;
}

std::error_code why_not_writable(const std::filesystem::path& path) {
  if (::access(path.c_str(), W_OK) == 0) return {};
  return {errno, std::generic_category()};
}

std::optional<FileStatus> status_of(const std::filesystem::path& path) {
  struct stat status = {};
  if (::lstat(path.c_str(), &status) != 0) return std::nullopt;
  return FileStatus{.bytes = static_cast<std::uintmax_t>(status.st_size),
                    .modified = {std::chrono::seconds(status.st_mtim.tv_sec),
                                 std::chrono::nanoseconds(status.st_mtim.tv_nsec)}};
}

void remove_file(const std::filesystem::path& path) { ::unlink(path.c_str()); }

std::optional<std::filesystem::path> user_cache_folder() {
  if (auto chosen = path_in_variable("XDG_CACHE_HOME"); chosen.is_absolute()) return chosen;
  if (const auto home = path_in_variable("HOME"); !home.empty()) return home / ".cache";
  return std::nullopt;
}

}  // namespace plait::platform
