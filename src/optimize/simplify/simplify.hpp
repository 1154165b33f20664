#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Applies the algebra that holds exactly, for NaN, infinity and -0 too. Merges neighbouring views,
/// drops those that move nothing, and computes on broadcast operands before they are expanded.
ir::Function simplify(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
