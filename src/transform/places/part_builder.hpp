#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

/// Some nodes of a function, in their order.
struct PartDraft {
  std::vector<ir::NodePtr> nodes;
  /// All that they use of what a call decides.
  std::vector<ir::Value> inputs;
  std::vector<ir::Value> outputs;
  /// Those that they bind, and those that other nodes bind for them: each with the input that has
  /// its value.
  std::set<ir::Symbol> symbols;
  std::map<ir::Symbol, ir::Value> received_symbols;
  std::vector<ir::Check> checks;
};

/// The nodes as a function from their inputs to their outputs.
ir::Function build_part(const PartDraft& draft);

}  // namespace plait::transform
