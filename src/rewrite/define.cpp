#include "rewrite/define.hpp"

#include <ranges>

#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::rewrite {
namespace {

const ir::Definition* definition_for(const ir::Node& node, const ir::Definitions& definitions) {
  const auto* op = node.as<ir::Custom>();
  if (op == nullptr || op->native) return nullptr;
  for (const ir::Definition& definition : definitions | std::views::reverse) {
    if (definition.kind == op->kind && definition.domain == op->domain) return &definition;
  }
  return nullptr;
}

}  // namespace

std::vector<ir::NodePtr> binders_in_place_of(const ir::Custom& op,
                                             const std::vector<ir::Value>& results) {
  std::vector<ir::NodePtr> binders;
  std::set<ir::Symbol> unbound(op.symbols.begin(), op.symbols.end());
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (int axis = 0; axis < results[i].rank(); ++axis) {
      const std::optional<ir::Symbol> symbol = op.types[i].shape[axis].symbol();
      if (!symbol || unbound.erase(*symbol) == 0) continue;
      const ir::Value extent = ir::from_extent(results[i].shape()[axis]);
      binders.push_back(ir::make_node(ir::ToExtent{*symbol}, {extent}));
    }
  }
  return binders;
}

ir::Function define_opaque_nodes(const ir::Function& f, const ir::Definitions& definitions) {
  const auto define = [&](const ir::NodePtr& node, const ir::NodePtr&, ir::Effects& effects) {
    const ir::Definition* definition = definition_for(*node, definitions);
    if (definition == nullptr) return ir::results_of(node);
    const ir::Custom& op = *node->as<ir::Custom>();
    const std::vector<ir::Value> built = definition->build(node->operands(), op.attributes);
    std::vector<ir::Value> results = conform(built, node, "its definition");
    effects.binders = ir::joined(std::move(effects.binders), binders_in_place_of(op, built));
    return results;
  };
  return rebuild_deeply(f, define);
}

}  // namespace plait::rewrite
