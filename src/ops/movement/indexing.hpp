#pragma once

// Gathers and scatters, beyond `ir::take`. Indices are integers. A negative one counts from the
// end, and one out of range is a run-time error.

#include <cstdint>
#include <optional>

#include "ops/context.hpp"

namespace plait::ops {

/// What becomes of an element and the updates that reach it.
enum class Update : std::uint8_t {
  /// The last update wins.
  replace,
  /// For bool, a sum is "or" and a product "and".
  add,
  multiply,
  max,
  min,
  /// The mean of the element and its updates. That of integers is rounded down.
  mean,
};

/// `ir::scatter_add`, for any kind of `ir::Scatter`: `updates` broadcast to the shape that
/// `take(x, indices, axis)` has.
Value put(const Value& x, const Value& indices, const Value& updates, int axis,
          std::optional<BinaryOp> kind);

/// `result[i, j] = x[indices[i, j], j]` for axis 0. On the other axes, the indices may be shorter
/// than `x`.
Value take_along_axis(const Value& x, const Value& indices, int axis);
/// The same, where the other axes of the two broadcast.
Value take_along_axis_broadcasting(const Value& x, const Value& indices, int axis);
/// Updates the elements that `take_along_axis` would read. `updates` have the indices' shape.
Value put_along_axis(const Value& x, const Value& indices, const Value& updates, int axis,
                     Update update = Update::replace);

/// Each index is `depth` coordinates along the last axis of `indices`. It selects a slice of `x`,
/// within the first `batch_rank` axes, which the two share.
Value gather_nd(const Value& x, const Value& indices, int depth, int batch_rank = 0);
/// The same, with a tensor for each coordinate. They broadcast together.
Value take_points(const Value& x, Values coordinates);
/// Updates the slices that `gather_nd` would read.
Value scatter_nd(Context& context, const Value& x, const Value& indices, int depth,
                 const Value& updates, Update update = Update::replace);

/// Reverses the first `lengths[i]` steps of sequence `i`.
Value reverse_sequences(const Value& x, const Value& lengths, int batch_axis, int time_axis);

/// `count` positions of `axis` from `starts` on. Those have the first few axes of `x`, as for
/// `ir::UpdateSlice`, and may not be negative.
Value read_slice(const Value& x, int axis, const Value& starts, const Expr& count);
/// Repeats each position of `axis` as often as the list `counts` says.
Value repeat_by(Context& context, const Value& x, int axis, const Value& counts);

}  // namespace plait::ops
