#include "ops/layers/rotary.hpp"

#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {

Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, const Expr& rotated,
                   bool interleaved) {
  const Expr half = floor_div(rotated, 2);
  const Value first = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value second = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
  const auto for_all_heads = [&](const Value& table) {
    require_rank(table, 3, 3);
    return broadcast_to(unsqueeze(table, {1}), first.shape());
  };
  const Value cosine = for_all_heads(cosines);
  const Value sine = for_all_heads(sines);
  const int pair_axis = interleaved ? 4 : 3;
  const Value pairs = concat({unsqueeze(cosine * first - sine * second, {pair_axis}),
                              unsqueeze(sine * first + cosine * second, {pair_axis})},
                             pair_axis);
  Value y = reshape(pairs, joined(extents_between(x, 0, 3), {rotated}));
  const Expr& width = x.shape()[3];
  if (rotated == width) return y;
  return with_shape(concat({y, slice(x, 3, rotated, width - rotated)}, 3), x.shape());
}

}  // namespace plait::ops
