#pragma once

// Which values affect which, through branches and to a fixed point through loops.

#include <set>
#include <unordered_set>

#include "transform/regions.hpp"

namespace plait::transform {

/// What depends on some sources.
struct Reach {
  std::unordered_set<ir::Value> values;
  /// The nodes that bind or mention an extent that depends on them, and all computed from those.
  std::unordered_set<const ir::Node*> ragged;
  /// Those that `ragged` nodes bind.
  std::set<ir::Symbol> symbols;

  [[nodiscard]] Mask of(const Values& some) const;
};

Reach reach_of(const ir::Function& f, const Values& sources);

/// The results that depend on the marked operands, of which there is one at least. A carried value
/// does if it does at any step.
Mask reached_results(const ir::Node& node, const Mask& operands);

/// The values of `f` whose tangents matter to those of the marked results.
std::unordered_set<ir::Value> wanted_values(const ir::Function& f, const Mask& results);

/// The same for the operands of a node. A carried value matters if it does at any step.
Mask wanted_operands(const ir::Node& node, const Mask& results);

}  // namespace plait::transform
