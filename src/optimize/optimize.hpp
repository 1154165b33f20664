#pragma once

#include "ir/function.hpp"
#include "optimize/arithmetic.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Rewrites `f` into the form that the scheduler takes. What follows from weights is left as it is,
/// for the `prepare` stage to compute.
ir::Function optimize(ir::Function f, const Target& target, rewrite::Control& control);

/// After hoisting: regions let go of what they no longer use, and share what they have in common.
ir::Function tidy_regions(const ir::Function& f, rewrite::Control& control);

/// Puts primitives in the forms that the kernels compute fastest, which other passes do not know.
ir::Function choose_algorithms(ir::Function f, const Arithmetic& arithmetic,
                               rewrite::Control& control);

}  // namespace plait::optimize
