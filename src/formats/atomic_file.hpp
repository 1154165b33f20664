#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>

#include "platform/file.hpp"

namespace plait {

/// An output file that appears whole, on `commit`, or not at all: until then the bytes go to a
/// temporary file beside it. A device or a pipe cannot be replaced, and is written directly.
/// Failures throw an `Error` that starts with the path.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  /// Waits until the bytes are on the disk, as `commit` does too.
  void flush();
  void commit();

 private:
  void open_temporary();
  [[noreturn]] void fail_to_write(std::error_code reason) const;

  std::filesystem::path path_;
  /// Where `path_` leads, so that a symbolic link is written through and not replaced.
  std::filesystem::path destination_;
  /// Empty if there is no temporary file.
  std::filesystem::path temporary_;
  std::optional<platform::File> file_;
};

}  // namespace plait
