// Reductions, and the ops that are built around one: global pools, arg-max and softmax.

#include "ops/math/reduction.hpp"

#include <algorithm>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/normalization.hpp"

namespace plait::onnx {
namespace {

using Reducer = Value (*)(const Value& x, const AxisList& axes, bool keep_axes);

template <BinaryOp op>
Value plain(const Value& x, const AxisList& axes, bool keep_axes) {
  return reduce(op, x, axes, keep_axes);
}

/// `axes` is an input from opset `since`.
template <Reducer reducer, int since = 18>
Value reduce_op(Call& call) {
  const Value& x = call.input(0);
  AxisList axes;
  if (const auto list = call.optional_list("axes", 1, since)) {
    axes = settle_axes(call.constants(*list, "axes"), x.rank());
  }
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = ir::axis_range(0, x.rank());
  std::ranges::sort(axes);
  return reducer(x, axes, call.flag("keepdims", true));
}

template <Reducer reducer>
Value global_pool(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  return reducer(x, ir::axis_range(2, x.rank()), true);
}

Value global_lp_pool(Call& call) {
  const Value& x = call.float_input(0);
  require_rank(x, 2);
  const auto p = static_cast<double>(call.integer("p", 2));
  return ops::lp_norm(x, p, ir::axis_range(2, x.rank()), true);
}

Value running_totals(Call& call, BinaryOp op, const Value& x, int axis) {
  return ops::running_totals(
      op, x, axis, {.exclusive = call.flag("exclusive"), .reverse = call.flag("reverse")});
}

template <BinaryOp op>
Value cumulative_op(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 1);
  const Value stated = single(call.input(1));
  if (const auto known = call.known_extent(stated); known && known->constant()) {
    return running_totals(call, op, x, settle_axis(known->offset(), x.rank()));
  }
  // An axis that is given at run time chooses among the totals along each.
  call.require(Relation::less_equal, call.extent(stated, "axis", -x.rank()), x.rank() - 1, "axis");
  Value totals = running_totals(call, op, x, 0);
  for (int axis = 1; axis < x.rank(); ++axis) {
    const Value is_chosen = equal(stated, axis) | equal(stated, axis - x.rank());
    totals = select(is_chosen, running_totals(call, op, x, axis), totals);
  }
  return totals;
}

Value cumulative_log_sum_exp(Call& call) {
  const Value& x = call.float_input(0);
  return ops::running_log_sum_exp(x, settle_axis(call.integer("axis", 0), x.rank()),
                                  call.effects());
}

template <BinaryOp extreme>
Value arg_op(Call& call) {
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  call.require(Relation::less_equal, 1, x.shape()[axis], "the extent of the axis to search");
  const Value position = ops::position_of_extreme(extreme, x, axis, call.flag("select_last_index"));
  return call.flag("keepdims", true) ? unsqueeze(position, {axis}) : position;
}

/// Before opset 13, a row is `axis` together with all that follow it.
AxisList row_axes(Call& call, const Value& x) {
  if (call.opset() >= 13) return {settle_axis(call.integer("axis", -1), x.rank())};
  return ir::axis_range(settle_axis(call.integer("axis", 1), x.rank()), x.rank());
}

template <Value (*formula)(const Value&, const AxisList&)>
Value row_op(Call& call) {
  const Value& x = call.float_input(0);
  return formula(x, row_axes(call, x));
}

}  // namespace

OpRows reduction_ops() {
  return {
      {"ArgMax", arg_op<BinaryOp::max>},
      {"ArgMin", arg_op<BinaryOp::min>},
      {"CumProd", cumulative_op<BinaryOp::mul>},
      {"CumSum", cumulative_op<BinaryOp::add>},
      {"GlobalAveragePool", global_pool<ir::mean>},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_pool<plain<BinaryOp::max>>},
      {"Hardmax", row_op<ops::hardmax>},
      {"LogCumSumExp", cumulative_log_sum_exp},
      {"LogSoftmax", row_op<ops::log_softmax>},
      {"ReduceL1", reduce_op<ops::l1_norm>},
      {"ReduceL2", reduce_op<ops::l2_norm>},
      {"ReduceLogSum", reduce_op<ops::log_sum>},
      {"ReduceLogSumExp", reduce_op<ops::log_sum_exp>},
      {"ReduceMax", reduce_op<plain<BinaryOp::max>>},
      {"ReduceMean", reduce_op<ops::average>},
      {"ReduceMin", reduce_op<plain<BinaryOp::min>>},
      {"ReduceProd", reduce_op<plain<BinaryOp::mul>>},
      {"ReduceSum", reduce_op<plain<BinaryOp::add>, 13>},
      {"ReduceSumSquare", reduce_op<ops::sum_of_squares>},
      {"Softmax", row_op<ops::softmax>},
  };
}

}  // namespace plait::onnx
