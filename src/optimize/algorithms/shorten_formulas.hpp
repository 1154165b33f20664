#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Gives some functions formulas that take fewer instructions, once no derivative is to be taken:
///
///     pow(x, 0.75)        becomes   sqrt(x) * sqrt(sqrt(x))
///     tanh(softplus(x))   becomes   n / (n + 2), with n = exp(x) * (exp(x) + 2)
///
/// It must see composites, so it runs before they are lowered.
ir::Function shorten_formulas(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
