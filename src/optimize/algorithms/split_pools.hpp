#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Splits an axis of very many taps, where that saves more than the second pass costs. A pool on
/// planes whose windows are long and do not overlap becomes a reduction:
///
///     pool(x, 100)              becomes   pool(pool(x, 10), 10 with dilation 10)
///     pool(x, 8 with stride 8)  becomes   reduce(x as [n, 8])
ir::Function split_long_pools(const ir::Function& f, rewrite::Control& control);

/// Takes the axes of a large pool in turn. The kernel for planes does that by itself.
///
///     pool(x, 9 x 9)   becomes   pool(pool(x, 9 x 1), 1 x 9)
ir::Function separate_pools(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
