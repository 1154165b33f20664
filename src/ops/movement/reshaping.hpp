#pragma once

// Ops that rearrange, repeat or cut a tensor by its extents alone.

#include <cstdint>

#include "ops/context.hpp"

namespace plait::ops {

/// `target` with its -1, if it has one, replaced by what the other extents leave of `total`.
Shape with_inferred_extent(Shape target, const Expr& total);

/// Repeats all of each axis as often as `repeats` says.
Value tile(Value x, const Shape& repeats);

/// Repeats each position of `axis` where it stands.
Value repeat_each(const Value& x, int axis, const Expr& count);
/// Moves each position of `axis` on by `shift`, round the ends.
Value roll(const Value& x, int axis, const Expr& shift);
/// Joins `parts`, of one shape, along a new `axis`.
Value stack(Values parts, int axis);
/// Each of `values`, with the shape to which they all broadcast.
Values broadcast_together(Values values);
/// Consecutive parts of `axis`, whose `extents` must add up to its own.
Values split(Context& context, const Value& x, int axis, const Shape& extents);

/// The operands of `ir::slice`.
struct SliceRange {
  Expr start;
  Expr count;
  Expr step;
};

/// What Python's `start:stop:step` selects of an axis of `extent`: a negative bound counts from the
/// end, and one beyond an end stops there. `step` is not 0.
SliceRange slice_range(const Expr& extent, const Expr& start, const Expr& stop, std::int64_t step);

/// How a channel's number is made of its position in a block of pixels, and of the channel that it
/// has among pixels. The first named is the slower.
enum class BlockOrder : std::uint8_t { block_then_channel, channel_then_block };

/// [batch, channels * size^2, height, width] to [batch, channels, height * size, width * size].
/// With `channel_then_block`, it is PyTorch's `pixel_shuffle`.
Value depth_to_space(const Value& x, const Expr& size, BlockOrder order);
/// The inverse.
Value space_to_depth(const Value& x, const Expr& size, BlockOrder order);

}  // namespace plait::ops
