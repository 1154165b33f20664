#include "formats/mapped_pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

namespace plait {
namespace {

/// A read may bring in the pages around it, within an aligned block of this size.
constexpr std::uintptr_t fault_block_bytes = std::uintptr_t{2} << 20;

/// The files that are mapped now.
struct Mappings {
  std::mutex mutex;
  /// The size of each, by its start, from the highest down.
  std::map<const std::byte*, std::size_t, std::greater<>> sizes;
};

Mappings& mappings() {
  // Never destroyed: a model may be a static that outlives it.
  static Mappings* const all = std::make_unique<Mappings>().release();
  return *all;
}

void unmap(void* start, std::size_t size) {
  const std::scoped_lock lock(mappings().mutex);
  mappings().sizes.erase(static_cast<const std::byte*>(start));
  ::munmap(start, size);
}

}  // namespace

std::shared_ptr<const void> own_mapping(void* start, std::size_t size) {
  std::shared_ptr<void> owner(start, [size](void* address) { unmap(address, size); });
  const std::scoped_lock lock(mappings().mutex);
  mappings().sizes.emplace(static_cast<const std::byte*>(start), size);
  return owner;
}

std::span<const std::byte> mapped_file_at(const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  const std::scoped_lock lock(mappings().mutex);
  const auto below = mappings().sizes.lower_bound(byte);
  if (below == mappings().sizes.end()) return {};
  const auto& [start, size] = *below;
  return std::less()(byte, start + size) ? std::span(start, size) : std::span<const std::byte>();
}

void release_pages(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const std::span file = mapped_file_at(bytes.data());
  if (file.empty()) return;
  const auto start = std::bit_cast<std::uintptr_t>(file.data());
  const auto first = std::bit_cast<std::uintptr_t>(bytes.data());
  const std::uintptr_t last = first + bytes.size() - 1;
  const std::uintptr_t begin = std::max(start, first - first % fault_block_bytes);
  const std::uintptr_t end =
      std::min(start + file.size(), last - last % fault_block_bytes + fault_block_bytes);
  ::madvise(std::bit_cast<void*>(begin), end - begin, MADV_DONTNEED);
}

}  // namespace plait
