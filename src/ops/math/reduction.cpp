#include "ops/math/reduction.hpp"

#include "ir/composite.hpp"
#include "ir/control/control.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/math/arithmetic.hpp"
#include "ops/math/elementary.hpp"

namespace plait::ops {
namespace {

Value sum(const Value& x, const AxisList& axes, bool keep_axes) {
  return reduce(BinaryOp::add, x, axes, keep_axes);
}

}  // namespace

Value average(const Value& x, const AxisList& axes, bool keep_axes) {
  const bool is_narrow = is_integer(x.dtype()) && byte_size(x.dtype()) < 8;
  return cast(mean(is_narrow ? cast(x, DType::i64) : x, axes, keep_axes), x.dtype());
}

Value less_mean(const Value& x, const AxisList& axes) {
  return widely(x, [&](const Value& v) { return v - mean(v, axes, true); });
}

Value variance(const Value& x, const AxisList& axes, bool keep_axes, const Expr& correction) {
  const Value total = sum_of_squares(less_mean(widen(x), axes), axes, keep_axes);
  const Expr count = product(pick(x.shape(), axes)) - correction;
  return cast(total / cast(from_extent(count), total.dtype()), x.dtype());
}

Value corrected_variance(const Value& x, const AxisList& axes, double correction) {
  const Value total = sum_of_squares(less_mean(widen(x), axes), axes);
  const Value count = cast(from_extent(product(pick(x.shape(), axes))), total.dtype());
  const Value undefined = like(total, std::numeric_limits<double>::quiet_NaN());
  return cast(total / select(count > correction, count - correction, undefined), x.dtype());
}

Value standard_deviation(const Value& x, const AxisList& axes, double correction) {
  return widely(x,
                [&](const Value& v) { return norm_root(corrected_variance(v, axes, correction)); });
}

Value sum_of_squares(const Value& x, const AxisList& axes, bool keep_axes) {
  return widely(x, [&](const Value& v) { return sum(v * v, axes, keep_axes); });
}

Value l1_norm(const Value& x, const AxisList& axes, bool keep_axes) {
  return sum(abs(x), axes, keep_axes);
}

Value l2_norm(const Value& x, const AxisList& axes, bool keep_axes) {
  return cast(norm_root(sum_of_squares(as_floats(x), axes, keep_axes)), x.dtype());
}

Value lp_norm(const Value& x, double p, const AxisList& axes, bool keep_axes) {
  return cast(norm_root(sum(pow(abs(as_floats(x)), p), axes, keep_axes), p), x.dtype());
}

Value norm_root(const Value& total, double p) {
  const Value is_zero = equal(total, 0);
  const Value positive = select(is_zero, like(total, 1), total);
  return select(is_zero, like(total, 0), p == 2 ? sqrt(positive) : pow(positive, 1 / p));
}

Value log_sum(const Value& x, const AxisList& axes, bool keep_axes) {
  return cast(log(sum(as_floats(x), axes, keep_axes)), x.dtype());
}

Value log_sum_exp(const Value& x, const AxisList& axes, bool keep_axes) {
  const Value wide = as_floats(x);
  const Value peak = reduce(BinaryOp::max, wide, axes, keep_axes);
  const Value shift = select(abs(peak) < infinity, peak, like(peak, 0));
  const Value terms = exp(wide - (keep_axes ? shift : unsqueeze(shift, axes)));
  return cast(log(sum(terms, axes, keep_axes)) + shift, x.dtype());
}

Value shifted_log_sum_exp(const Value& shifted, const AxisList& axes) {
  // The terms that are 1 are summed apart, so that they do not round away the others.
  const Value terms = exp(shifted);
  const Value ones = floor(terms);
  return log1p_in_composite(sum(terms - ones, axes, true) + (sum(ones, axes, true) - 1));
}

Value position_of_extreme(BinaryOp extreme, const Value& x, int axis, bool last) {
  Value wins = equal(x, reduce(extreme, x, {axis}, true));
  if (is_float(x.dtype())) wins = wins | is_nan(x);
  const DType dtype = position_dtype(x.shape()[axis]);
  const Value loser = constant(last ? traits(dtype).zero : traits(dtype).highest);
  const Value places = select(wins, positions(x.shape(), axis, dtype), loser);
  return cast(reduce(last ? BinaryOp::max : BinaryOp::min, places, {axis}), DType::i64);
}

Value argmax(const Value& x, int axis) {
  require_rule(axis >= 0 && axis < x.rank(), "argmax", {x}, "there is no such axis");
  require_rule(x.shape()[axis] != 0, "argmax", {x}, "the axis is empty");
  const auto trace = [&](const Values& operands) -> Values {
    return {position_of_extreme(BinaryOp::max, operands[0], axis)};
  };
  return composite("argmax", {x}, trace, {axis}).front();
}

Value running_totals(BinaryOp op, Value x, int axis, const RunningTotals& options) {
  if (options.exclusive) {
    Shape before(x.rank(), 0);
    Shape after = before;
    before[axis] = options.reverse ? -1 : 1;
    after[axis] = options.reverse ? 1 : -1;
    x = pad(x, before, after, constant(identity_of(op, x.dtype())));
  }
  return cumulate(op, x, axis, options.reverse);
}

Value running_log_sum_exp(const Value& x, int axis, Effects& effects) {
  // No one shift would suit all the prefixes, so this goes step by step.
  const Value terms = move_axis(cast(x, DType::f64), axis, 0);
  const Value none = broadcast_to(like(terms, -infinity), extents_between(terms, 1, x.rank()));
  const auto step = [](const Values& given, Effects& /*effects*/) {
    return Values(2, log_add_exp(given[0], given[1]));
  };
  const Values results = scan({none}, {{terms}, x.shape()[axis]}, step, effects, Extents::fixed);
  return cast(move_axis(results[1], 0, axis), x.dtype());
}

Value differences(const Value& x, int axis, int times) {
  return widely(x, [&](Value v) {
    for (int i = 0; i < times && v.shape()[axis] != 0; ++i) {
      const Expr extent = v.shape()[axis];
      const Expr count = max(extent - 1, 0);
      v = slice(v, axis, extent - count, count) - slice(v, axis, 0, count);
    }
    return v;
  });
}

}  // namespace plait::ops
