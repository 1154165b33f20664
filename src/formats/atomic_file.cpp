#include "formats/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/error.hpp"

namespace plait {

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat existing = {};
  const bool exists = ::stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_to_write();
    return;
  }

  std::error_code unresolved;
  destination_ = std::filesystem::canonical(path_, unresolved);
  if (unresolved) destination_ = path_;
  open_temporary();
  if (exists) ::fchmod(descriptor_, existing.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

void AtomicFile::flush() {
  if (!temporary_.empty() && ::fsync(descriptor_) != 0) fail_to_write();
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  // Without this, a power cut could leave the new name on a file with no contents.
  flush();
  if (std::rename(temporary_.c_str(), destination_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

// Not mkstemp, whose files are private whatever the umask says.
void AtomicFile::open_temporary() {
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_ = destination_.parent_path() / fmt::format(".plait-{}-{}", ::getpid(), attempt);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (descriptor_ < 0 && errno != EEXIST) fail_to_write();
  }
}

void AtomicFile::fail_to_write() const {
  const std::string reason = std::generic_category().message(errno);
  fail("{}: cannot write the file: {}", path_.string(), reason);
}

}  // namespace plait
