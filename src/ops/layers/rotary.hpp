#pragma once

// Rotary position embeddings.

#include "ops/types.hpp"

namespace plait::ops {

/// Turns pairs of the first `rotated` features of [batch, heads, length, width] by angles whose
/// cosines and sines are [batch, length, rotated / 2]. A pair is two neighbours if `interleaved`,
/// and otherwise lies half of `rotated` apart. All three have one dtype, in which it computes.
Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, const Expr& rotated,
                   bool interleaved);

/// `base^(-i / pairs)` for each pair `i`, as f32 or f64.
Value rotary_frequencies(double base, const Expr& pairs, DType dtype);
/// Turns a pair along `axis` for each of the list `frequencies`, by that times its position.
/// `positions` broadcast to the other axes.
Value rotary(const Value& x, int axis, const Value& positions, const Value& frequencies,
             bool interleaved);

}  // namespace plait::ops
