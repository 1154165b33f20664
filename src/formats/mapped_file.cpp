#include "formats/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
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

}  // namespace

MappedFile map_file(const std::filesystem::path& path) {
  const Descriptor file(path);
  struct stat status = {};
  if (::fstat(file.number(), &status) != 0) fail_to("read", path);
  if (S_ISDIR(status.st_mode)) fail("{}: this is a directory, not a file", path.string());
  if (!S_ISREG(status.st_mode)) fail("{}: this is not a regular file", path.string());

  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) fail_to("map", path);
  return {.bytes = {static_cast<const std::byte*>(address), size},
          .owner = own_mapping(address, size)};
}

}  // namespace plait
