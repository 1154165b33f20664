#include "ops/movement/padding.hpp"

#include <algorithm>

#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// A border of up to so many lines is as many slices, which take no kernel of their own.
constexpr std::int64_t most_sliced_borders = 4;

/// Where each position of a padded axis finds its element, among `extent` positions.
Value padding_sources(Repeat repeat, const Value& position, const Value& extent) {
  const auto remainder = [](const Value& a, const Value& b) { return binary(BinaryOp::rem, a, b); };
  if (repeat == Repeat::edge) return max(min(position, extent - 1), 0);
  if (repeat == Repeat::wrap) return remainder(remainder(position, extent) + extent, extent);
  return reflected(position, extent - 1);
}

/// The `count` elements of `axis` that come just before those of `x`, or just after, in parts.
Values border_of(const Value& x, int axis, const Expr& count, bool is_after, Repeat repeat) {
  const Expr& extent = x.shape()[axis];
  if (prove_less(count, extent) && repeat == Repeat::wrap) {
    return {slice(x, axis, is_after ? 0 : extent - count, count)};
  }
  if (prove_less(count, extent) && repeat == Repeat::reflect) {
    return {slice(x, axis, is_after ? extent - 2 : count, count, -1)};
  }
  // The slice needs an element, which a border of none does not.
  if (repeat == Repeat::edge && (prove_less(0, count) || prove_less(0, extent))) {
    Shape shape = x.shape();
    shape[axis] = count;
    return {broadcast_to(slice(x, axis, is_after ? extent - 1 : 0, 1), shape)};
  }
  if (count.constant() && count.offset() <= most_sliced_borders) {
    Values lines;
    const Expr period = repeat == Repeat::wrap ? extent : max(2 * (extent - 1), 1);
    for (std::int64_t i = 0; i < count.offset(); ++i) {
      const Expr phase = mod((is_after ? extent : -count) + i, period);
      lines.push_back(
          slice(x, axis, repeat == Repeat::wrap ? phase : min(phase, period - phase), 1));
    }
    return lines;
  }
  const Value places = iota(count) + from_extent(is_after ? extent : -count);
  return {take(x, padding_sources(repeat, places, from_extent(extent)), axis)};
}

/// Pads the axes from `first` to `end` with one gather.
Value padded_by_gather(const Value& x, int first, int end, const Shape& before, const Shape& after,
                       Repeat repeat) {
  if (first == end) return x;
  Value sources = scalar(DType::i64, 0);
  for (int axis = first; axis < end; ++axis) {
    const Value extent = from_extent(x.shape()[axis]);
    const Value places =
        iota(before[axis] + x.shape()[axis] + after[axis]) - from_extent(before[axis]);
    sources = unsqueeze(sources * extent, {axis - first}) + padding_sources(repeat, places, extent);
  }
  const Shape merged =
      joined(joined(extents_between(x, 0, first), {product(extents_between(x, first, end))}),
             extents_between(x, end, x.rank()));
  return take(reshape(x, merged), sources, first);
}

/// One gather for each axis. Its extent stays `before + extent + after`, whatever their signs.
Value padded_axis_by_axis(Value x, const Shape& before, const Shape& after, Repeat repeat) {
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

}  // namespace

Value pad_by_repeating(Value x, Shape before, Shape after, Repeat repeat) {
  // Cropping and padding in turn would give an extent five terms, and an element count thousands.
  const auto may_crop = [](const Expr& count) {
    return !count.constant() && !prove_less_equal(0, count);
  };
  if (std::ranges::any_of(joined(before, after), may_crop)) {
    return padded_axis_by_axis(x, before, after, repeat);
  }
  AxisList padded;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr kept = x.shape()[axis] + min(before[axis], 0) + min(after[axis], 0);
    x = slice(x, axis, -min(before[axis], 0), kept);
    before[axis] = max(before[axis], 0);
    after[axis] = max(after[axis], 0);
    if (before[axis] != 0 || after[axis] != 0) padded.push_back(axis);
  }
  if (padded.empty()) return x;

  // Along the last of the axes only the borders are gathered, so that the rest is a plain copy.
  const int last = padded.back();
  const auto border = [&](const Expr& count, bool is_after) {
    return count == 0 ? Values() : border_of(x, last, count, is_after, repeat);
  };
  Values parts = joined(joined(border(before[last], false), {x}), border(after[last], true));
  for (Value& part : parts)
    part = padded_by_gather(part, padded.front(), last, before, after, repeat);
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
