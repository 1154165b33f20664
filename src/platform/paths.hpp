#pragma once

// What Plait asks of a path, where std::filesystem has no equal.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

namespace plait::platform {

/// Whether the name ends in `extension`, such as ".onnx", in any letter case.
bool has_extension(const std::filesystem::path& path, std::string_view extension);

/// The file that writing to `path` would change or create, at the end of any links.
std::filesystem::path destination(std::filesystem::path path);

/// Why the user may not write to this file or folder. No error if they may.
std::error_code why_not_writable(const std::filesystem::path& path);

struct FileStatus {
  std::uintmax_t bytes = 0;
  /// Since the epoch, in seconds and the rest: a file may claim a time that one count cannot hold.
  std::pair<std::chrono::seconds, std::chrono::nanoseconds> modified;
};

/// Of a link itself, not of what it leads to. Absent if there is nothing at `path`.
std::optional<FileStatus> status_of(const std::filesystem::path& path);

/// Removes a file or a link if it can, but never a folder. Whoever has it open can still read it.
void remove_file(const std::filesystem::path& path);

/// Where the user's programs keep their caches, each in a folder of its own.
std::optional<std::filesystem::path> user_cache_folder();

}  // namespace plait::platform
