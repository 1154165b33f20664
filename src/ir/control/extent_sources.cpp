#include "ir/control/extent_sources.hpp"

#include <ranges>

namespace plait::ir {

std::unordered_set<const Node*> extent_sources(const Function& f) {
  std::unordered_set<const Node*> sources;
  if (f.effects().binders.empty()) return sources;
  std::set<Symbol> of_results;
  for (const Value& result : f.results()) {
    for (const Expr& extent : result.shape()) collect_symbols(extent, of_results);
  }
  for (const NodePtr& node : f.nodes() | std::views::reverse) {
    const auto* binder = node->as<ToExtent>();
    const bool passes_numbers_on = sources.contains(node.get()) && node->as<Sort>() == nullptr;
    if (!passes_numbers_on && (binder == nullptr || !of_results.contains(binder->symbol))) continue;
    for (const Value& operand : node->operands()) {
      if (operand.dtype() != DType::boolean) sources.insert(operand.node.get());
    }
  }
  return sources;
}

}  // namespace plait::ir
