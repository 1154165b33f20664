#include "ops/layers/activation.hpp"

#include <numbers>

#include "ir/composite.hpp"
#include "ops/formula.hpp"
#include "ops/layers/float_composite.hpp"
#include "ops/math/elementary.hpp"

namespace plait::ops {

Value relu(const Value& x) {
  const auto trace = [](const Values& operands) -> Values { return {max(operands[0], 0)}; };
  return composite("relu", {x}, trace).front();
}

Value relu6(const Value& x, const Value& lowest, const Value& highest) {
  const auto trace = [](const Values& v) -> Values { return {min(max(v[0], v[1]), v[2])}; };
  return composite("relu6", {x, lowest, highest}, trace).front();
}

Value sigmoid(const Value& x) {
  return float_composite("sigmoid", x, [](const Value& v) { return 1 / (like(v, 1) + exp(-v)); });
}

Value softplus(const Value& x) {
  return float_composite(
      "softplus", x, [](const Value& v) { return max(v, 0) + log1p_in_composite(exp(-abs(v))); });
}

Value gelu(const Value& x) {
  return float_composite("gelu", x, [](const Value& v) {
    return v * 0.5 * (unary(UnaryOp::erf, v * (1 / std::numbers::sqrt2)) + 1);
  });
}

Value gelu_tanh(const Value& x) {
  return float_composite("gelu_tanh", x, [](const Value& v) {
    // (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel where u is negative.
    const Value minus_twice = v * (v * v * (-2 * gelu_cubic) + -2 * gelu_linear);
    return v / (exp(minus_twice) + 1);
  });
}

Value silu(const Value& x, double sharpness) {
  return widely(x, [&](const Value& v) { return v * sigmoid(sharpness == 1 ? v : v * sharpness); });
}

Value mish(const Value& x) {
  return widely(x, [](const Value& v) { return v * tanh(softplus(v)); });
}

Value softsign(const Value& x) {
  return widely(x, [](const Value& v) { return v / (abs(v) + 1); });
}

Value hard_sigmoid(const Value& x, double slope, double offset) {
  return widely(x, [&](const Value& v) { return clamp(v * slope + offset, 0, 1); });
}

Value hard_swish(const Value& x) {
  return widely(x, [](const Value& v) { return v * hard_sigmoid(v); });
}

Value leaky_relu(const Value& x, double slope) {
  return widely(x, [&](const Value& v) { return prelu(v, like(v, slope)); });
}

Value prelu(const Value& x, const Value& slopes) {
  return select(x < 0, x * broadcast_to(slopes, x.shape()), x);
}

Value elu(const Value& x, double alpha) {
  return widely(x, [&](const Value& v) { return select(v < 0, expm1(min(v, 0)) * alpha, v); });
}

Value celu(const Value& x, double alpha) {
  return widely(x,
                [&](const Value& v) { return select(v < 0, expm1(min(v, 0) / alpha) * alpha, v); });
}

Value selu(const Value& x, double alpha, double scale) {
  return widely(x, [&](const Value& v) { return elu(v, alpha) * scale; });
}

Value thresholded_relu(const Value& x, double threshold) {
  return widely(x, [&](const Value& v) { return select(v > threshold, v, like(v, 0)); });
}

Value shrink(const Value& x, double threshold, double bias) {
  const Value v = as_floats(x);
  const Value y = select(v < -threshold, v + bias, select(v > threshold, v - bias, like(v, 0)));
  return cast(y, x.dtype());
}

}  // namespace plait::ops
