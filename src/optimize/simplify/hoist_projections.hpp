#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Takes a product of a scan's slices with a weight out of the loop, and does it for all steps at
/// once: one pass over the weight in place of one for each step. Leaves it where a step has rows
/// enough already, or where the results of all steps would dwarf what the scan reads and stacks.
ir::Function hoist_projections(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
