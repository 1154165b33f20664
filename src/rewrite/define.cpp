#include "rewrite/define.hpp"

#include <optional>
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

/// The opaque node that is all the body of `node`, if that holds the derivative rules of one.
const ir::Node* opaque_within(const ir::Node& node) {
  const auto* op = node.as<ir::Composite>();
  if (op == nullptr || op->body->results().empty()) return nullptr;
  const ir::NodePtr& inner = op->body->results().front().node;
  const auto* custom = inner->as<ir::Custom>();
  const bool is_all = custom != nullptr && op->kind == ir::custom_kind(custom->kind) &&
                      inner->operands() == op->body->parameters() &&
                      ir::results_of(inner) == op->body->results();
  return is_all ? inner.get() : nullptr;
}

/// What the definition makes of a custom op that was saved with its rules, unless that needs them.
/// They are those of the C function that the op had then, which may not be the one that it has now.
std::optional<std::vector<ir::Value>> with_own_derivative(const ir::Node& saved,
                                                          const std::vector<ir::Value>& operands,
                                                          const ir::Definitions& definitions) {
  const ir::Node* opaque = opaque_within(saved);
  const ir::Definition* definition =
      opaque == nullptr ? nullptr : definition_for(*opaque, definitions);
  if (definition == nullptr) return std::nullopt;
  const std::vector<ir::Value> built =
      definition->build(operands, opaque->as<ir::Custom>()->attributes);
  const bool is_bare = built.empty() || built.front().as<ir::Custom>() != nullptr;
  return is_bare ? std::nullopt : std::optional(built);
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
  const auto define = [&](const ir::NodePtr& node, const ir::NodePtr& saved, ir::Effects& effects) {
    if (const auto built = with_own_derivative(*saved, node->operands(), definitions)) {
      return conform(*built, node, "its definition");
    }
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
