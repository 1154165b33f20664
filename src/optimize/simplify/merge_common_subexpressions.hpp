#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Merges nodes that apply the same op to the same operands. Parameters and binders stay apart.
ir::Function merge_common_subexpressions(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
