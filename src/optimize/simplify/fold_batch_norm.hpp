#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Folds constant per-channel scales and shifts into the weights of the convolution or contraction
/// that feeds them, and one addition. Stops at a value that is also used elsewhere.
ir::Function fold_batch_norm(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
