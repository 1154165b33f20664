#include "ops/layers/rotary.hpp"

#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {

Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, const Expr& rotated,
                   bool interleaved) {
  const Expr half = floor_div(rotated, 2);
  const int pair_axis = interleaved ? 4 : 3;
  const Shape leading = extents_between(x, 0, 3);
  const Value pairs = reshape(slice(x, 3, 0, half * 2),
                              joined(leading, interleaved ? Shape{half, 2} : Shape{2, half}));
  const auto for_all_heads = [&](const Value& table) {
    require_rank(table, 3, 3);
    return broadcast_to(unsqueeze(table, {1, pair_axis}), pairs.shape());
  };
  const Value straight = for_all_heads(cosines) * pairs;
  const Value crossed = for_all_heads(sines) * flip(pairs, pair_axis);
  const Value signs =
      along(cast(list_constant<float>({-1, 1}), x.dtype()), pair_axis, pairs.rank());
  Value y = reshape(straight + crossed * signs, joined(leading, {rotated}));
  const Expr& width = x.shape()[3];
  if (rotated == width) return y;
  return with_shape(concat({y, slice(x, 3, rotated, width - rotated)}, 3), x.shape());
}

}  // namespace plait::ops
