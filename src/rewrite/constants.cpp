#include "rewrite/constants.hpp"

#include <algorithm>

namespace plait::rewrite {

bool is_static(const ir::Node& node) {
  return node.as<ir::Parameter>() == nullptr && node.as<ir::Custom>() == nullptr &&
         !is_control_flow(node.op()) && ir::symbols_of(node).empty();
}

std::unordered_set<const ir::Node*> constant_nodes(const ir::Function& f) {
  std::unordered_set<const ir::Node*> constants;
  const auto is_constant = [&](const ir::Value& x) { return constants.contains(x.node.get()); };
  for (const ir::NodePtr& node : f.nodes()) {
    if (std::ranges::all_of(node->operands(), is_constant) && is_static(*node)) {
      constants.insert(node.get());
    }
  }
  return constants;
}

}  // namespace plait::rewrite
