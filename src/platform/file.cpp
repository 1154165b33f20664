#include "platform/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace plait::platform {
namespace {

int flags_for(File::Mode mode) {
  if (mode == File::Mode::read) return O_RDONLY | O_NONBLOCK;
  if (mode == File::Mode::create) return O_WRONLY | O_CREAT | O_EXCL;
  if (mode == File::Mode::append) return O_WRONLY | O_CREAT | O_APPEND;
  return O_WRONLY;
}

int open_file(const char* path, File::Mode mode, File::Folder folder) {
  const int flags = flags_for(mode) | O_CLOEXEC;
  if (folder == File::Folder::chosen) return ::open(path, flags, DEFFILEMODE);
  return ::open(path, flags | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR);
}

/// A write past this would end the process with a signal.
std::uintmax_t largest_file() {
  rlimit limit = {};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : 0;
}

}  // namespace

File::File(std::filesystem::path path, Mode mode, Folder folder)
    : path_(std::move(path)), folder_(folder), handle_(open_file(path_.c_str(), mode, folder)) {
  open_error_ = inspect();
  if (open_error_ && handle_ >= 0) ::close(std::exchange(handle_, -1));
}

File::~File() {
  if (is_open()) ::close(handle_);
}

std::error_code File::inspect() {
  struct stat status = {};
  if (handle_ < 0 || ::fstat(handle_, &status) != 0) return {errno, std::generic_category()};
  if (S_ISREG(status.st_mode)) {
    type_ = std::filesystem::file_type::regular;
  } else if (folder_ == Folder::shared) {
    return std::make_error_code(std::errc::invalid_argument);
  } else if (S_ISDIR(status.st_mode)) {
    type_ = std::filesystem::file_type::directory;
  }
  size_ = status.st_size;
  is_trusted_ = status.st_uid == ::geteuid() || status.st_uid == 0;
  return {};
}

std::size_t File::read(std::span<std::byte> bytes, std::uintmax_t offset) const {
  const int file = handle();
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t got =
        ::pread(file, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_with(errno);
    done += std::max<ssize_t>(got, 0);
  }
  return done;
}

std::string File::read_start(std::uintmax_t count) const {
  std::string bytes(std::min(count, size_), '\0');
  bytes.resize(read(std::as_writable_bytes(std::span(bytes)), 0));
  return bytes;
}

std::shared_ptr<const void> File::map() const {
  void* const address = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, handle(), 0);
  if (address == MAP_FAILED) fail_with(errno);
  return std::shared_ptr<void>(address, [size = size_](void* start) { ::munmap(start, size); });
}

void File::write(std::span<const std::byte> bytes) const {
  const int file = handle();
  if (folder_ == Folder::shared && size_ + bytes.size() > largest_file()) fail_with(EFBIG);
  while (!bytes.empty()) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with(errno);
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
}

void File::flush() const {
  if (::fsync(handle()) != 0) fail_with(errno);
}

bool File::try_lock() const { return is_open() && ::flock(handle_, LOCK_EX | LOCK_NB) == 0; }

void File::touch() const { ::futimens(handle_, nullptr); }

void File::set_permissions(std::filesystem::perms permissions) const {
  ::fchmod(handle_, static_cast<mode_t>(permissions));
}

int File::handle() const {
  if (!is_open()) fail_with(open_error_.value());
  return handle_;
}

void File::fail_with(int error) const {
  throw std::system_error(error, std::generic_category(), path_.string());
}

}  // namespace plait::platform
