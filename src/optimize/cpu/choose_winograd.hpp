#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Computes a 3x3 convolution by Winograd's F(2x2) or F(4x4), whichever costs least:
///
///     conv(x, w)   becomes   from_points(matmul(to_points(x), transformed(w)))
///
/// with one matrix product for each point of a tile. The gradient of 3x3 weights takes the same
/// transforms, behind a branch to the direct method for images that would lose accuracy.
///
/// Takes only f32, with one group, stride 1 and no dilation, and only where the estimated cost is
/// well below the direct method's. The result may err by 2e-5 of its largest element.
ir::Function choose_winograd(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
