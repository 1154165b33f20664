#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Evaluates nodes whose operands and results are small constants. A broadcast is never written
/// out, and large constants are left for compiled code to fold.
ir::Function fold_constants(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
