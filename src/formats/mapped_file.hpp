#pragma once

#include <plait/error.hpp>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace plait {

/// Knows a file as it was when it was mapped.
class OpenFile;

/// The contents of a file, which stay readable while any copy of `owner` lives.
struct MappedFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  /// Null for bytes in memory. It may hold a descriptor, so arrays keep only `owner`.
  std::shared_ptr<const OpenFile> file = nullptr;
};

/// Maps a regular file, read-only. Otherwise throws an `Error` that starts with the path.
MappedFile map_file(const std::filesystem::path& path);

class FileChanged : public Error {
 public:
  using Error::Error;
};

/// Throws `FileChanged` if `file` has been written to since it was mapped. The mapping would show
/// the new bytes, and reading past a new end is a SIGBUS. To rename, replace or remove a file does
/// no harm.
void require_unchanged(const std::shared_ptr<const OpenFile>& file);

}  // namespace plait
