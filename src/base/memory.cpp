#include "base/memory.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "platform/pages.hpp"

namespace plait {
namespace {

/// Up to this size, `malloc` serves from a list of the thread's own, unless it must align.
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
  // Huge pages spare a large buffer faults and TLB misses.
  const bool huge = bytes >= platform::huge_page_bytes;
  std::shared_ptr<void> memory =
      platform::allocate_aligned(bytes, huge ? platform::huge_page_bytes : buffer_alignment);
  if (!memory) fail("out of memory: cannot allocate {} bytes", bytes);
  if (huge) {
    platform::prefer_pages({static_cast<std::byte*>(memory.get()), bytes},
                           platform::PageSize::huge);
  }
  return memory;
}

}  // namespace plait
