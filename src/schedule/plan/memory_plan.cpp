#include "schedule/plan/memory_plan.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "base/memory.hpp"

namespace plait::schedule {
namespace {

using sym::Expr;

/// A small buffer that lives long keeps large ones out of its slot. So a second plan has only
/// buffers within this factor share one.
constexpr double most_uneven_sharing = 3;
/// It reuses less of what is in cache, so it must save this much, and this share of the first.
constexpr double least_bytes_saved_by_sizes = 256 << 10;
constexpr double least_share_saved_by_sizes = 0.125;

struct Slot {
  double likely_bytes = 0;
  int busy_until = 0;
};

struct SlotChoice {
  std::vector<Slot> slots;
  /// For each lifetime.
  std::vector<int> chosen;
  double likely_bytes = 0;
};

/// The free slot that must grow least, then the smallest, then the one most likely to be in cache.
std::optional<std::size_t> best_free_slot(const std::vector<Slot>& slots, int first, double bytes,
                                          bool keeps_sizes_apart) {
  const auto cost = [&](const Slot& slot) {
    return std::tuple(std::max(bytes - slot.likely_bytes, 0.0), slot.likely_bytes,
                      -slot.busy_until);
  };
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].busy_until >= first) continue;
    const auto [smaller, larger] = std::minmax(slots[i].likely_bytes, bytes);
    if (keeps_sizes_apart && larger > most_uneven_sharing * smaller) continue;
    if (!best || cost(slots[i]) < cost(slots[*best])) best = i;
  }
  return best;
}

SlotChoice choose_slots(const std::vector<Lifetime>& lifetimes, bool keeps_sizes_apart) {
  SlotChoice choice;
  std::vector<Slot>& slots = choice.slots;
  for (const Lifetime& lifetime : lifetimes) {
    const double bytes = likely_count(lifetime.bytes);
    const std::size_t chosen =
        best_free_slot(slots, lifetime.first, bytes, keeps_sizes_apart).value_or(slots.size());
    if (chosen == slots.size()) slots.emplace_back();
    slots[chosen] = {std::max(slots[chosen].likely_bytes, bytes), lifetime.last};
    choice.chosen.push_back(static_cast<int>(chosen));
  }
  for (const Slot& slot : slots) choice.likely_bytes += slot.likely_bytes;
  return choice;
}

/// Keeps in `sizes` only those that no other is known to cover.
void add_size(std::vector<Expr>& sizes, const Expr& bytes) {
  const auto covers = [&](const Expr& size) { return prove_less_equal(bytes, size); };
  if (std::ranges::any_of(sizes, covers)) return;
  std::erase_if(sizes, [&](const Expr& size) { return prove_less_equal(size, bytes); });
  sizes.push_back(bytes);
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
  SlotChoice choice = choose_slots(lifetimes, /*keeps_sizes_apart=*/false);
  SlotChoice by_sizes = choose_slots(lifetimes, /*keeps_sizes_apart=*/true);
  if (choice.likely_bytes - by_sizes.likely_bytes >=
      std::max(least_bytes_saved_by_sizes, least_share_saved_by_sizes * choice.likely_bytes)) {
    choice = std::move(by_sizes);
  }
  std::vector<std::vector<Expr>> sizes(choice.slots.size());
  for (std::size_t i = 0; i < lifetimes.size(); ++i) {
    add_size(sizes[choice.chosen[i]], lifetimes[i].bytes);
  }
  MemoryPlan plan = {.slots = std::move(choice.chosen)};
  for (const std::vector<Expr>& all : sizes) {
    Expr bytes = all.front();
    for (const Expr& size : all) bytes = max(bytes, size);
    plan.slot_bytes.push_back(bytes);
  }
  return plan;
}

}  // namespace plait::schedule
