#include "driver/cache/draft.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <utility>

namespace plait::driver::cache {

Draft::Draft(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(
          ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), path_.string());
  // If another process takes it for abandoned just now, all that is lost is this entry.
  ::flock(descriptor_, LOCK_EX | LOCK_NB);
}

Draft::~Draft() {
  if (!path_.empty()) ::unlink(path_.c_str());
  ::close(descriptor_);
}

// Long writes let the kernel keep the file in huge pages, which those who map it then get too.
void Draft::write(const std::vector<Bytes>& parts) const {
  std::vector<iovec> all;
  all.reserve(parts.size());
  for (const Bytes part : parts) all.push_back({const_cast<std::byte*>(part.data()), part.size()});
  for (std::span rest(all); !rest.empty();) {
    const auto count = static_cast<int>(std::min<std::size_t>(rest.size(), IOV_MAX));
    const ssize_t written = ::writev(descriptor_, rest.data(), count);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw std::system_error(errno, std::generic_category(), path_.string());
    auto done = static_cast<std::size_t>(written);
    for (; !rest.empty() && done >= rest[0].iov_len; rest = rest.subspan(1)) {
      done -= rest[0].iov_len;
    }
    if (done > 0)
      rest[0] = {static_cast<std::byte*>(rest[0].iov_base) + done, rest[0].iov_len - done};
  }
}

void Draft::publish(const std::filesystem::path& entry) {
  std::filesystem::rename(path_, entry);
  path_.clear();
}

void Draft::remove_if_abandoned(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
  if (descriptor < 0) return;
  if (::flock(descriptor, LOCK_EX | LOCK_NB) == 0) ::unlink(path.c_str());
  ::close(descriptor);
}

}  // namespace plait::driver::cache
