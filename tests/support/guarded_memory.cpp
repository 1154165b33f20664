#include "support/guarded_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/error.hpp"

namespace plait::test {

Array guarded_array(DType dtype, std::vector<std::int64_t> shape, Guard guard) {
  const std::size_t bytes = Array::view(dtype, shape, nullptr).bytes();
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t room = bytes + -bytes % page;
  void* const mapping =
      mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) fail("cannot map {} bytes", room);
  const std::shared_ptr<void> owner(mapping, [=](void* start) { munmap(start, room + 2 * page); });
  char* const first = static_cast<char*>(mapping) + page;
  mprotect(first, room, PROT_READ | PROT_WRITE);
  std::fill_n(first, room, static_cast<char>(-1));
  return Array::view(dtype, std::move(shape), guard == Guard::before ? first : first + room - bytes,
                     owner);
}

std::vector<Array> guarded_copies(const std::vector<Array>& arrays, Guard guard) {
  std::vector<Array> copies;
  copies.reserve(arrays.size());
  for (const Array& array : arrays) {
    Array& copy = copies.emplace_back(guarded_array(array.dtype(), array.shape(), guard));
    std::copy_n(static_cast<const char*>(array.data()), array.bytes(),
                static_cast<char*>(copy.data()));
  }
  return copies;
}

}  // namespace plait::test
