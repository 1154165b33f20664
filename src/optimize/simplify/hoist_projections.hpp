#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Takes a product of a scan's slices with a weight out of the loop, and does it for all steps at
/// once, so that the weight is read once and not at each step:
///
///     for x in xs: h = tanh(matmul(x, w) + h)
///     becomes   for y in matmul(xs, w): h = tanh(y + h)
///
/// Skips a product that has rows enough in one step, and one whose results for all steps would
/// dwarf what the scan reads and stacks.
ir::Function hoist_projections(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
