#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace plait {

/// Closes a file when it ends.
class Descriptor {
 public:
  /// Negative for none.
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

/// A regular file, open for reading. Every `Error` starts with its path.
class OpenFile : public Descriptor {
 public:
  explicit OpenFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Gives `errno` as the reason.
  [[noreturn]] void fail_to(const char* action) const;

 private:
  std::filesystem::path path_;
  std::size_t size_ = 0;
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
