#pragma once

// The choice of what the primal half of a region saves for its linear half.

#include <set>
#include <unordered_set>

#include "transform/regions.hpp"

namespace plait::transform {

/// What the parameters of a region are to its linear half.
struct Roles {
  Values linear;
  /// The primal ones that it can be given as they are. The others have to be saved.
  Values at_hand;
  /// Those of `at_hand` that are the same at each step of the innermost loop around them.
  Values invariant;
  /// The extents that change, in the loops around the region and in the region itself.
  std::set<ir::Symbol> varying;
  /// Those of `varying` that have no meaning outside the region.
  std::set<ir::Symbol> own;
};

/// The values that come from invariant parameters and constants alone.
std::unordered_set<ir::Value> invariant_values(const ir::Function& region, const Roles& roles);

/// The nodes that compute `results` from the linear parameters. Each node of `region` must be
/// wholly primal or wholly linear. Its operands are parameters and the values to save: it computes
/// again what is invariant, what is cheap given the rest, and what has an extent of the region's
/// own.
/// The primal values `kept` cost nothing to save.
Part linear_half(const ir::Function& region, const Values& results, const Values& kept,
                 const Roles& roles);

}  // namespace plait::transform
