#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Replaces a branch whose condition is known with the side that is taken. Removes the results,
/// carried values and operands that a branch or a loop does not need.
ir::Function simplify_control(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
