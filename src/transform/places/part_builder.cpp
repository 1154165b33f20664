#include "transform/places/part_builder.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/build.hpp"

namespace plait::transform {
namespace {

/// A symbol that is received has no value on entry, so an extent with it is a symbol of its own.
ir::Value parameter_for(const ir::Value& input, const std::set<ir::Symbol>& bound_later) {
  if (input.as<ir::Parameter>() != nullptr) return input;
  ir::Type type = input.type();
  for (ir::Expr& extent : type.shape) {
    const auto is_in_it = [&](const ir::Symbol& symbol) { return mentions(extent, symbol); };
    if (std::ranges::any_of(bound_later, is_in_it)) extent = ir::Symbol::extent("received");
  }
  return ir::parameter(input.node->origin().label, type);
}

}  // namespace

ir::Function build_part(const PartDraft& draft) {
  std::vector<ir::Value> parameters;
  parameters.reserve(draft.inputs.size());
  std::unordered_map<ir::Value, ir::Value> copies;
  for (const ir::Value& input : draft.inputs) {
    copies[input] =
        reshape(parameters.emplace_back(parameter_for(input, draft.symbols)), input.shape());
  }
  const auto copies_of = [&](std::vector<ir::Value> values) {
    for (ir::Value& x : values) {
      if (const auto found = copies.find(x); found != copies.end()) x = found->second;
    }
    return values;
  };
  ir::Effects effects = {.checks = draft.checks};
  for (const auto& [symbol, input] : draft.received_symbols) {
    effects.binders.push_back(ir::make_node(ir::ToExtent{symbol}, {copies.at(input)}));
  }
  for (const ir::NodePtr& original : draft.nodes) {
    const ir::NodePtr node = with_operands(original, copies_of(original->operands()));
    for (const ir::Value& result : results_of(node)) copies[{original, result.index}] = result;
    if (!symbols_bound_by(*node).empty()) effects.binders.push_back(node);
  }
  return {std::move(parameters), copies_of(draft.outputs), std::move(effects)};
}

}  // namespace plait::transform
