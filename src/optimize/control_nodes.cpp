#include "optimize/control_nodes.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/control.hpp"

namespace plait::optimize {

ir::Function rebuild_control(const ir::Function& f, const ControlRebuilder& rebuilder) {
  const auto is_control = [](const ir::NodePtr& node) { return is_control_flow(node->op()); };
  if (std::ranges::none_of(f.nodes(), is_control)) return f;

  ir::Effects effects = {.checks = f.effects().checks};
  std::unordered_map<const ir::Node*, std::vector<ir::Value>> results(f.nodes().size());
  const auto stand_ins = [&](std::vector<ir::Value> values) {
    for (ir::Value& x : values) x = results.at(x.node.get())[x.index];
    return values;
  };
  for (const ir::NodePtr& original : f.nodes()) {
    const ir::NodePtr node = with_operands(original, stand_ins(original->operands()));
    const ir::OriginScope scope(node->origin());
    results[original.get()] =
        is_control(node) ? rebuilder(node, original, effects) : results_of(node);
    if (!is_control(node) && !symbols_bound_by(*node).empty()) effects.binders.push_back(node);
  }
  return {f.parameters(), stand_ins(f.results()), std::move(effects)};
}

const ir::Value& operand_for(const ir::Node& node, std::size_t position) {
  return node.operands()[node.as<ir::If>() != nullptr ? position + 1 : position];
}

std::size_t first_captured_parameter(const ir::Node& node) {
  return node.as<ir::If>() != nullptr ? 0 : ir::first_captured(node.op());
}

}  // namespace plait::optimize
