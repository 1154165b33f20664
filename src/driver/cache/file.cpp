#include "driver/cache/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace plait::driver::cache {
namespace {

/// A write past this would end the process with a signal.
std::uintmax_t largest_file() {
  rlimit limit = {};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : 0;
}

}  // namespace

File::File(std::filesystem::path path, int flags)
    : path_(std::move(path)),
      descriptor_(
          ::open(path_.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR)),
      error_(errno) {
  if (!is_open() || (::fstat(descriptor_, &status_) == 0 && S_ISREG(status_.st_mode))) return;
  ::close(std::exchange(descriptor_, -1));
  error_ = EINVAL;
}

File::~File() {
  if (is_open()) ::close(descriptor_);
}

bool File::is_trusted() const {
  return is_open() && (status_.st_uid == ::geteuid() || status_.st_uid == 0);
}

std::string File::read(std::uintmax_t count) const {
  if (!is_open()) fail_with(error_);
  std::string bytes(std::min(count, size()), '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t got =
        ::pread(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(done));
    if (got < 0 && errno != EINTR) fail_with(errno);
    if (got == 0) bytes.resize(done);
    done += std::max<ssize_t>(got, 0);
  }
  return bytes;
}

void File::write(std::string_view bytes) const {
  if (!is_open()) fail_with(error_);
  if (size() + bytes.size() > largest_file()) fail_with(EFBIG);
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with(errno);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

bool File::try_lock() const { return is_open() && ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0; }

void File::touch() const { ::futimens(descriptor_, nullptr); }

void File::fail_with(int error) const {
  throw std::system_error(error, std::generic_category(), path_.string());
}

}  // namespace plait::driver::cache
