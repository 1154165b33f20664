#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Moves zero padding of a convolution's input into its window.
ir::Function fold_padding(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
