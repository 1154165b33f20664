#include "base/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"

namespace plait {
namespace {

/// Buffers of this size and more ask for huge pages, which spare them faults and TLB misses.
constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
/// Up to this size, `malloc` serves from a list of the thread's own, and `posix_memalign` does not.
constexpr std::size_t small_bytes = 768;

/// One allocation for the count of owners and the elements, with slack to align them.
std::shared_ptr<void> allocate_small(std::size_t bytes) {
  std::size_t room = bytes + buffer_alignment;
  const auto block = std::make_shared_for_overwrite<std::byte[]>(room);
  void* start = block.get();
  return {block, std::align(buffer_alignment, bytes, start, room)};
}

}  // namespace

std::shared_ptr<void> allocate_bytes(std::size_t bytes) {
  if (bytes <= small_bytes) return allocate_small(std::max(bytes, buffer_alignment));
  const bool huge = bytes >= huge_page_bytes;
  void* memory = nullptr;
  const std::size_t alignment = huge ? huge_page_bytes : buffer_alignment;
  if (posix_memalign(&memory, alignment, bytes) != 0) {
    fail("out of memory: cannot allocate {} bytes", bytes);
  }
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

}  // namespace plait
