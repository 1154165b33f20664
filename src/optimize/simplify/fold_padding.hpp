#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Moves zero padding of a convolution's input into its window:
///
///     conv(pad(x, 1), w, padding 2)   becomes   conv(x, w, padding 3)
///
/// Skips a pad that may crop, or that pads the batch or the channels.
ir::Function fold_padding(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
