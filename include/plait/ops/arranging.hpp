#pragma once

// Ops that reorder, repeat or pick elements, beyond those of ops.hpp.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>

#include <vector>

namespace plait {

/// Adds an axis of extent 1: at that position of the result, or with that name, in front.
PLAIT_API Tensor expand_dims(const Tensor& x, AxisRef axis, Where where = Where::current());
/// Drops `axes`, which have extent 1.
PLAIT_API Tensor squeeze(const Tensor& x, const Axes& axes, Where where = Where::current());
/// Puts each of `axes` at its one of `positions`. The others keep their order.
PLAIT_API Tensor moveaxis(const Tensor& x, const Axes& axes, const std::vector<int>& positions,
                          Where where = Where::current());
/// Swaps the last two axes of a positional tensor.
PLAIT_API Tensor matrix_transpose(const Tensor& x, Where where = Where::current());
/// Each of `tensors`, with the shape that an elementwise op on them all would give.
PLAIT_API std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors,
                                               Where where = Where::current());

/// Joins `parts`, of one shape, along an axis that `expand_dims` adds. NumPy calls it `stack`,
/// which would clash with `std::stack`.
PLAIT_API Tensor stack_along(const std::vector<Tensor>& parts, AxisRef axis,
                             Where where = Where::current());
/// A tensor for each position of `axis`, which disappears. Its extent may not be dynamic.
PLAIT_API std::vector<Tensor> unstack(const Tensor& x, AxisRef axis,
                                      Where where = Where::current());

/// Reverses each of `axes`.
PLAIT_API Tensor flip(const Tensor& x, const Axes& axes, Where where = Where::current());
/// Moves each element `shift` positions on. What passes one end comes in at the other.
PLAIT_API Tensor roll(const Tensor& x, const Size& shift, AxisRef axis,
                      Where where = Where::current());
/// `1 2 3` becomes `1 2 3 1 2 3`, for a count of 2.
PLAIT_API Tensor tile(const Tensor& x, const Size& count, AxisRef axis,
                      Where where = Where::current());
/// `1 2 3` becomes `1 1 2 2 3 3`, for a count of 2.
PLAIT_API Tensor repeat(const Tensor& x, const Size& count, AxisRef axis,
                        Where where = Where::current());
/// The same with a list of integers: one for each position, or one for all. The new extent depends
/// on data, so outside `jit` this is computed at once.
PLAIT_API Tensor repeat(const Tensor& x, const Tensor& counts, AxisRef axis,
                        Where where = Where::current());

/// `count` positions of `axis` from `start` on: what `update_slice` would write. The start is data,
/// so a loop over starts compiles once. It is one integer, or has some of the axes before `axis`.
PLAIT_API Tensor read_slice(const Tensor& x, const Operand& start, const Size& count, AxisRef axis);
/// `result[i, j] = x[indices[i, j], j]` for axis 0. The two have the same axes. By position, those
/// other than `axis` broadcast.
PLAIT_API Tensor take_along_axis(const Tensor& x, const Tensor& indices, AxisRef axis,
                                 Where where = Where::current());
/// Reads at a point of several axes: each of `indices` has the positions on its one of `axes`. They
/// broadcast together, and the result has their axes, then the rest of those of `x`.
PLAIT_API Tensor gather_nd(const Tensor& x, const std::vector<Tensor>& indices, const Axes& axes,
                           Where where = Where::current());

}  // namespace plait
