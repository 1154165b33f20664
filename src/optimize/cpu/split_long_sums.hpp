#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Split-K. Threads share out a product's result, so a small one with a long K would keep few of
/// them busy. This cuts K into a batch of products, and adds those up:
///
///     a[16, 65536] @ b[65536, 16]   becomes   sum(a[32, 16, 2048] @ b[32, 2048, 16], axis 0)
///
/// The parts depend on the shapes alone. Skips weights, whose rows must not depend on their number.
ir::Function split_long_sums(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
