#include "runtime/spare_results.hpp"

#include <utility>

#include "base/memory.hpp"

namespace plait::runtime {
namespace {

/// `malloc` itself reuses what is smaller.
constexpr std::size_t least_spare_bytes = std::size_t{128} << 10;

}  // namespace

std::shared_ptr<void> SpareResults::allocate(int output, std::size_t bytes) {
  Spare spare = count_ > 0 ? exchange(output, {}) : Spare();
  if (bytes < least_spare_bytes) return allocate_bytes(bytes);
  if (spare.bytes < bytes || spare.bytes / 2 > bytes) {
    spare = {};  // So that the old and the new are never both held.
    spare = {allocate_bytes(bytes), bytes};
  }
  void* const start = spare.memory.get();
  return {start, [keeper = weak_from_this(), output, spare = std::move(spare)](void*) mutable {
            if (const auto alive = keeper.lock()) alive->exchange(output, std::move(spare));
          }};
}

SpareResults::Spare SpareResults::exchange(int output, Spare spare) {
  const std::scoped_lock lock(mutex_);
  Spare& place = spares_[output];
  count_ += (spare.memory ? 1 : 0) - (place.memory ? 1 : 0);
  return std::exchange(place, std::move(spare));
}

}  // namespace plait::runtime
