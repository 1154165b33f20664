// The jvp rules of movement, reductions and products.

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "ir/composite.hpp"
#include "ir/compute_type.hpp"
#include "ir/control/control.hpp"
#include "ops/all_reduce.hpp"
#include "transform/autodiff/guarded.hpp"
#include "transform/autodiff/linear.hpp"
#include "transform/recompute/checkpoint.hpp"
#include "transform/shared_table.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// For an op that is linear in its float operands together: the same op on their tangents.
Value on_tangents(const Perturbed& at) {
  std::vector<Value> operands = with_zeros(at.tangents, at.node->operands());
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (!is_float(operands[i].dtype())) operands[i] = at.operand(i);
  }
  return make(at.node->op(), std::move(operands));
}

Tangent product_rule(const Perturbed& at) {
  const Tangent& da = at.tangents[0];
  const Tangent& db = at.tangents[1];
  return plus(da ? Tangent(make(at.node->op(), {*da, at.operand(1)})) : std::nullopt,
              db ? Tangent(make(at.node->op(), {at.operand(0), *db})) : std::nullopt);
}

/// For each element, the product of the others along `axes`. With no division, zeros are no special
/// case.
Value products_of_others(const Value& x, const AxisList& axes) {
  const AxisList kept = other_axes(x.rank(), axes);
  const Value turned = permute(x, joined(axes, kept));
  const Value flat =
      reshape(turned, joined({product(pick(x.shape(), axes))}, pick(x.shape(), kept)));
  const Expr& count = flat.shape().front();
  Shape ends(flat.rank(), 0);
  ends.front() = 1;
  const Value padded = pad(flat, ends, ends, like(x, 1));
  const Value others = cumulate(BinaryOp::mul, slice(padded, 0, 0, count), 0) *
                       cumulate(BinaryOp::mul, slice(padded, 0, 2, count), 0, true);
  return permute(reshape(others, turned.shape()), inverse_permutation(joined(axes, kept)));
}

Value reduce_rule(const Reduce& op, const Value& x, const Value& y, const Value& d) {
  const auto sum = [&](const Value& terms) { return reduce(BinaryOp::add, terms, op.axes); };
  if (op.kind == BinaryOp::add) return sum(d);
  if (op.kind == BinaryOp::mul) return sum(guarded_mul(d, products_of_others(x, op.axes)));
  const DType wide = widened(x.dtype());
  const Value wins = compare(CompareOp::equal, x, unsqueeze(y, op.axes));
  const Value ties = binary(BinaryOp::max, sum(cast(wins, wide)), scalar(wide, 1));
  return cast(sum(only_where(wins, cast(d, wide))) / ties, x.dtype());
}

/// The product rule, step by step: `dy[i] = dy[i - 1] * x[i] + y[i - 1] * d[i]`. With no division,
/// it is right to any order where there are zeros.
Value running_product_rule(const Cumulate& op, const Value& x, const Value& y, const Value& d) {
  const AxisList order = joined(AxisList{op.axis}, other_axes(x.rank(), {op.axis}));
  const auto in_steps = [&](const Value& v) { return permute(cast(v, widened(v.dtype())), order); };
  const Value factors = in_steps(x);
  const Expr& length = factors.shape().front();
  Shape ends(x.rank(), 0);
  ends.front() = 1;
  const Value padded = pad(in_steps(y), ends, ends, like(factors, 1));
  const Value terms = guarded_mul(in_steps(d), slice(padded, 0, op.reverse ? 2 : 0, length));

  const auto step = [](const Values& v, Effects& /*effects*/) -> Values {
    const Value next = guarded_mul(v[0], v[1]) + v[2];
    return {next, next};
  };
  const Value zeros = broadcast_to(like(factors, 0), rest_of(factors.shape(), 1));
  Effects none;
  const Values found =
      scan({zeros}, {{factors, terms}, length, op.reverse}, step, none, Extents::fixed);
  return cast(permute(found.back(), inverse_permutation(order)), x.dtype());
}

Value cumulate_rule(const Cumulate& op, const Value& x, const Value& y, const Value& d) {
  if (op.kind == BinaryOp::add) return make(op, {d});
  if (op.kind == BinaryOp::mul) return running_product_rule(op, x, y, d);
  // A running extreme follows the latest element that reached it.
  const Expr& extent = x.shape()[op.axis];
  const DType dtype = position_dtype(extent);
  const Value loses =
      compare(op.kind == BinaryOp::max ? CompareOp::less : CompareOp::greater, x, y);
  const Value start = cast(from_extent(op.reverse ? extent - 1 : 0), dtype);
  const Value places = select(loses, start, positions(x.shape(), op.axis, dtype));
  const BinaryOp latest = op.reverse ? BinaryOp::min : BinaryOp::max;
  return make(Gather{op.axis}, {d, cumulate(latest, places, op.axis, op.reverse)});
}

template <class T, class... Kinds>
concept OneOf = (std::same_as<T, Kinds> || ...);

}  // namespace

Dual jvp_rule(const Perturbed& at) {
  const auto only = [&](const Tangent& tangent) { return Dual{{at.result()}, {tangent}}; };
  const Value d = present(at.tangents).front();
  const auto rule = Overloaded{
      [&](const OneOf<Parameter, Constant, ir::Weight, Iota, FromExtent, ToExtent, Compare, Bitcast,
                      Sort> auto&) { return only(std::nullopt); },
      [&](const OneOf<Select, Cast, Reshape, Expand, Permute, Pad, Slice, Concat> auto&) {
        return only(on_tangents(at));
      },
      [&](const OneOf<Unary, Binary, Scatter, Pool> auto& op) { return only(jvp_rule(op, at)); },
      [&](const Attention& op) { return jvp_rule(op, at); },
      [&](const OneOf<Contract, Conv> auto&) { return only(product_rule(at)); },
      [&](const Gather& op) { return only(gather_from_source(d, at.operand(1), op.axis)); },
      [&](const Reduce& op) { return only(reduce_rule(op, at.operand(0), at.result(), d)); },
      [&](const Cumulate& op) { return only(cumulate_rule(op, at.operand(0), at.result(), d)); },
      [&](const Composite& op) {
        return is_checkpoint(op) ? jvp_of_checkpoint(op, at) : jvp_rule(op, at);
      },
      [&](const Decomposable auto&) { return jvp_of_body(*decomposition_of(*at.node), at); },
      [&](const OneOf<If, While, Scan> auto&) { return jvp_of_control(at); },
      [&](const Custom& op) -> Dual {
        if (ops::is_all_reduce(*at.node)) return only(ops::all_reduce(d));
        fail("{}the custom op \"{}\" has no derivative: give it a jvp or a vjp rule",
             message_prefix(at.node->origin()), op.kind);
      },
  };
  const bool rounds = !is_float(fixed_compute_type(at.node->op()).value_or(DType::f32));
  return rounds ? only(std::nullopt) : std::visit(rule, at.node->op());
}

}  // namespace plait::transform
