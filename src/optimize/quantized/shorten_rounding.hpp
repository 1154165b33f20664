#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Shortens the way between the layers of a model with 8-bit activations, and changes no result.
/// With `Q` for `quantize` and `DQ` for `dequantize`, each with one zero point:
///
///     DQ(Q(x)) + y      keeps the rounded x in a float, as nothing else reads its codes
///     DQ(Q(x))          has codes of `preferred`, i8 or u8, as the dot product takes them
///     max_pool(DQ(c))   becomes DQ(max_pool(c))
///     Q(x)              clamps first, so that one addition rounds and adds the zero point
ir::Function shorten_rounding(const ir::Function& f, DType preferred, rewrite::Control& control);

}  // namespace plait::optimize
