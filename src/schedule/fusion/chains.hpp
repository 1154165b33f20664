#pragma once

// Neighbouring kernels that share one loop over bands of their rows, so that what each passes to
// the next stays in cache: a depthwise convolution into a pointwise one, the halves of an MLP,
// or the padded copy of an image into its convolution.

#include <span>
#include <vector>

#include "schedule/plan/plan.hpp"

namespace plait::schedule {

/// Each kernel's root is a matrix of `rows` rows. Each kernel but the first is a product, and the
/// only reader of the root before it, as its left operand. No symbol is bound within a chain, as
/// none of its kernels but the last stores a scalar.
struct Chain {
  std::span<const Kernel> kernels;
  Expr rows;
  /// A band starts at a multiple of this.
  Expr unit;
  /// The rows that a band should have.
  Expr band_rows = 0;
  /// The exception: the first kernel is an `ImageCopy`, and the other a convolution. The rows are
  /// its outputs, and each band copies all that their windows cover, so neighbours overlap.
  bool has_halo = false;
};

/// All the plan's kernels, in order. One that shares no loop is a chain by itself.
std::vector<Chain> find_chains(const Plan& plan, const Target& target, bool fuse);

}  // namespace plait::schedule
