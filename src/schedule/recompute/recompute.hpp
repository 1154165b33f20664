#pragma once

// Chooses what a backward pass computes again. It works on finished kernels, which it only launches
// once more: so no code is added, no bit changes, and the sizes are those of the real plan.
//
// 1. Cut the forward pass where few bytes cross. What crosses a cut is kept.
// 2. Rank the other residuals by the time that their bytes would cost. Elementwise results and
//    norms come before products, and early layers before late ones.
// 3. Drop as few of them as make the workspace fit. If even all do not, take fewer cuts.

#include <vector>

#include "schedule/host/host.hpp"
#include "schedule/recompute/within.hpp"

namespace plait::schedule {

/// `threads` is the symbol for their number.
Block recomputed(const Block& block, const std::vector<Site>& sites, const Symbol& threads,
                 const Budget& budget);

}  // namespace plait::schedule
