#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Where much of what a convolution multiplies is padding, as with a dilation that is large beside
/// the image, each tap becomes a matrix product over just the pixels that it reaches:
///
///     conv(x[33], w[3], dilation 24, padding 24)
///         becomes   pad(x[:9] @ w[0], 24, 0) + x @ w[1] + pad(x[24:] @ w[2], 0, 24)
///
/// Skips weights that may not be finite, as those would turn the padding's zeros into NaN.
ir::Function skip_padding(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
