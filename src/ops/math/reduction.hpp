#pragma once

// Reductions and running totals, beyond `ir::reduce`, `ir::mean` and `ir::cumulate`. The `axes`
// come in rising order. They disappear, or with `keep_axes` they stay with extent 1.

#include "ir/function.hpp"
#include "ops/types.hpp"

namespace plait::ops {

/// `ir::mean`, but for integers too: their mean fits their dtype even where their sum does not.
Value average(const Value& x, const AxisList& axes, bool keep_axes = false);
/// `x - mean(x)`.
Value less_mean(const Value& x, const AxisList& axes);
/// The sum of the squares of `x - mean(x)`, over their number less `correction`.
Value variance(const Value& x, const AxisList& axes, bool keep_axes = false,
               const Expr& correction = 0);

/// The same for any `correction`, and NaN where that leaves no positive divisor.
Value corrected_variance(const Value& x, const AxisList& axes, double correction);
Value standard_deviation(const Value& x, const AxisList& axes, double correction);
Value sum_of_squares(const Value& x, const AxisList& axes, bool keep_axes = false);
Value l1_norm(const Value& x, const AxisList& axes, bool keep_axes = false);
Value l2_norm(const Value& x, const AxisList& axes, bool keep_axes = false);
Value lp_norm(const Value& x, double p, const AxisList& axes, bool keep_axes = false);
/// The `p`th root of a sum of powers. Its slope at 0 is 0, as a norm's is in PyTorch.
Value norm_root(const Value& total, double p = 2);

Value log_sum(const Value& x, const AxisList& axes, bool keep_axes = false);
/// `log(sum(exp(x)))`, without overflow.
Value log_sum_exp(const Value& x, const AxisList& axes, bool keep_axes = false);
/// The same for f32 or f64 whose maximum is 0, and accurate even where the result is tiny. The axes
/// stay.
Value shifted_log_sum_exp(const Value& shifted, const AxisList& axes);

/// The position along `axis` of the first maximum or minimum, or else of the `last`, as i64. A NaN
/// beats every number. The axis must not be empty, and disappears.
Value position_of_extreme(BinaryOp extreme, const Value& x, int axis, bool last = false);
/// The position of the first maximum, as a composite.
Value argmax(const Value& x, int axis);

struct RunningTotals {
  /// Whether each total leaves out the element at its own position.
  bool exclusive = false;
  bool reverse = false;
};
Value running_totals(BinaryOp op, Value x, int axis, const RunningTotals& options = {});
/// The `log_sum_exp` of each prefix.
Value running_log_sum_exp(const Value& x, int axis, ir::Effects& effects);

/// Each element less the one before it, `times` over.
Value differences(const Value& x, int axis, int times);

}  // namespace plait::ops
