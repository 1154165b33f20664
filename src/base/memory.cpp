#include "base/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"

namespace plait {
namespace {

/// Buffers of this size and more ask for huge pages, which spare them faults and TLB misses.
constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

}  // namespace

std::shared_ptr<void> allocate_bytes(std::size_t bytes) {
  const bool huge = bytes >= huge_page_bytes;
  void* memory = nullptr;
  const std::size_t alignment = huge ? huge_page_bytes : buffer_alignment;
  if (posix_memalign(&memory, alignment, std::max(bytes, buffer_alignment)) != 0) {
    fail("out of memory: cannot allocate {} bytes", bytes);
  }
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

}  // namespace plait
