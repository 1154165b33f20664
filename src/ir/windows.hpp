#pragma once

// Builders around convolution. Tensors are [batch, spatial..., channels], as for `Conv`.

#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// The transpose of the convolution `op` in its input, whose spatial extents are `extents`. `x` has
/// the shape of that convolution's result, and `weights` are that convolution's own:
/// [kernel..., the result's channels / groups, the channels of `x`]. Without a dilation, an
/// infinite element of `x` reaches only the outputs under the kernel.
Value conv_transpose(const Value& x, const Value& weights, const Conv& op, const Shape& extents);

/// The least extent of an input from which `axis` makes `output` positions. A transposed
/// convolution's "output padding" adds to it.
Expr input_extent(const WindowAxis& axis, const Expr& output);

/// The transpose of `op` in its weights. `cotangent` has the shape of the convolution's result.
Value conv_weight_transpose(const Value& x, const Value& cotangent, const Conv& op);

/// What each window covers, with `fill` for the padding:
/// [batch, output, kernel, output, kernel, ..., channels].
Value patches(const Value& x, const Window& window, const Value& fill);

/// `x` with `extents` positions on its spatial axes, from `starts` on. Those outside `x` are
/// `fill`.
Value spatial_region(const Value& x, const std::vector<Expr>& starts, const Shape& extents,
                     const Value& fill);
Shape spatial_extents(const Shape& shape);

/// What the window of a convolution or a pool is reduced in. A large sum takes f64, at half the
/// speed, since f32 would drift.
DType total_dtype(BinaryOp op, const Window& window, DType result);

/// The orders that permute an image of `rank` axes to [batch, channels, spatial...], and back.
AxisList to_channels_first(int rank);
AxisList to_channels_last(int rank);

}  // namespace plait::ir
