#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "platform/file.hpp"

namespace plait {

/// A regular file, open for reading. Every `Error` starts with its path.
class OpenFile {
 public:
  explicit OpenFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return file_.path(); }
  [[nodiscard]] std::size_t size() const { return file_.size(); }
  /// Fills `piece`. Throws `Error` if the file has become too short for that.
  void read(std::span<std::byte> piece, std::size_t offset) const;
  /// Null if the file is empty.
  [[nodiscard]] std::shared_ptr<const void> map() const;

 private:
  [[noreturn]] void fail_to(const char* action, std::error_code reason) const;

  platform::File file_;
};

/// The contents of a file, which stay readable while any copy of `owner` lives.
struct MappedFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// For a reader that copies what it needs at once: the mapping shows any later write to the file,
/// and reading past a new end is a SIGBUS. Others take a snapshot.
MappedFile map_file(const std::filesystem::path& path);

}  // namespace plait
