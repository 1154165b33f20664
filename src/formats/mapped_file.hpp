#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace plait {

/// The contents of a file, which stay readable while any copy of `owner` lives.
struct MappedFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// Maps a regular file, read-only. Otherwise throws an `Error` that starts with the path.
MappedFile map_file(const std::filesystem::path& path);

}  // namespace plait
