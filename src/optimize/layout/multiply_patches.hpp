#pragma once

#include "ir/function.hpp"
#include "optimize/arithmetic.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Under `fast`, turns the patch embedding of a vision transformer into a matrix product:
///
///     conv(x[224, 224, 3], w[16, 16, 3, N], stride 16)
///         becomes   patches[14, 14, 768] @ w[768, N]
///
/// A convolution's blocks of integers lie along its channels, and three are too few. Skips windows
/// that overlap, leave gaps or are padded, and patches whose lines do not nearly fill vectors.
ir::Function multiply_patches(const ir::Function& f, const Arithmetic& arithmetic,
                              rewrite::Control& control);

}  // namespace plait::optimize
