#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// The gradient of a convolution's weights is a convolution of the images with the cotangent, in
/// which the batch plays the channels. That would transpose both. This makes the batch the first
/// axis of the window, so both are read as they lie in memory. With a batch N and channels C:
///
///     conv(x as [C, H, W, N], dy as [H', W', N, F])
///     becomes   conv(x as [C, N, H, W, 1], dy as [N, H', W', 1, F])
///
/// For 1x1 weights of stride 1, that is a plain contraction over the pixels.
///
/// Skips a convolution with groups.
ir::Function order_weight_gradients(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
