#include "ops/movement/reshaping.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {

Shape with_inferred_extent(Shape target, const Expr& total) {
  const auto inferred = std::ranges::find(target, -1);
  if (inferred == target.end()) return target;
  *inferred = 1;
  const Expr others = product(target);
  if (others == 0) fail("the shape's -1 cannot be inferred beside an extent of 0");
  *inferred = floor_div(total, others);
  return target;
}

Value tile(Value x, const Shape& repeats) {
  require_length(repeats.size(), x.rank(), "repeats");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape copies = x.shape();
    copies.insert(copies.begin() + axis, repeats[axis]);
    Shape merged = x.shape();
    merged[axis] = merged[axis] * repeats[axis];
    x = reshape(broadcast_to(unsqueeze(x, {axis}), copies), merged);
  }
  return x;
}

Value repeat_each(const Value& x, int axis, const Expr& count) {
  const Value spaced = unsqueeze(x, {axis + 1});
  Shape copies = spaced.shape();
  copies[axis + 1] = count;
  Shape merged = x.shape();
  merged[axis] = merged[axis] * count;
  return reshape(broadcast_to(spaced, copies), merged);
}

Value roll(const Value& x, int axis, const Expr& shift) {
  const Expr& extent = x.shape()[axis];
  const Expr wrapped = mod(shift, max(extent, 1));
  if (wrapped == 0) return x;
  const Expr rest = extent - wrapped;
  return concat({slice(x, axis, rest, wrapped), slice(x, axis, 0, rest)}, axis);
}

Value stack(Values parts, int axis) {
  for (Value& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

Values broadcast_together(Values values) {
  Shape shape;
  for (const Value& x : values) shape = broadcast_shape(shape, x.shape());
  for (Value& x : values) x = broadcast_to(x, shape);
  return values;
}

Values split(Context& context, const Value& x, int axis, const Shape& extents) {
  Values parts;
  Expr start = 0;
  for (const Expr& extent : extents) {
    parts.push_back(slice(x, axis, start, extent));
    start = start + extent;
  }
  context.require(Relation::equal, start, x.shape()[axis], "the parts' extents and the input's");
  return parts;
}

SliceRange slice_range(const Expr& extent, const Expr& start, const Expr& stop, std::int64_t step) {
  // No extent is near this, so the clamp changes no result; it keeps the sums below from overflow.
  static constexpr std::int64_t far = std::int64_t{1} << 60;
  const std::int64_t stride = std::clamp(step, -far, far);
  const Expr lowest = step > 0 ? 0 : -1;
  const auto position = [&](const Expr& stated) {
    const Expr bound = stated.constant() ? std::clamp(stated.offset(), -far, far) : stated;
    const Expr is_negative = min(max(-bound, 0), 1);
    return min(max(bound + is_negative * extent, lowest), extent + lowest);
  };
  const Expr first = position(start);
  const Expr distance = step > 0 ? position(stop) - first : first - position(stop);
  return {first, ceil_div(max(distance, 0), std::abs(stride)), stride};
}

Value depth_to_space(const Value& x, const Expr& size, BlockOrder order) {
  require_rank(x, 4, 4);
  const bool block_leads = order == BlockOrder::block_then_channel;
  const Shape& from = x.shape();
  const Expr channels = floor_div(from[1], size * size);
  const Shape depth = block_leads ? Shape{size, size, channels} : Shape{channels, size, size};
  const Value blocks = reshape(x, {from[0], depth[0], depth[1], depth[2], from[2], from[3]});
  const Value moved =
      permute(blocks, block_leads ? AxisList{0, 3, 4, 1, 5, 2} : AxisList{0, 1, 4, 2, 5, 3});
  return reshape(moved, {from[0], channels, from[2] * size, from[3] * size});
}

Value space_to_depth(const Value& x, const Expr& size, BlockOrder order) {
  require_rank(x, 4, 4);
  const bool block_leads = order == BlockOrder::block_then_channel;
  const Shape& from = x.shape();
  const Expr height = floor_div(from[2], size);
  const Expr width = floor_div(from[3], size);
  const Value blocks = reshape(x, {from[0], from[1], height, size, width, size});
  const Value moved =
      permute(blocks, block_leads ? AxisList{0, 3, 5, 1, 2, 4} : AxisList{0, 1, 3, 5, 2, 4});
  return reshape(moved, {from[0], from[1] * size * size, height, width});
}

}  // namespace plait::ops
