#include "formats/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.hpp"

namespace plait {

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
OpenFile::OpenFile(std::filesystem::path path)
    : Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), path_(std::move(path)) {
  if (number() < 0) fail_to("open");
  struct stat status = {};
  if (::fstat(number(), &status) != 0) fail_to("read");
  if (S_ISDIR(status.st_mode)) fail("{}: this is a directory, not a file", path_.string());
  if (!S_ISREG(status.st_mode)) fail("{}: this is not a regular file", path_.string());
  size_ = static_cast<std::size_t>(status.st_size);
}

void OpenFile::fail_to(const char* action) const {
  const std::string reason = std::generic_category().message(errno);
  fail("{}: cannot {} the file: {}", path_.string(), action, reason);
}

MappedFile map_file(const std::filesystem::path& path) {
  const OpenFile file(path);
  const std::size_t size = file.size();
  if (size == 0) return {};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) file.fail_to("map");
  return {{static_cast<const std::byte*>(address), size},
          std::shared_ptr<void>(address, [size](void* start) { ::munmap(start, size); })};
}

}  // namespace plait
