#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace plait::driver::cache {

/// An open file of the cache's folder. Others may put anything there, so this follows no link, and
/// is open only if it has found a regular file. Failures to read or write throw
/// `std::system_error`.
class File {
 public:
  /// `flags` are those of open(2). Only its owner may read a file that this creates.
  File(std::filesystem::path path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  /// Whether it is open, and belongs to the user or to root. Another's code is not to be run.
  [[nodiscard]] bool is_trusted() const;
  /// As it was when it was opened.
  [[nodiscard]] std::uintmax_t size() const { return status_.st_size; }

  /// The first `count` bytes, or as many as there are.
  [[nodiscard]] std::string read(std::uintmax_t count) const;
  void write(std::string_view bytes) const;
  /// False if another has the lock. Even a kill releases it.
  [[nodiscard]] bool try_lock() const;
  /// Marks it as used just now.
  void touch() const;

 private:
  [[noreturn]] void fail_with(int error) const;

  std::filesystem::path path_;
  int descriptor_;
  /// Why it is not open.
  int error_;
  struct stat status_ = {};
};

}  // namespace plait::driver::cache
