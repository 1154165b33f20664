#include "transform/autodiff/residuals.hpp"

#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// Whether computing it costs less than a trip to memory and back.
bool is_cheap_to_repeat(const Node& node) {
  if (const auto* op = node.as<Unary>())
    return op->kind == UnaryOp::neg || op->kind == UnaryOp::abs;
  if (const auto* op = node.as<Binary>()) {
    return op->kind != BinaryOp::div && op->kind != BinaryOp::rem && op->kind != BinaryOp::pow;
  }
  return is_elementwise(node.op()) || is_view(node.op());
}

bool touches_any(const Node& node, const std::set<Symbol>& symbols) {
  const auto has_one = [&](const Value& x) { return mentions_any(x.type(), symbols); };
  return mentions_any(node, symbols) || std::ranges::any_of(node.operands(), has_one);
}

}  // namespace

std::unordered_set<Value> invariant_values(const Function& region, const Roles& roles) {
  std::unordered_set<Value> invariant(roles.invariant.begin(), roles.invariant.end());
  const auto is_invariant = [&](const Value& x) { return invariant.contains(x); };
  for (const NodePtr& node : region.nodes()) {
    if (node->as<Parameter>() == nullptr && std::ranges::all_of(node->operands(), is_invariant) &&
        !touches_any(*node, roles.varying)) {
      for (const Value& result : results_of(node)) invariant.insert(result);
    }
  }
  return invariant;
}

Part linear_half(const Function& region, const Values& results, const Values& kept,
                 const Roles& roles) {
  const std::unordered_set<const Node*> linear = linear_nodes(region, roles.linear);
  std::unordered_set<Value> available = invariant_values(region, roles);
  const auto is_available = [&](const Value& x) { return available.contains(x); };
  const auto is_worth_saving = [&](const Value& x) {
    const bool shows_all =
        is_view(x.node->op()) && x.as<Slice>() == nullptr && !touches_any(*x.node, roles.varying);
    return !linear.contains(x.node.get()) && !is_available(x) && !shows_all &&
           !mentions_any(x.type(), roles.own);
  };
  const Values read = joined(extract(region, results, is_worth_saving).operands, kept);
  const std::unordered_set<Value> candidates(read.begin(), read.end());

  // So the slope 1 - y * y is not saved beside y.
  available.insert(roles.at_hand.begin(), roles.at_hand.end());
  std::unordered_set<Value> saved;
  for (const NodePtr& node : region.nodes()) {
    if (linear.contains(node.get())) continue;
    const bool follows = is_cheap_to_repeat(*node) && !touches_any(*node, roles.varying) &&
                         std::ranges::all_of(node->operands(), is_available);
    for (const Value& result : results_of(node)) {
      if (!follows && candidates.contains(result)) saved.insert(result);
      if (follows || candidates.contains(result)) available.insert(result);
    }
  }
  return extract(region, results, [&](const Value& x) { return saved.contains(x); });
}

}  // namespace plait::transform
