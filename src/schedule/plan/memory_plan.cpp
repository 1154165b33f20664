#include "schedule/plan/memory_plan.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "base/memory.hpp"

namespace plait::schedule {
namespace {

using sym::Expr;

struct Slot {
  /// The sizes of its buffers, less those that another is known to cover.
  std::vector<Expr> sizes;
  std::int64_t likely_bytes = 0;
  int busy_until = 0;

  void add(const Lifetime& lifetime) {
    busy_until = lifetime.last;
    likely_bytes = std::max(likely_bytes, likely(lifetime.bytes));
    const auto covers = [&](const Expr& size) { return prove_less_equal(lifetime.bytes, size); };
    if (std::ranges::any_of(sizes, covers)) return;
    std::erase_if(sizes, [&](const Expr& size) { return prove_less_equal(size, lifetime.bytes); });
    sizes.push_back(lifetime.bytes);
  }
};

/// The free slot that must grow least, then the smallest, then the one most likely to be in cache.
std::optional<std::size_t> best_free_slot(const std::vector<Slot>& slots,
                                          const Lifetime& lifetime) {
  const std::int64_t bytes = likely(lifetime.bytes);
  const auto cost = [&](const Slot& slot) {
    return std::tuple(std::max<std::int64_t>(bytes - slot.likely_bytes, 0), slot.likely_bytes,
                      -slot.busy_until);
  };
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].busy_until >= lifetime.first) continue;
    if (!best || cost(slots[i]) < cost(slots[*best])) best = i;
  }
  return best;
}

}  // namespace

Expr exact_bytes(const ir::Type& type) {
  return type.elements() * static_cast<std::int64_t>(byte_size(type.dtype));
}

Expr aligned_bytes(const ir::Type& type) {
  constexpr auto alignment = static_cast<std::int64_t>(buffer_alignment);
  return ceil_div(exact_bytes(type), alignment) * alignment;
}

MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes) {
  MemoryPlan plan;
  std::vector<Slot> slots;
  for (const Lifetime& lifetime : lifetimes) {
    const std::size_t chosen = best_free_slot(slots, lifetime).value_or(slots.size());
    if (chosen == slots.size()) slots.emplace_back();
    slots[chosen].add(lifetime);
    plan.slots.push_back(static_cast<int>(chosen));
  }
  for (const Slot& slot : slots) {
    Expr bytes = slot.sizes.front();
    for (const Expr& size : slot.sizes) bytes = max(bytes, size);
    plan.slot_bytes.push_back(bytes);
  }
  return plan;
}

}  // namespace plait::schedule
