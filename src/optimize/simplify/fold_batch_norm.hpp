#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Folds a per-channel scale and shift into the convolution or contraction that feeds them:
///
///     (conv(x, w) - m) * s + b   becomes   conv(x, w * s) + (b - m * s)
///
/// `w`, `m`, `s` and `b` follow from weights alone, and `s` must be known to be finite. Stops at a
/// value that is also used elsewhere.
ir::Function fold_batch_norm(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
