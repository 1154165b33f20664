#include "transform/regions.hpp"

#include <ranges>
#include <unordered_set>

#include "ir/build.hpp"

namespace plait::transform {

using namespace ir;

bool add_marks(Mask& mask, const Mask& more, std::size_t count) {
  const Mask before = mask;
  for (std::size_t i = 0; i < count; ++i) mask[i] = mask[i] || more[i];
  return mask != before;
}

Values interleaved(const Mask& mask, const Values& yes, const Values& no) {
  auto next_yes = yes.begin();
  auto next_no = no.begin();
  Values all;
  all.reserve(mask.size());
  for (const bool mark : mask) all.push_back(mark ? *next_yes++ : *next_no++);
  return all;
}

bool mentions_any(const Type& type, const std::set<Symbol>& symbols) {
  return std::ranges::any_of(symbols, [&](const Symbol& symbol) {
    return std::ranges::any_of(type.shape, [&](const Expr& x) { return mentions(x, symbol); });
  });
}

bool mentions_any(const Node& node, const std::set<Symbol>& symbols) {
  return !symbols.empty() && std::ranges::any_of(symbols_of(node), [&](const Symbol& x) {
    return symbols.contains(x);
  });
}

bool has_control_flow(const Function& f) {
  return std::ranges::any_of(f.nodes(), [](const NodePtr& node) {
    const auto* op = node->as<Composite>();
    return op != nullptr ? has_control_flow(*op->body) : is_control_flow(node->op());
  });
}

const Function* loop_body(const Op& op) {
  if (const auto* loop = std::get_if<Scan>(&op)) return loop->body.get();
  const auto* loop = std::get_if<While>(&op);
  return loop == nullptr ? nullptr : loop->body.get();
}

Values parameters_for(const Values& values) {
  Values parameters;
  parameters.reserve(values.size());
  for (const Value& value : values) parameters.push_back(parameter("", value.type()));
  return parameters;
}

void StandIns::set(const Values& originals, const Values& stand_ins) {
  for (std::size_t i = 0; i < originals.size(); ++i) {
    if (originals[i] != stand_ins[i]) stand_ins_[originals[i]] = stand_ins[i];
  }
}

Values StandIns::of(Values originals) const {
  for (Value& value : originals) {
    if (const auto found = stand_ins_.find(value); found != stand_ins_.end()) value = found->second;
  }
  return originals;
}

NodePtr StandIns::updated(const NodePtr& node) const {
  return with_operands(node, of(node->operands()));
}

Effects StandIns::updated(Effects effects) const {
  for (NodePtr& binder : effects.binders) {
    for (const Value& stand_in : of(results_of(binder))) {
      if (!symbols_bound_by(*stand_in.node).empty()) binder = stand_in.node;
    }
  }
  return effects;
}

Part extract(const Function& f, const Values& results,
             const std::function<bool(const Value&)>& is_given) {
  const std::unordered_set<NodePtr> binders(f.effects().binders.begin(), f.effects().binders.end());
  std::unordered_set<Value> needed(results.begin(), results.end());
  std::set<Symbol> symbols;
  std::vector<NodePtr> nodes;
  Values operands;
  Effects effects;
  for (const NodePtr& node : f.nodes() | std::views::reverse) {
    Values used = results_of(node);
    std::erase_if(used, [&](const Value& x) { return !needed.contains(x); });
    const bool binds = binders.contains(node);
    const auto is_mentioned = [&](const Symbol& symbol) { return symbols.contains(symbol); };
    if (node->as<Parameter>() != nullptr ||
        (std::ranges::all_of(used, is_given) &&
         !(binds && std::ranges::any_of(symbols_bound_by(*node), is_mentioned)))) {
      operands.insert(operands.end(), used.rbegin(), used.rend());
      continue;
    }
    nodes.push_back(node);
    needed.insert(node->operands().begin(), node->operands().end());
    if (!binders.empty()) symbols.merge(symbols_of(*node));
    if (binds) effects.binders.push_back(node);
  }
  std::ranges::reverse(operands);

  StandIns copies;
  copies.set(operands, parameters_for(operands));
  for (const NodePtr& node : nodes | std::views::reverse) {
    copies.set(results_of(node), results_of(copies.updated(node)));
  }
  return {{copies.of(operands), copies.of(results), copies.updated(effects)}, operands};
}

}  // namespace plait::transform
