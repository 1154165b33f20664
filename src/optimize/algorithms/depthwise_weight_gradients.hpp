#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// The gradient of a depthwise convolution's weights comes as a grouped convolution with the batch
/// for channels and one feature to a group, which would use one lane. With the batch as an axis of
/// the window it is depthwise itself, and reads both operands as they lie:
///
///     conv(x as [1, H, W, C * N], g as [h, w, N, C])
///         becomes   conv(x[1, N, H, W, C], g[N, h, w, 1, C])
ir::Function depthwise_weight_gradients(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
