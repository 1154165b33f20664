#pragma once

#include <vector>

#include "schedule/fusion.hpp"
#include "target/target.hpp"

namespace plait::schedule::cpu {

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

/// The loops of a kernel without an anchor. Vectors run either across rows or along them.
struct LoopOrder {
  Nest rows;
  /// For each of the kernel's domains.
  std::vector<Nest> domains;
};

LoopOrder choose_loops(const Kernel& kernel, const Target& target);

}  // namespace plait::schedule::cpu
