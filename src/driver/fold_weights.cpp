#include "driver/fold_weights.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/build.hpp"
#include "ir/panels.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/rebuild.hpp"
#include "schedule/index_map.hpp"

namespace plait::driver {
namespace {

using Nodes = std::unordered_set<const ir::Node*>;

/// The nodes whose elements take no less to make than to store.
Nodes dense_nodes(const ir::Function& f) {
  Nodes dense;
  for (const ir::NodePtr& node : f.nodes()) {
    const auto is_dense = [&](const ir::Value& x) { return dense.contains(x.node.get()); };
    if (is_view(node->op()) || is_elementwise(node->op())) {
      if (!schedule::stretches(*node) && std::ranges::any_of(node->operands(), is_dense)) {
        dense.insert(node.get());
      }
    } else if (node->as<ir::Iota>() == nullptr) {
      dense.insert(node.get());
    }
  }
  return dense;
}

/// The last constant values that are worth storing, on each way to a result.
std::vector<ir::Value> values_to_fold(const ir::Function& f) {
  const Nodes constant = rewrite::constant_nodes(f);
  const Nodes dense = dense_nodes(f);
  Nodes needed;
  Nodes panels;
  for (const ir::Value& result : f.results()) needed.insert(result.node.get());
  for (const ir::NodePtr& binder : f.effects().binders) needed.insert(binder.get());

  std::vector<ir::Value> folded;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    if (!needed.contains(node.get())) continue;
    const bool unpacks = ir::is_in_panels({node, 0});
    if (unpacks) panels.insert(node->operands().front().node.get());
    const bool is_free =
        unpacks || node->as<ir::Reshape>() != nullptr || node->as<ir::Constant>() != nullptr;
    if (constant.contains(node.get()) && !is_free &&
        (dense.contains(node.get()) || panels.contains(node.get()))) {
      folded.push_back({node, 0});
    } else {
      for (const ir::Value& operand : node->operands()) needed.insert(operand.node.get());
    }
  }
  return folded;
}

}  // namespace

ir::Function fold_weights(const ir::Function& f, const Evaluate& evaluate) {
  const std::vector<ir::Value> values = values_to_fold(f);
  std::unordered_map<const ir::Node*, Array> arrays;
  std::unordered_set<const void*> owned;
  if (!values.empty()) {
    const std::vector<Array> results = evaluate(ir::Function({}, values));
    for (std::size_t i = 0; i < values.size(); ++i) {
      arrays[values[i].node.get()] = results[i];
      owned.insert(results[i].data());
    }
  }
  const ir::Function folded =
      rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& original) {
        const auto found = arrays.find(&original);
        return found == arrays.end() ? results_of(node) : std::vector{ir::constant(found->second)};
      });
  return rewrite::rebuild(folded, [&](const ir::NodePtr& node, const ir::Node&) {
    const auto* op = node->as<ir::Constant>();
    if (op == nullptr || owned.contains(op->value.data())) return results_of(node);
    return std::vector{ir::constant(op->value.copy())};
  });
}

}  // namespace plait::driver
