#pragma once

// Pools over the windows of [batch, spatial..., channels].

#include "ops/context.hpp"

namespace plait::ops {

/// Padding takes no part.
Value max_pool(const Value& x, const ir::Window& window);
/// The row-major position within its channel of the first of each window's `maxima`, as i64. NaN is
/// the greatest.
Value max_pool_positions(Context& context, const Value& x, const ir::Window& window,
                         const Value& maxima);
/// Zeros of `shape`, with each element of `x` at its row-major position of `positions`. The layout
/// is the caller's.
Value max_unpool(const Value& x, const Value& positions, const Shape& shape);

struct Averaging {
  /// Whether padding counts as zeros, or not at all.
  bool counts_padding = false;
  /// As for `with_overhang`. What hangs past the padding never counts.
  bool overhangs = false;
};
Value average_pool(const Value& x, const ir::Window& window, const Averaging& options = {});

/// The `p`-norm of each window.
Value lp_pool(const Value& x, const ir::Window& window, double p);

}  // namespace plait::ops
