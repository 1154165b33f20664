#pragma once

#include "ir/function.hpp"
#include "optimize/arithmetic.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// A 1x1 convolution of an image that comes with its channels first is a matrix product as it lies,
/// with the weights on the left:
///
///     conv(to_nhwc(x[C, H, W]), w[1, 1, C, F])   becomes   to_nhwc(w[F, C] @ x[C, H * W])
///
/// So nothing is transposed, and few features or small groups leave no lanes idle. Skips a large
/// result that stays with its channels last, strides and padding, quantized weights, and images
/// with too few pixels to fill the vectors.
ir::Function pixels_as_columns(const ir::Function& f, const Arithmetic& arithmetic,
                               rewrite::Control& control);

}  // namespace plait::optimize
