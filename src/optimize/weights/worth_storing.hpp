#pragma once

#include <unordered_set>
#include <vector>

#include "ir/function.hpp"

namespace plait::optimize {

/// Of the nodes that could be computed `ahead`, the last on each way to a result that are worth
/// their memory. Broadcasts and formulas are not: they are cheaper to redo than to load.
std::vector<ir::Value> worth_storing(const ir::Function& f,
                                     const std::unordered_set<const ir::Node*>& ahead);

}  // namespace plait::optimize
