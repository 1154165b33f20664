#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// The gradient of a convolution's weights is a convolution that sums the batch as its channels,
/// which would transpose both images. This sums the batch first, as the images lie in memory.
ir::Function order_weight_gradients(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
