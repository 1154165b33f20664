#include "platform/pages.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace plait::platform {
namespace {

/// `MADV_POPULATE_WRITE`, which older headers lack. Linux before 5.14 refuses it, and the faults
/// then come one by one.
constexpr int populate_for_writing = 23;
#ifdef MADV_POPULATE_WRITE
static_assert(populate_for_writing == MADV_POPULATE_WRITE);
#endif

}  // namespace

std::size_t page_bytes() {
  static const auto bytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  return bytes;
}

// Not std::aligned_alloc, which takes only multiples of the alignment.
std::shared_ptr<void> allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (::posix_memalign(&memory, alignment, bytes) != 0) return nullptr;
  return {memory, std::free};
}

std::shared_ptr<void> map_pages(std::size_t bytes) {
  const std::size_t mapped = bytes + huge_page_bytes;
  if (mapped < bytes) return nullptr;
  void* const mapping =
      ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  void* start = mapping;
  std::size_t room = mapped;
  return {std::align(huge_page_bytes, bytes, start, room),
          [mapping, mapped](void* /*start*/) { ::munmap(mapping, mapped); }};
}

void prefer_pages(std::span<std::byte> memory, PageSize size) {
  ::madvise(memory.data(), memory.size(), size == PageSize::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void populate_pages(std::span<std::byte> memory) {
  ::madvise(memory.data(), memory.size(), populate_for_writing);
}

void discard_pages(std::span<std::byte> memory) {
  ::madvise(memory.data(), memory.size(), MADV_DONTNEED);
}

void trim_heap() { ::malloc_trim(0); }

}  // namespace plait::platform
