#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Replaces a branch whose condition is known with the side that is taken, and removes the results,
/// carried values and operands that a branch or a loop does not need:
///
///     if (true) f(x) else g(x)                       becomes   f(x)
///     for x in xs: a += x; b *= x, with b unused     becomes   for x in xs: a += x
///
/// A side that always fails stays behind its branch, as the region around it may never run.
ir::Function simplify_control(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
