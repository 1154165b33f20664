#include "ops/layers/normalization.hpp"

#include <algorithm>

#include "ir/composite.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/layers/float_composite.hpp"
#include "ops/math/creation.hpp"
#include "ops/math/reduction.hpp"

namespace plait::ops {
namespace {

/// `x` less its maximum, so that no exponential overflows.
Value below_maximum(const Value& x, const AxisList& axes) {
  return x - reduce(BinaryOp::max, x, axes, true);
}

Value root_mean_square(const Value& x, const AxisList& axes, double epsilon) {
  return sqrt(mean(x * x, axes, true) + epsilon);
}

}  // namespace

Value softmax(const Value& x, const AxisList& axes) {
  const auto body = [&](const Value& v) {
    const Value weights = exp(below_maximum(v, axes));
    return weights * (1 / reduce(BinaryOp::add, weights, axes, true));
  };
  return float_composite("softmax", x, body, axes);
}

Value log_softmax(const Value& x, const AxisList& axes) {
  const auto body = [&](const Value& v) {
    const Value shifted = below_maximum(v, axes);
    return shifted - shifted_log_sum_exp(shifted, axes);
  };
  return float_composite("log_softmax", x, body, axes);
}

Value hardmax(const Value& x, const AxisList& axes) {
  const int axis = axes.front();
  const Expr length = product(pick(x.shape(), axes));
  const Value rows = reshape(x, joined(joined(extents_between(x, 0, axis), {length}),
                                       extents_between(x, axes.back() + 1, x.rank())));
  const Value wins = one_hot(position_of_extreme(BinaryOp::max, rows, axis), length, axis);
  return reshape(cast(wins, x.dtype()), x.shape());
}

Value standardize(const Value& x, const AxisList& axes, double epsilon) {
  require_rule(is_float(x.dtype()), "standardize", {x}, "the operand must be a float");
  const auto trace = [&](const Values& operands) -> Values {
    const Value v = widen(operands[0]);
    // The mean is rounded, which shows where it is far larger than the spread. What is left of it
    // after one subtraction is small, and so has all its digits.
    const Value centered = less_mean(less_mean(v, axes), axes);
    const Value scale = inverse_root_mean_square(centered, axes, epsilon);
    return {cast(centered * scale, x.dtype()), scale};
  };
  return composite("standardize", {x}, trace, axes).front();
}

Value standardize_groups(const Value& x, std::int64_t groups, double epsilon) {
  require_rank(x, 2);
  const Shape leading = {x.shape()[0], groups, floor_div(x.shape()[1], groups)};
  const Value grouped = reshape(x, joined(leading, extents_between(x, 2, x.rank())));
  return standardize(grouped, axis_range(2, grouped.rank()), epsilon);
}

Value mean_variance_norm(const Value& x, const AxisList& axes, double epsilon) {
  const Value deviation = less_mean(widen(x), axes);
  const Value spread = norm_root(mean(deviation * deviation, axes, true));
  return cast(deviation / (spread + epsilon), x.dtype());
}

Value rms_norm(const Value& x, const AxisList& axes, double epsilon) {
  // A quotient rounds once less than a product with the reciprocal.
  return widely(x, [&](const Value& v) { return v / root_mean_square(v, axes, epsilon); });
}

Value inverse_root_mean_square(const Value& x, const AxisList& axes, double epsilon) {
  return 1 / root_mean_square(widen(x), axes, epsilon);
}

Value unit_norm(const Value& x, int axis, VectorNorm norm) {
  const Value v = widen(x);
  const Value total = reduce(BinaryOp::add, norm == VectorNorm::l1 ? abs(v) : v * v, {axis}, true);
  const Value is_zero = equal(total, 0);
  const Value positive = select(is_zero, like(total, 1), total);
  const Value length = norm == VectorNorm::l1 ? positive : sqrt(positive);
  return cast(select(is_zero, like(v, 0), v / length), x.dtype());
}

Value per_channel(const Value& values, const Value& x, int axis) {
  const Shape ones(std::max(x.rank() - axis - values.rank(), 0), 1);
  return broadcast_to(reshape(values, joined(values.shape(), ones)), x.shape());
}

Value batch_norm(const Value& x, const BatchNormWeights& weights, int axis, double epsilon) {
  const Value v = widen(x);
  const auto wide = [&](const Value& weight) { return cast(weight, v.dtype()); };
  const auto spread = [&](const Value& weight) { return per_channel(wide(weight), v, axis); };
  const Value factor = wide(weights.scale) / sqrt(wide(weights.variance) + epsilon);
  return cast((v - spread(weights.mean)) * spread(factor) + spread(weights.shift), x.dtype());
}

Value local_response_norm(const Value& x, const LocalResponse& options) {
  require_rank(x, 2);
  const Value v = widen(x);
  // The sum over neighbouring channels is a pool, for which they stand as the spatial axis.
  const std::int64_t size = options.size;
  const WindowAxis window{.kernel = size, .before = (size - 1) / 2, .after = size / 2};
  const Shape rows = {x.shape()[0], x.shape()[1], product(extents_between(x, 2, x.rank()))};
  const Value sums = make(Pool{BinaryOp::add, {window}}, {reshape(v * v, rows)});
  const double factor = options.alpha / static_cast<double>(size);
  const Value base = reshape(sums, x.shape()) * factor + options.bias;
  return cast(v / pow(base, options.beta), x.dtype());
}

}  // namespace plait::ops
