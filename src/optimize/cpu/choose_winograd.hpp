#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Computes a 3x3 convolution in f32 by Winograd's method, with the tile that costs least, where
/// that is cheaper than the direct one. The result may err by 2e-5 of its largest element.
ir::Function choose_winograd(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
