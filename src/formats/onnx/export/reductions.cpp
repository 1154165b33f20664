#include <limits>

#include "formats/onnx/export/arithmetic.hpp"
#include "formats/onnx/export/writer.hpp"
#include "ir/build.hpp"
#include "ir/control/control.hpp"

namespace plait::onnx::writer {
namespace {

/// ONNX Runtime's sums are not blocked, so one that may be long would drift in f32.
DType sum_dtype(DType dtype, const Expr& count) {
  constexpr std::int64_t most_narrow_terms = 8192;
  if (!is_float(dtype)) return DType::i64;
  return prove_less_equal(count, most_narrow_terms) ? widened(dtype) : DType::f64;
}

/// Goes along axis 0 of `x` in a loop. Gives the last total, or with `keeps_all` each one.
ir::Value total_in_steps(BinaryOp op, const ir::Value& x, bool keeps_all, bool reverse,
                         ir::Effects& effects) {
  const DType inner = widened(x.dtype());
  const ir::Value first = ir::full(ir::rest_of(x.shape(), 1), identity_of(op, inner));
  const auto step = [&](const Values& given, ir::Effects&) {
    return Values(keeps_all ? 2 : 1, ir::binary(op, given[0], given[1]));
  };
  const ir::Scanned rows = {{ir::cast(x, inner)}, x.shape()[0], reverse};
  return ir::cast(ir::scan({first}, rows, step, effects, ir::Extents::fixed).back(), x.dtype());
}

/// ONNX Runtime sums and multiplies integers in f64, and saturates. That is exact for a sum of
/// short integers, which is then taken in i64.
bool has_exact_sum(const ir::Value& x) {
  const DType dtype = x.as<ir::Cast>() != nullptr && !is_float(x.operand(0).dtype())
                          ? x.operand(0).dtype()
                          : x.dtype();
  const bool may_be_huge = x.dtype() == DType::u64 || x.dtype() == DType::u32;
  return byte_size(dtype) <= 2 && !(may_be_huge && is_signed_integer(dtype));
}

ir::Value wrapping_total(const ir::Reduce& op, const ir::Value& x, ir::Effects& effects) {
  const Shape reduced = ir::pick(x.shape(), op.axes);
  const AxisList others = ir::other_axes(x.rank(), op.axes);
  if (op.kind == BinaryOp::mul) {
    const ir::Value rows = ir::reshape(ir::permute(x, ir::joined(op.axes, others)),
                                       ir::joined({product(reduced)}, ir::pick(x.shape(), others)));
    return total_in_steps(op.kind, rows, false, false, effects);
  }
  const ir::Contract sum = {{}, {}, op.axes, ir::axis_range(0, static_cast<int>(reduced.size()))};
  return ir::make(sum, {x, ir::full(reduced, traits(x.dtype()).one)});
}

Var extreme(BinaryOp op, const Var& x, const Var& axes) {
  const Var ordered = to_ordered(x);
  Var y = operate(op == BinaryOp::max ? "ReduceMax" : "ReduceMin", {ordered, axes});
  y = passing_nan(y, ordered,
                  [&](const Var& flags) { return operate("ReduceMax", {flags, axes}); });
  if (is_integer(x.dtype) && byte_size(x.dtype) < byte_size(y.dtype)) {
    // Of no elements, it has given the end of the wider dtype.
    y = binary(op, y, x.graph->literal(plait::cast(identity_of(op, x.dtype), y.dtype)));
  }
  return from_ordered(y, x.dtype);
}

/// The positions of the first `count` elements in order. `TopK` is stable.
Var top_positions(const Var& keys, const Var& count, const ir::Sort& op) {
  const Attributes attributes = {{"axis", op.axis}, {"largest", op.descending ? 1 : 0}};
  return keys.graph->add_with_outputs("TopK", {keys.dtype, DType::i64}, {keys, count},
                                      attributes)[1];
}

}  // namespace

View write(const ir::Reduce& op, const Site& at) {
  if (op.axes.empty()) return at.operand(0);
  const DType dtype = at.type().dtype;
  const Expr count = product(ir::pick(at.operand(0).shape, op.axes));
  if (count == 0) {
    return repeated(at.graph.literal(identity_of(op.kind, dtype)), at.shape());
  }
  const bool is_extreme = op.kind == BinaryOp::max || op.kind == BinaryOp::min;
  if (!is_extreme && is_integer(dtype) &&
      (op.kind == BinaryOp::mul || !has_exact_sum(at.node.operands()[0]))) {
    return at.instead(
        [&](const Values& x, ir::Effects& effects) { return wrapping_total(op, x[0], effects); });
  }

  View y = spread(at.extents, at.operand(0), op.axes);
  const Var axes = at.graph.list(to_integers(ir::pick(y.sources, op.axes)));
  if (is_extreme) {
    y.var = extreme(op.kind, y.var, axes);
  } else {
    const Var x = convert(y.var, sum_dtype(dtype, count));
    y.var =
        convert(operate(op.kind == BinaryOp::add ? "ReduceSum" : "ReduceProd", {x, axes}), dtype);
  }
  for (const int axis : op.axes) y.stored[y.sources[axis]] = 1;
  return permuted(y, ir::other_axes(y.rank(), op.axes));
}

View write(const ir::Cumulate& op, const Site& at) {
  if (op.kind != BinaryOp::add) {
    return at.instead([&](const Values& x, ir::Effects& effects) {
      const ir::Value rows = ir::move_axis(x[0], op.axis, 0);
      return ir::move_axis(total_in_steps(op.kind, rows, true, op.reverse, effects), 0, op.axis);
    });
  }
  const View x = spread(at.extents, at.operand(0), {op.axis});
  const DType dtype = x.var.dtype;
  const Var terms = convert(x.var, sum_dtype(dtype, x.shape[op.axis]));
  const Var sums = operate("CumSum", {terms, at.extents.scalar(x.sources[op.axis])},
                           {{"reverse", op.reverse ? 1 : 0}});
  return x.of(convert(sums, dtype));
}

View write(const ir::Sort& op, const Site& at) {
  const View& given = at.operand(0);
  const Var x = to_ordered(dense(at.extents, given));
  const Var count = at.extents.of(op.count);
  if (!is_float(x.dtype)) return whole(top_positions(x, count, op), at.shape());

  // `TopK` says nothing of NaN, which goes above infinity. f64 has room for both above any f32.
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Var is_nan = test("IsNaN", {x});
  const Var wide = convert(x, DType::f64);
  if (x.dtype == DType::f32) {
    const Var finite = operate("Min", {wide, like(wide, std::numeric_limits<double>::max())});
    return whole(top_positions(select(is_nan, like(wide, infinity), finite), count, op),
                 at.shape());
  }
  const Var all = at.extents.of(given.shape[op.axis]);
  const Var first = top_positions(select(is_nan, like(x, infinity), x), all, op);
  const Attributes along = {{"axis", op.axis}};
  const Var flags = operate("GatherElements", {convert(is_nan, DType::i32), first}, along);
  return whole(operate("GatherElements", {first, top_positions(flags, count, op)}, along),
               at.shape());
}

}  // namespace plait::onnx::writer
