#include "runtime/call_memory.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "base/error.hpp"
#include "base/memory.hpp"

namespace plait::runtime {
namespace {

std::shared_ptr<void> borrowed(void* memory) { return {std::shared_ptr<void>(), memory}; }

}  // namespace

void require_within_limit(const MemoryTerms& terms, std::size_t bytes) {
  if (!terms.limit || bytes <= *terms.limit) return;
  fail("out of memory: the call needs {} bytes or more, but its limit is {}", bytes, *terms.limit);
}

void* given_room(const MemoryTerms& terms, int output, std::size_t bytes) {
  if (terms.outputs.empty()) return nullptr;
  const std::span<std::byte> given = terms.outputs[output];
  if (given.data() != nullptr && given.size() < bytes) {
    fail("output {} needs {} bytes, but was given {}", output, bytes, given.size());
  }
  return given.data();
}

void* offered_memory(const MemoryTerms& terms, int output, std::size_t bytes) {
  if (terms.offers.empty() || bytes == 0) return nullptr;
  const Offer& offer = terms.offers[output];
  return offer.least_bytes <= bytes && bytes <= offer.most_bytes ? offer.memory : nullptr;
}

std::shared_ptr<void> CallMemory::allocate_apart(std::size_t bytes) {
  count(bytes);
  return allocate_bytes(bytes);
}

std::shared_ptr<void> CallMemory::allocate(std::size_t bytes, int output) {
  if (void* argument = offered_memory(terms_, output, bytes)) return borrowed(argument);
  if (void* room = given_room(terms_, output, bytes)) return borrowed(room);
  count(bytes);
  return spares_.allocate(output, bytes);
}

void* CallMemory::reserve(std::size_t bytes, std::size_t slot, std::size_t kept) {
  if (slot >= slots_.size()) slots_.resize(slot + 1);
  MemoryBlock& block = slots_[slot];
  if (terms_.workspace.data() == nullptr && bytes > block.used) count(bytes - block.used);
  if (!block.memory || block.bytes < bytes) {
    // A slot that grows within a call is a loop's, and is likely to grow again.
    const std::size_t wished = std::max(bytes, block.used + block.used / 2);
    const std::size_t capacity = bytes + std::min(wished - bytes, spare_bytes() / 2);
    if (kept == 0) block.memory = nullptr;  // So that the old and the new are never both held.
    std::shared_ptr<void> memory = new_block(capacity);
    if (kept > 0) std::memcpy(memory.get(), block.memory.get(), kept);
    block.memory = std::move(memory);
    block.bytes = capacity;
  }
  block.used = std::max(block.used, bytes);
  return block.memory.get();
}

std::int64_t CallMemory::finish() {
  std::size_t used = 0;
  for (MemoryBlock& block : slots_) used += std::exchange(block.used, 0);
  return static_cast<std::int64_t>(used);
}

void CallMemory::count(std::size_t bytes) {
  require_within_limit(terms_, taken_ + bytes);
  taken_ += bytes;
}

std::size_t CallMemory::spare_bytes() const {
  return terms_.limit.value_or(std::numeric_limits<std::size_t>::max()) - taken_;
}

std::shared_ptr<void> CallMemory::new_block(std::size_t bytes) {
  if (terms_.workspace.data() == nullptr) return allocate_bytes(bytes);
  if (bytes > unused_.size()) {
    fail("the workspace needs {} bytes or more, but was given {}",
         terms_.workspace.size() - unused_.size() + bytes, terms_.workspace.size());
  }
  const std::size_t step = std::min(aligned_size(bytes), unused_.size());
  return borrowed(std::exchange(unused_, unused_.subspan(step)).data());
}

}  // namespace plait::runtime
