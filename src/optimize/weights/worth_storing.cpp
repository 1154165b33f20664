#include "optimize/weights/worth_storing.hpp"

#include <algorithm>
#include <ranges>

#include "ir/packed/panels.hpp"

namespace plait::optimize {
namespace {

using NodeSet = std::unordered_set<const ir::Node*>;

bool repeats_elements(const ir::Node& node) {
  return node.as<ir::Expand>() != nullptr &&
         node.types().front().elements() != node.operands().front().type().elements();
}

/// Whether `node` slices a view down to no more elements than there are beneath that view.
bool undoes_repetition(const ir::Node& node, const NodeSet& dense) {
  if (node.as<ir::Slice>() == nullptr) return false;
  const ir::Value* source = &node.operands().front();
  while (is_view(source->node->op()) || source->as<ir::Cast>() != nullptr) {
    source = &source->operand(0);
  }
  return dense.contains(source->node.get()) &&
         prove_less_equal(node.types().front().elements(), source->type().elements());
}

/// The nodes whose elements take no less to make than to store.
NodeSet dense_nodes(const ir::Function& f) {
  NodeSet dense;
  for (const ir::NodePtr& node : f.nodes()) {
    const auto is_dense = [&](const ir::Value& x) { return dense.contains(x.node.get()); };
    if (is_view(node->op()) || is_elementwise(node->op())) {
      if ((!repeats_elements(*node) && std::ranges::any_of(node->operands(), is_dense)) ||
          undoes_repetition(*node, dense)) {
        dense.insert(node.get());
      }
    } else if (node->as<ir::Iota>() == nullptr) {
      dense.insert(node.get());
    }
  }
  return dense;
}

}  // namespace

std::vector<ir::Value> worth_storing(const ir::Function& f, const NodeSet& ahead) {
  const NodeSet dense = dense_nodes(f);
  NodeSet needed;
  NodeSet panels;
  for (const ir::Value& result : f.results()) needed.insert(result.node.get());
  for (const ir::NodePtr& binder : f.effects().binders) needed.insert(binder.get());

  std::vector<ir::Value> stored;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    if (!needed.contains(node.get())) continue;
    const bool unpacks = ir::is_packed({node, 0});
    for (const ir::Value& operand : node->operands()) {
      if (unpacks) panels.insert(operand.node.get());
    }
    const bool is_free = unpacks || node->as<ir::Reshape>() != nullptr;
    if (ahead.contains(node.get()) && !is_free &&
        (dense.contains(node.get()) || panels.contains(node.get()))) {
      stored.push_back({node, 0});
    } else {
      for (const ir::Value& operand : node->operands()) needed.insert(operand.node.get());
    }
  }
  return stored;
}

}  // namespace plait::optimize
