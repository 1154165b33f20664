#pragma once

#include <vector>

#include "ir/custom.hpp"
#include "ir/function.hpp"

namespace plait::rewrite {

/// Nodes that bind the symbols of `op` to the extents that `results`, which are to replace its own
/// and have their ranks, have in those places.
std::vector<ir::NodePtr> binders_in_place_of(const ir::Custom& op,
                                             const std::vector<ir::Value>& results);

/// Replaces each opaque node that has a definition, in all regions; of several, the last holds.
/// Throws `Error` if one gives other types than the node has.
ir::Function define_opaque_nodes(const ir::Function& f, const ir::Definitions& definitions);

}  // namespace plait::rewrite
