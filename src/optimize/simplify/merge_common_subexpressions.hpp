#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Merges nodes that apply the same op to the same operands, within each region:
///
///     exp(x) / (exp(x) + 1)   becomes   e / (e + 1), with e = exp(x)
///
/// Parameters and binders stay apart.
ir::Function merge_common_subexpressions(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
