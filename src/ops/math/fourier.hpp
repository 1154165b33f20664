#pragma once

// The discrete Fourier transform. Numbers are f64, with their parts along the last axis: one for a
// real number, and two for a complex one.
//
// A short transform is a product with a matrix. Any other is a composite of ops/algorithms.hpp,
// whose body is a few products with small matrices.

#include <optional>

#include "ops/context.hpp"

namespace plait::ops {

Value real_part(const Value& z);
Value conjugate(const Value& z);

/// The bins that a one-sided spectrum has.
Expr unique_bins(const Expr& length);

/// The forward transform of [..., length, parts], as [..., bins, 2]. The length is 1 or more.
Value fourier_transform(Context& context, const Value& z, bool one_sided = false);

/// That of each frame of [batch, time, parts], times the `window`. Frames start at every `step`.
Value framed_fourier_transform(Context& context, const Value& z, const Value& window,
                               const Expr& step, bool one_sided);

/// The composites of those two. Their operands are the signal; for frames, the window and the step;
/// and last, the cube root of the size to which the body pads an awkward length.
Value fourier_composite(const Values& operands, bool one_sided);

struct FourierOperands {
  Value signal;
  /// Of one transform.
  Expr length;
  /// Only for frames.
  std::optional<Value> window = std::nullopt;
  Expr step = 0;
};
FourierOperands fourier_operands(const Values& operands);

}  // namespace plait::ops
