#pragma once

// Activations, in forms that do not overflow on large finite inputs. They take floats; `relu`,
// `prelu` and `shrink` also take integers.

#include "ops/types.hpp"

namespace plait::ops {

// These are composites, with derivative rules of their own.

Value relu(const Value& x);
/// A clamp whose slope is 0 at its bounds, as relu's is. They have the shape of `x`, and are
/// operands because a file may hold its 0 and its 6 as weights.
Value relu6(const Value& x, const Value& lowest, const Value& highest);
Value sigmoid(const Value& x);
Value softplus(const Value& x);
Value gelu(const Value& x);
Value gelu_tanh(const Value& x);

/// The constants of `gelu_tanh`, which takes the tanh of `linear * x + cubic * x^3`.
inline constexpr double gelu_linear = 0.7978845608028654;
inline constexpr double gelu_cubic = 0.044715 * gelu_linear;

/// `x * sigmoid(sharpness * x)`, also called swish.
Value silu(const Value& x, double sharpness = 1);
/// `x * tanh(softplus(x))`.
Value mish(const Value& x);
/// `x / (1 + |x|)`.
Value softsign(const Value& x);
/// `slope * x + offset`, clamped between 0 and 1.
Value hard_sigmoid(const Value& x, double slope = 1.0 / 6, double offset = 0.5);
/// `x * hard_sigmoid(x)`.
Value hard_swish(const Value& x);

// These keep a positive `x` as it is, and differ in what a negative one becomes.

/// `slope * x`.
Value leaky_relu(const Value& x, double slope);
/// The same, with slopes that broadcast to `x`.
Value prelu(const Value& x, const Value& slopes);
/// `alpha * (exp(x) - 1)`.
Value elu(const Value& x, double alpha);
/// `alpha * (exp(x / alpha) - 1)`.
Value celu(const Value& x, double alpha);

/// `scale * elu(x, alpha)`. With the constants below, it keeps a mean of 0 and a variance of 1.
Value selu(const Value& x, double alpha, double scale);
inline constexpr double selu_alpha = 1.6732632423543772;
inline constexpr double selu_scale = 1.0507009873554805;

/// `x` where it is above `threshold`, and 0 elsewhere.
Value thresholded_relu(const Value& x, double threshold);
/// 0 where `|x|` is at most `threshold`. Elsewhere, `x` moves towards 0 by `bias`.
Value shrink(const Value& x, double threshold, double bias);

}  // namespace plait::ops
