#include "ops/layers/rotary.hpp"

#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// `rotate_pairs` for the last axis of any tensor. The tables broadcast to its other axes.
Value rotate_last_axis(const Value& x, const Value& cosines, const Value& sines,
                       const Expr& rotated, bool interleaved) {
  const int last = x.rank() - 1;
  const Expr half = floor_div(rotated, 2);
  const int pair_axis = interleaved ? last + 1 : last;
  const Shape leading = extents_between(x, 0, last);
  const Value pairs = reshape(slice(x, last, 0, half * 2),
                              joined(leading, interleaved ? Shape{half, 2} : Shape{2, half}));
  const auto for_both = [&](const Value& table) {
    const int place = interleaved ? table.rank() : table.rank() - 1;
    return broadcast_to(unsqueeze(table, {place}), pairs.shape());
  };
  const Value straight = for_both(cosines) * pairs;
  const Value crossed = for_both(sines) * flip(pairs, pair_axis);
  const Value signs =
      along(cast(list_constant<float>({-1, 1}), x.dtype()), pair_axis, pairs.rank());
  Value y = reshape(straight + crossed * signs, joined(leading, {rotated}));
  const Expr& width = x.shape()[last];
  if (rotated == width) return y;
  return with_shape(concat({y, slice(x, last, rotated, width - rotated)}, last), x.shape());
}

}  // namespace

Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, const Expr& rotated,
                   bool interleaved) {
  const auto for_all_heads = [](const Value& table) {
    require_rank(table, 3, 3);
    return unsqueeze(table, {1});
  };
  return rotate_last_axis(x, for_all_heads(cosines), for_all_heads(sines), rotated, interleaved);
}

Value rotary_frequencies(double base, const Expr& pairs, DType dtype) {
  const Value shares = cast(iota(pairs), dtype) / cast(from_extent(pairs), dtype);
  return 1 / binary(BinaryOp::pow, scalar(dtype, base), shares);
}

Value rotary(const Value& x, int axis, const Value& positions, const Value& frequencies,
             bool interleaved) {
  const int last = x.rank() - 1;
  return widely(x, [&](const Value& v) {
    const Value angles =
        unsqueeze(cast(positions, v.dtype()), {positions.rank()}) * cast(frequencies, v.dtype());
    const Value turned =
        rotate_last_axis(move_axis(v, axis, last), unary(UnaryOp::cos, angles),
                         unary(UnaryOp::sin, angles), frequencies.shape()[0] * 2, interleaved);
    return move_axis(with_shape(turned, move_axis(v, axis, last).shape()), last, axis);
  });
}

}  // namespace plait::ops
