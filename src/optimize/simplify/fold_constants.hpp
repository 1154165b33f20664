#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Evaluates nodes whose operands and results are small constants:
///
///     x * (constant 2 + constant 1)   becomes   x * constant 3
///
/// A broadcast is never written out. What follows from weights is left to the `prepare` stage.
ir::Function fold_constants(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
