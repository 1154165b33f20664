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

/// The elements at `count` positions of `axis` from `first` on, which may lie outside of `x`.
Value repeated(const Value& x, int axis, const Expr& first, const Expr& count, Repeat repeat) {
  const Value places = iota(count) + from_extent(first);
  return take(x, padding_sources(repeat, places, from_extent(x.shape()[axis])), axis);
}

}  // namespace

Value pad_by_repeating(Value x, const Shape& before, const Shape& after, Repeat repeat) {
  AxisList padded;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr kept = x.shape()[axis] + min(before[axis], 0) + min(after[axis], 0);
    x = slice(x, axis, -min(before[axis], 0), kept);
    if (max(before[axis], 0) != 0 || max(after[axis], 0) != 0) padded.push_back(axis);
  }
  if (padded.empty()) return x;

  // On the last of the axes only the borders are gathered, so that the rest is a plain copy.
  const int last = padded.back();
  padded.pop_back();
  const Expr leading = max(before[last], 0);
  Values parts = {repeated(x, last, -leading, leading, repeat), x,
                  repeated(x, last, x.shape()[last], max(after[last], 0), repeat)};
  for (Value& part : parts) {
    for (const int axis : padded) {
      const Expr first = -max(before[axis], 0);
      part = repeated(part, axis, first, x.shape()[axis] + max(after[axis], 0) - first, repeat);
    }
  }
  return concat(parts, last);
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
