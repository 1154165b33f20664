#include "ir/control/capture.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

namespace plait::ir {
namespace {

bool is_from_outside(const Value& x, const OpenRegion& region) {
  if (x.as<Parameter>() != nullptr) return std::ranges::count(region.parameters, x) == 0;
  return x.node->serial() < region.first_serial;
}

/// Calls `visit` on each use of a value from outside. Gives the region's own nodes, in the order of
/// their making.
std::vector<NodePtr> walk_region(const OpenRegion& region, const auto& visit) {
  std::vector<Value> pending(region.results.rbegin(), region.results.rend());
  for (const NodePtr& binder : region.effects.binders) pending.push_back({binder, 0});
  std::unordered_set<const Node*> seen;
  std::vector<NodePtr> nodes;
  while (!pending.empty()) {
    const Value x = std::move(pending.back());
    pending.pop_back();
    if (is_from_outside(x, region)) {
      visit(x);
    } else if (seen.insert(x.node.get()).second) {
      nodes.push_back(x.node);
      pending.insert(pending.end(), x.node->operands().rbegin(), x.node->operands().rend());
    }
  }
  std::ranges::sort(nodes, {}, &Node::serial);
  return nodes;
}

}  // namespace

void OpenRegion::list_captured(std::vector<Value>& captured) const {
  std::unordered_set<Value> listed(captured.begin(), captured.end());
  walk_region(*this, [&](const Value& x) {
    if (listed.insert(x).second) captured.push_back(x);
  });
}

Region OpenRegion::close(const std::vector<Value>& captured) const {
  std::unordered_map<Value, Value> stand_ins;
  std::vector<Value> all_parameters = parameters;
  for (const Value& x : captured) {
    const OriginScope scope(x.node->origin());
    stand_ins.emplace(x, all_parameters.emplace_back(make(Parameter{x.type()})));
  }
  const auto stand_ins_for = [&](std::vector<Value> values) {
    for (Value& x : values) {
      if (const auto found = stand_ins.find(x); found != stand_ins.end()) x = found->second;
    }
    return values;
  };
  for (const NodePtr& node : walk_region(*this, [](const Value&) {})) {
    const NodePtr copy = with_operands(node, stand_ins_for(node->operands()));
    for (const Value& result : results_of(copy)) stand_ins[{node, result.index}] = result;
  }
  Effects own = effects;
  for (NodePtr& binder : own.binders) binder = stand_ins.at({binder, 0}).node;
  return std::make_shared<const Function>(all_parameters, stand_ins_for(results), std::move(own));
}

}  // namespace plait::ir
