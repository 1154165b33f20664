#include "ops/movement/padding.hpp"

#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// Where each position of a padded axis finds its element, among `extent` positions.
Value padding_sources(Repeat repeat, const Value& position, const Value& extent) {
  const auto remainder = [](const Value& a, const Value& b) { return binary(BinaryOp::rem, a, b); };
  if (repeat == Repeat::edge) return max(min(position, extent - 1), 0);
  if (repeat == Repeat::wrap) return remainder(remainder(position, extent) + extent, extent);
  return reflected(position, extent - 1);
}

}  // namespace

Value pad_by_repeating(Value x, const Shape& before, const Shape& after, Repeat repeat) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Expr extent = x.shape()[axis];
    const Expr kept = extent + min(before[axis], 0) + min(after[axis], 0);
    const Value places =
        iota(before[axis] + extent + after[axis]) - from_extent(max(before[axis], 0));
    x = take(slice(x, axis, -min(before[axis], 0), kept),
             padding_sources(repeat, places, from_extent(kept)), axis);
  }
  return x;
}

Value center_crop_or_pad(const Value& x, const Shape& shape) {
  Shape before;
  Shape after;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr growth = shape[axis] - x.shape()[axis];
    before.push_back(floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2));
    after.push_back(growth - before.back());
  }
  return pad(x, before, after, like(x, 0));
}

Value reflected(const Value& x, const Value& limit) {
  const Value phase = binary(BinaryOp::rem, abs(x), limit * 2);
  return min(phase, abs(limit * 2 - phase));
}

}  // namespace plait::ops
