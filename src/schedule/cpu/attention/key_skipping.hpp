#pragma once

#include "schedule/cpu/attention/panels.hpp"
#include "schedule/emit/attention.hpp"

namespace plait::schedule::cpu {

/// Decides which keys a task of flash attention skips: those past the valid length, after the
/// causal offset, and before the window.
///
/// Offsets that are hints hide nothing themselves. A key beyond one has a weight of exactly zero,
/// and may be skipped, only if no NaN or overflow could come of it, and the query has a far greater
/// score already. A query of padding has none, and so weighs all keys as it was written to.
class KeySkipping {
 public:
  KeySkipping(KernelWriter& writer, const AttentionHead& head, const Panels& panels);

  /// Must be shown the scaled queries, and any cotangents of their results, as so many `vectors`.
  void look_at(loop::Buffer queries, const Expr& vectors);
  /// Goes through the keys and the values once, unless there are no more than `few` of them.
  void look_at_keys(const Expr& few);
  /// Call it after those, and again whenever it has been shown more queries.
  void decide();

  // Each of these starts at a multiple of a tile's height.

  /// The keys that any of a task's queries may need.
  [[nodiscard]] Range for_task(const Range& queries) const;
  /// Those that a panel needs, whose greatest scores so far are `greatest`.
  [[nodiscard]] Range for_panel(const Range& queries, Register greatest) const;

 private:
  void add_squares(Register elements);
  [[nodiscard]] Range from_start_of_tile(const Range& keys) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  const Panels& panels_;
  /// The sum of the squares of all that it has looked at, which bounds each product.
  std::optional<Register> squares_;
  std::optional<Register> is_moderate_;
};

}  // namespace plait::schedule::cpu
