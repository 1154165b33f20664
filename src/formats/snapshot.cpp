#include "formats/snapshot.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "base/memory.hpp"

namespace plait {
namespace {

/// Less is not worth a file.
constexpr std::size_t least_snapshot_on_disk = std::size_t{1} << 20;

/// A file in memory would gain nothing. The last of a disk is left for what the user needs more,
/// and a write past the process's limit would end it with a signal.
bool has_room(const Descriptor& copy, std::size_t size) {
  struct statfs disk = {};
  rlimit limit = {};
  return ::fstatfs(copy.number(), &disk) == 0 && disk.f_type != TMPFS_MAGIC &&
         disk.f_type != RAMFS_MAGIC && size <= disk.f_bavail / 2 * disk.f_bsize &&
         ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

/// The first way shares the blocks where the file system can, and the second crosses file systems.
bool copy_file(const OpenFile& file, const Descriptor& copy) {
  for (off_t done = 0; std::cmp_less(done, file.size());) {
    const std::size_t rest = file.size() - done;
    ssize_t step = ::copy_file_range(file.number(), &done, copy.number(), nullptr, rest, 0);
    if (step <= 0) step = ::sendfile(copy.number(), file.number(), &done, rest);
    if (step == 0 || (step < 0 && errno != EINTR)) return false;
  }
  return true;
}

std::optional<MappedFile> snapshot_in(const char* folder, const OpenFile& file) {
  const Descriptor copy(::open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (copy.number() < 0 || !has_room(copy, file.size()) || !copy_file(file, copy)) {
    return std::nullopt;
  }
  return map_descriptor(copy, file.size());
}

MappedFile snapshot_in_memory(const OpenFile& file) {
  const std::shared_ptr<void> memory = allocate_bytes(file.size());
  const std::span bytes(static_cast<std::byte*>(memory.get()), file.size());
  for (std::span rest = bytes; !rest.empty();) {
    const ssize_t step =
        ::pread(file.number(), rest.data(), rest.size(), rest.data() - bytes.data());
    if (step == 0) fail("{}: the file was cut short while it was read", file.path().string());
    if (step < 0 && errno != EINTR) file.fail_to("read");
    rest = rest.subspan(std::max<ssize_t>(step, 0));
  }
  return {bytes, memory};
}

}  // namespace

MappedFile snapshot_of(const std::filesystem::path& path) {
  const OpenFile file(path);
  if (file.size() >= least_snapshot_on_disk) {
    const char* const chosen = std::getenv("TMPDIR");
    const char* const folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
    if (std::optional<MappedFile> snapshot = snapshot_in(folder, file)) return *snapshot;
  }
  return snapshot_in_memory(file);
}

MappedFile snapshot_of(std::span<const std::byte> bytes) {
  const std::shared_ptr<void> memory = allocate_bytes(bytes.size());
  const std::span copy(static_cast<std::byte*>(memory.get()), bytes.size());
  std::ranges::copy(bytes, copy.begin());
  return {copy, memory};
}

}  // namespace plait
