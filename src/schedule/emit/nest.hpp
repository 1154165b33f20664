#pragma once

#include <vector>

#include "schedule/fusion/fusion.hpp"

namespace plait::schedule {

/// One loop. It runs over several of the kernel's axes if all buffers lay them out as one.
struct Loop {
  Domain axes;
  int lanes = 1;

  [[nodiscard]] Expr extent() const;
  /// Adds to `positions` where `position` is on each of the axes.
  void place(const Expr& position, sym::Substitution& positions) const;
};

/// Outermost first. There is at least one loop, and only the last may be vectorized.
using Nest = std::vector<Loop>;

/// As few loops over `axes` as `offsets` allow, in their order.
Nest merge_axes(const Domain& axes, const std::vector<Expr>& offsets);

/// How far each of `offsets` moves from one of `lanes` neighbours in `loop` to the next; absent
/// where that varies.
std::vector<std::optional<Expr>> lane_strides(const Loop& loop, int lanes,
                                              const std::vector<Expr>& offsets);
/// Whether such a stride is 0 or 1, so that one access serves all lanes.
bool is_dense(const std::optional<Expr>& stride);

}  // namespace plait::schedule
