#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <system_error>

namespace plait::platform {

/// An open file, or the reason why it could not be opened. Failures to read, write, flush or map
/// throw `std::system_error`, also if it is not open.
class File {
 public:
  enum class Mode : std::uint8_t {
    /// It does not wait for the writer of a pipe.
    read,
    /// One that exists.
    write,
    /// One that does not exist.
    create,
    /// Creates it if need be. Processes that append at once do not overwrite each other.
    append,
  };

  enum class Folder : std::uint8_t {
    /// The user has named the file, and it may be a link, a pipe or a device.
    chosen,
    /// Others may put anything there. So no link is followed, only a regular file is opened, and
    /// only its owner may read a new one. Nobody has asked for the file, so a write past the
    /// process's limit on file size fails, where it would otherwise end the process.
    shared,
  };

  File(std::filesystem::path path, Mode mode, Folder folder = Folder::chosen);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool is_open() const { return !open_error_; }
  [[nodiscard]] std::error_code open_error() const { return open_error_; }
  /// `regular`, `directory`, or else `unknown`.
  [[nodiscard]] std::filesystem::file_type type() const { return type_; }
  /// As it was when it was opened.
  [[nodiscard]] std::uintmax_t size() const { return size_; }
  /// Whether it is open, and belongs to the user or to the system's administrator.
  [[nodiscard]] bool is_trusted() const { return is_trusted_; }

  /// Gives the count of bytes read, which falls short only at the end of the file. Threads may read
  /// at once.
  [[nodiscard]] std::size_t read(std::span<std::byte> bytes, std::uintmax_t offset) const;
  /// The first `count` bytes, or as many as there are.
  [[nodiscard]] std::string read_start(std::uintmax_t count) const;
  /// All `size()` bytes, of which there must be some, for reading. The mapping outlives the `File`.
  [[nodiscard]] std::shared_ptr<const void> map() const;

  void write(std::span<const std::byte> bytes) const;
  /// Waits until what was written is on the disk.
  void flush() const;

  /// False if another has the lock. Closing the file releases it, and so does a kill.
  [[nodiscard]] bool try_lock() const;
  /// Marks it as modified just now, if the file system allows that.
  void touch() const;
  /// Does nothing if the file system has none.
  void set_permissions(std::filesystem::perms permissions) const;

 private:
  [[nodiscard]] std::error_code inspect();
  /// Throws if it is not open.
  [[nodiscard]] int handle() const;
  [[noreturn]] void fail_with(int error) const;

  std::filesystem::path path_;
  Folder folder_;
  int handle_;
  std::error_code open_error_;
  std::filesystem::file_type type_ = std::filesystem::file_type::unknown;
  std::uintmax_t size_ = 0;
  bool is_trusted_ = false;
};

}  // namespace plait::platform
