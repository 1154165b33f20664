#pragma once

#include "ir/function.hpp"
#include "optimize/arithmetic.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Computes a convolution by Winograd's method, with the tiles that cost least:
///
///     conv(x, w)   becomes   winograd_output(matmul(winograd_points(x), transformed(w)))
///
/// with one matrix product for each point of a tile. ir/packed/winograd_tiling.hpp lists the
/// windows. The gradient of 3x3 weights takes the same transforms, behind a branch to the direct
/// method for images that would lose accuracy.
///
/// Takes only f32, with one group and stride 1, and only where the estimated cost is well below the
/// direct method's. The result may err by 2e-5 of its largest element.
ir::Function choose_winograd(const ir::Function& f, const Arithmetic& arithmetic,
                             rewrite::Control& control);

}  // namespace plait::optimize
