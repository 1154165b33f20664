// Reductions, and the ops that are built around one: global pools, arg-max and softmax.

#include <algorithm>

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/control/control.hpp"
#include "ops/composites.hpp"

namespace plait::onnx {
namespace {

using Reducer = Value (*)(const Value& x, const AxisList& axes, bool keep_axes);

template <BinaryOp op>
Value plain(const Value& x, const AxisList& axes, bool keep_axes) {
  return reduce(op, x, axes, keep_axes);
}

constexpr Reducer sum = plain<BinaryOp::add>;

Value as_floats(const Value& x) { return is_float(x.dtype()) ? widen(x) : cast(x, DType::f64); }

Value l1(const Value& x, const AxisList& axes, bool keep_axes) {
  return sum(abs(x), axes, keep_axes);
}

Value sum_square(const Value& x, const AxisList& axes, bool keep_axes) {
  const Value wide = widen(x);
  return sum(wide * wide, axes, keep_axes);
}

Value l2(const Value& x, const AxisList& axes, bool keep_axes) {
  return norm_root(sum_square(as_floats(x), axes, keep_axes));
}

/// The mean of integers fits their dtype even where their sum does not.
Value average(const Value& x, const AxisList& axes, bool keep_axes) {
  const bool is_narrow = is_integer(x.dtype()) && byte_size(x.dtype()) < 8;
  return mean(is_narrow ? cast(x, DType::i64) : x, axes, keep_axes);
}

Value log_sum(const Value& x, const AxisList& axes, bool keep_axes) {
  return log(sum(as_floats(x), axes, keep_axes));
}

Value log_sum_exp(const Value& x, const AxisList& axes, bool keep_axes) {
  const Value wide = as_floats(x);
  const Value peak = reduce(BinaryOp::max, wide, axes, keep_axes);
  const Value shift = select(abs(peak) < infinity, peak, like(peak, 0));
  return log(sum(exp(wide - (keep_axes ? shift : unsqueeze(shift, axes))), axes, keep_axes)) +
         shift;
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
  return cast(reducer(x, axes, call.flag("keepdims", true)), x.dtype());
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
  const Value total = sum(pow(abs(widen(x)), p), ir::axis_range(2, x.rank()), true);
  return cast(norm_root(total, p), x.dtype());
}

Value running_totals(Call& call, BinaryOp op, Value x, int axis) {
  const bool reverse = call.flag("reverse");
  if (call.flag("exclusive")) {
    std::vector<Expr> before(x.rank(), 0);
    std::vector<Expr> after = before;
    before[axis] = reverse ? -1 : 1;
    after[axis] = reverse ? 1 : -1;
    x = pad(x, before, after, ir::constant(identity_of(op, x.dtype())));
  }
  return cumulate(op, x, axis, reverse);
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

Value log_add_exp(const Value& a, const Value& b) {
  const Value larger = max(a, b);
  const Value gap = select(abs(larger) < infinity, min(a, b) - larger, like(a, 0));
  return larger + log1p(exp(gap));
}

/// No one shift would suit all the prefixes, so this goes step by step.
Value cumulative_log_sum_exp(Call& call) {
  const Value& x = call.float_input(0);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const Value terms = move_axis(cast(x, DType::f64), axis, 0);
  const Value none = broadcast_to(like(terms, -infinity), extents_between(terms, 1, x.rank()));
  const auto step = [](const Values& given, ir::Effects& /*effects*/) {
    return Values(2, log_add_exp(given[0], given[1]));
  };
  const Values results =
      ir::scan({none}, {{terms}, x.shape()[axis]}, step, call.effects(), ir::Extents::fixed);
  return cast(move_axis(results[1], 0, axis), x.dtype());
}

/// The position on `axis` of the first or the last extreme. A NaN beats every number.
Value position_of(BinaryOp extreme, const Value& x, int axis, bool last, bool keep_axis) {
  Value is_extreme = equal(x, reduce(extreme, x, {axis}, true));
  if (is_float(x.dtype())) is_extreme = is_extreme | is_nan(x);
  const Value positions = along(ir::iota(x.shape()[axis]), axis, x.rank());
  const Value loser = ir::from_extent(last ? 0 : x.shape()[axis]);
  return reduce(last ? BinaryOp::max : BinaryOp::min, select(is_extreme, positions, loser), {axis},
                keep_axis);
}

template <BinaryOp extreme>
Value arg_op(Call& call) {
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  call.require(Relation::less_equal, 1, x.shape()[axis], "the extent of the axis to search");
  return position_of(extreme, x, axis, call.flag("select_last_index"), call.flag("keepdims", true));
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

Value hardmax(const Value& x, const AxisList& axes) {
  const int axis = axes.front();
  const Expr length = product(ir::pick(x.shape(), axes));
  const Value rows = reshape(x, ir::joined(ir::joined(extents_between(x, 0, axis), {length}),
                                           extents_between(x, axes.back() + 1, x.rank())));
  const Value winner = position_of(BinaryOp::max, rows, axis, false, true);
  const Value wins = equal(winner, along(ir::iota(length), axis, rows.rank()));
  return reshape(cast(wins, x.dtype()), x.shape());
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
      {"Hardmax", row_op<hardmax>},
      {"LogCumSumExp", cumulative_log_sum_exp},
      {"LogSoftmax", row_op<ir::log_softmax>},
      {"ReduceL1", reduce_op<l1>},
      {"ReduceL2", reduce_op<l2>},
      {"ReduceLogSum", reduce_op<log_sum>},
      {"ReduceLogSumExp", reduce_op<log_sum_exp>},
      {"ReduceMax", reduce_op<plain<BinaryOp::max>>},
      {"ReduceMean", reduce_op<average>},
      {"ReduceMin", reduce_op<plain<BinaryOp::min>>},
      {"ReduceProd", reduce_op<plain<BinaryOp::mul>>},
      {"ReduceSum", reduce_op<sum, 13>},
      {"ReduceSumSquare", reduce_op<sum_square>},
      {"Softmax", row_op<ir::softmax>},
  };
}

}  // namespace plait::onnx
