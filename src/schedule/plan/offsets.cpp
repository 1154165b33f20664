#include "schedule/plan/offsets.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/memory.hpp"

namespace plait::schedule {
namespace {

/// A bound above this is one of the integers, and not of the data.
constexpr std::int64_t largest_true_bound = std::int64_t{1} << 40;

/// Puts each in turn into the lowest gap that is free for all its life.
Offsets lowest_fit(const std::vector<Tenancy>& tenancies, const auto& priority) {
  std::vector<int> order(tenancies.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](int i) { return std::pair(priority(tenancies[i]), -i); });

  struct Placed {
    std::int64_t start;
    Tenancy tenancy;
  };
  std::vector<Placed> placed;
  Offsets offsets = {std::vector<std::int64_t>(tenancies.size())};
  for (const int i : order) {
    const Tenancy& own = tenancies[i];
    std::int64_t start = 0;
    for (const auto& [other_start, other] : placed) {
      if (other_start >= start + own.bytes) break;
      if (other.first > own.last || other.last < own.first) continue;
      start = std::max(start, other_start + other.bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, start, {}, &Placed::start), {start, own});
    offsets.starts[i] = start;
    offsets.bytes = std::max(offsets.bytes, start + own.bytes);
  }
  return offsets;
}

}  // namespace

Offsets assign_offsets(const std::vector<Tenancy>& tenancies) {
  // What a forward pass keeps for the backward one is a stack, which the first order finds. The
  // second suits buffers of very different sizes.
  Offsets by_life =
      lowest_fit(tenancies, [](const Tenancy& x) { return std::tuple(x.last - x.first, x.bytes); });
  Offsets by_size =
      lowest_fit(tenancies, [](const Tenancy& x) { return std::tuple(x.bytes, x.last - x.first); });
  return std::move(by_size.bytes < by_life.bytes ? by_size : by_life);
}

std::vector<std::int64_t> live_bytes(const std::vector<Tenancy>& tenancies, int count) {
  std::vector<std::int64_t> live(count + 2);
  for (const auto& [bytes, first, last] : tenancies) {
    live[first] += bytes;
    live[last + 1] -= bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.resize(count);
  return live;
}

std::optional<std::int64_t> upper_bound_of(const sym::Expr& bytes) {
  const std::int64_t highest = bytes.bounds().highest;
  if (highest > largest_true_bound) return std::nullopt;
  return aligned_size(std::max<std::int64_t>(highest, 0));
}

std::int64_t at_largest(const sym::Expr& bytes) {
  const std::optional<std::int64_t> bound = upper_bound_of(bytes);
  return bound ? *bound : std::max<std::int64_t>(likely(bytes), 0);
}

}  // namespace plait::schedule
