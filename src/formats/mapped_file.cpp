#include "formats/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <system_error>

#include "base/error.hpp"
#include "formats/mapped_pages.hpp"

namespace plait {
namespace {

[[noreturn]] void fail_to(const char* action, const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("{}: cannot {} the file: {}", path.string(), action, reason);
}

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Descriptor(const std::filesystem::path& path)
      : number_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number_ < 0) fail_to("open", path);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

/// A model may have a file for each of thousands of weights, and a server thousands of models, so
/// only a share of the descriptors that the process may have are kept.
bool can_spare(const Descriptor& descriptor) {
  constexpr rlim_t share = 8;
  rlimit limit = {};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         static_cast<rlim_t>(descriptor.number()) < limit.rlim_cur / share;
}

}  // namespace

class OpenFile {
 public:
  std::filesystem::path path;
  /// Follows the file when it is renamed or removed. Without it, `path` must do.
  std::optional<Descriptor> descriptor;
  struct stat status = {};
};

void require_unchanged(const std::shared_ptr<const OpenFile>& file) {
  if (!file) return;
  const struct stat& then = file->status;
  struct stat now = {};
  const int failure = file->descriptor ? ::fstat(file->descriptor->number(), &now)
                                       : ::stat(file->path.c_str(), &now);
  if (failure != 0 || now.st_dev != then.st_dev || now.st_ino != then.st_ino) return;
  if (now.st_size == then.st_size && now.st_mtim.tv_sec == then.st_mtim.tv_sec &&
      now.st_mtim.tv_nsec == then.st_mtim.tv_nsec) {
    return;
  }
  throw FileChanged(fmt::format("{} has been overwritten since it was loaded; load the model again",
                                file->path.string()));
}

MappedFile map_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<OpenFile>();
  const Descriptor& descriptor = file->descriptor.emplace(path);
  struct stat& status = file->status;
  if (::fstat(descriptor.number(), &status) != 0) fail_to("read", path);
  if (S_ISDIR(status.st_mode)) fail("{}: this is a directory, not a file", path.string());
  if (!S_ISREG(status.st_mode)) fail("{}: this is not a regular file", path.string());

  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor.number(), 0);
  if (address == MAP_FAILED) fail_to("map", path);
  if (!can_spare(descriptor)) file->descriptor.reset();
  std::error_code no_working_folder;
  file->path = std::filesystem::absolute(path, no_working_folder);
  return {.bytes = {static_cast<const std::byte*>(address), size},
          .owner = own_mapping(address, size),
          .file = file};
}

}  // namespace plait
