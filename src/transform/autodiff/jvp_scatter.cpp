// The jvp rule of each kind of scatter.

#include "ir/control/control.hpp"
#include "transform/autodiff/guarded.hpp"
#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// For each position of axis 0, the product of the factors before it in its run of equal keys.
Value products_within_runs(const Value& keys, const Value& factors, bool reverse) {
  const Shape lanes = rest_of(keys.shape(), 1);
  const auto step = [](const Values& given, Effects&) {
    const Value goes_on = compare(CompareOp::equal, given[0], given[2]);
    const Value before = select(goes_on, given[1], like(given[1], 1));
    return Values{given[2], before * given[3], before};
  };
  Effects none;
  return scan({zeros({keys.dtype(), lanes}), full(lanes, traits(factors.dtype()).one)},
              {{keys, factors}, keys.shape()[0], reverse}, step, none, Extents::fixed)
      .back();
}

/// For each update, the product of the others that go to its place. With no division, zeros are no
/// special case.
Value products_of_fellows(const Value& indices, const Value& updates, int axis,
                          const Expr& extent) {
  const Value signed_places = cast(move_axis(indices, axis, 0), DType::i64);
  const Value places = select(compare(CompareOp::less, signed_places, like(signed_places, 0)),
                              signed_places + from_extent(extent), signed_places);
  const Value order = make(Sort{0, places.shape()[0]}, {places});
  const Value keys = make(Gather{0}, {places, order});
  const Value factors = make(Gather{0}, {move_axis(updates, axis, 0), order});
  const Value others =
      products_within_runs(keys, factors, false) * products_within_runs(keys, factors, true);
  return move_axis(make(Scatter{0}, {zeros(others.type()), order, others}), 0, axis);
}

Tangent scattered_product_rule(const Scatter& op, const Perturbed& at) {
  const Value& x = at.operand(0);
  const Value& indices = at.operand(1);
  const Tangent& dx = at.tangents[0];
  const Tangent& du = at.tangents[2];
  Tangent sum = dx ? Tangent(make(op, {*dx, indices, at.operand(2)})) : std::nullopt;
  if (!du) return sum;
  const Value others = products_of_fellows(indices, at.operand(2), op.axis, x.shape()[op.axis]);
  const Value slopes = others * make(Gather{op.axis}, {x, indices});
  return make(Scatter{op.axis}, {sum ? *sum : zeros(x.type()), indices,
                                 guarded_mul(with_shape(*du, slopes.shape()), slopes)});
}

/// The element and the updates that tie for a place share it equally.
Value scattered_extreme_rule(const Scatter& op, const Perturbed& at) {
  const Value y = at.result();
  const Value& indices = at.operand(1);
  const DType wide = widened(y.dtype());
  const Value stays = compare(CompareOp::equal, at.operand(0), y);
  const Value wins =
      make(Compare{CompareOp::equal}, {at.operand(2), make(Gather{op.axis}, {y, indices})});
  const auto sum = [&](const Value& own, const Value& updates) {
    return make(Scatter{op.axis}, {cast(own, wide), indices, cast(updates, wide)});
  };
  const auto passed = [&](int position, const Value& where) {
    const Tangent& d = at.tangents[position];
    return d ? only_where(where, *d) : zeros(at.operand(position).type());
  };
  const Value ties = binary(BinaryOp::max, sum(stays, wins), scalar(wide, 1));
  return cast(sum(passed(0, stays), passed(2, wins)) / ties, y.dtype());
}

}  // namespace

Tangent jvp_rule(const Scatter& op, const Perturbed& at) {
  if (op.kind == BinaryOp::mul) return scattered_product_rule(op, at);
  if (op.kind && op.kind != BinaryOp::add) return scattered_extreme_rule(op, at);
  if (op.kind && !at.tangents[2]) return at.tangents[0];
  const Values both = with_zeros({at.tangents[0], at.tangents[2]}, {at.operand(0), at.operand(2)});
  return make(op, {both[0], at.operand(1), both[1]});
}

}  // namespace plait::transform
