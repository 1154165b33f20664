#include "transform/flow.hpp"

#include <ranges>

#include "ir/control/control.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// What some operands of a node reach.
struct Spread {
  Mask results;
  /// The symbols that the node binds.
  bool extents = false;
};

Spread spread_everywhere(const Node& node) {
  return {Mask(node.types().size(), true), !symbols_bound_by(node).empty()};
}

Spread spread_through(const Function& region, const Mask& parameters) {
  const Reach reach = reach_of(region, marked(region.parameters(), parameters));
  const auto is_ragged = [&](const Value& x) { return mentions_any(x.type(), reach.symbols); };
  return {reach.of(region.results()), std::ranges::any_of(region.results(), is_ragged)};
}

Spread spread_through_branches(const If& op, const Node& node, const Mask& operands) {
  if (operands[0]) return spread_everywhere(node);
  Spread both = spread_through(*op.then_branch, rest_of(operands, 1));
  const Spread other = spread_through(*op.else_branch, rest_of(operands, 1));
  add_marks(both.results, other.results, other.results.size());
  return both.extents || other.extents ? spread_everywhere(node) : both;
}

Spread spread_through_loop(const Function& body, const Node& node, Mask operands) {
  const int carried = carried_count(node.op());
  while (node.as<While>() == nullptr || !operands[0]) {
    Spread step = spread_through(body, operands);
    if (step.extents) break;
    if (add_marks(operands, step.results, carried)) continue;
    add_marks(step.results, operands, carried);
    return step;
  }
  return spread_everywhere(node);
}

Spread spread_of(const Node& node, const Mask& operands) {
  if (const auto* op = node.as<If>()) return spread_through_branches(*op, node, operands);
  const Function* body = loop_body(node.op());
  return body != nullptr ? spread_through_loop(*body, node, operands) : spread_everywhere(node);
}

Mask wanted_parameters(const Function& region, const Mask& results) {
  const std::unordered_set<Value> wanted = wanted_values(region, results);
  return mask_of(region.parameters(), [&](const Value& x) { return wanted.contains(x); });
}

Mask wanted_by_loop(const Function& body, int carried, Mask results) {
  Mask operands = wanted_parameters(body, results);
  while (add_marks(results, operands, carried)) operands = wanted_parameters(body, results);
  add_marks(operands, results, carried);
  return operands;
}

bool passes_no_derivative(const Node& node) {
  if (const auto* op = node.as<Composite>()) return op->kind == "detach" && !op->jvp && !op->vjp;
  if (const auto* op = node.as<Unary>()) {
    return op->kind == UnaryOp::floor || op->kind == UnaryOp::ceil || op->kind == UnaryOp::round;
  }
  return node.as<Bitcast>() != nullptr;
}

}  // namespace

Mask Reach::of(const Values& some) const {
  return mask_of(some, [&](const Value& x) { return values.contains(x); });
}

Reach reach_of(const Function& f, const Values& sources) {
  Reach reach;
  reach.values.insert(sources.begin(), sources.end());
  const auto is_ragged = [&](const Value& x) { return reach.ragged.contains(x.node.get()); };
  for (const NodePtr& node : f.nodes()) {
    const Mask operands = reach.of(node->operands());
    const bool follows =
        std::ranges::any_of(node->operands(), is_ragged) || mentions_any(*node, reach.symbols);
    if (!follows && !has_mark(operands)) continue;
    const Spread spread = follows ? spread_everywhere(*node) : spread_of(*node, operands);
    for (const Value& x : marked(results_of(node), spread.results)) reach.values.insert(x);
    if (!follows && !spread.extents) continue;
    reach.ragged.insert(node.get());
    for (const Symbol& symbol : symbols_bound_by(*node)) reach.symbols.insert(symbol);
  }
  return reach;
}

Mask reached_results(const Node& node, const Mask& operands) {
  return spread_of(node, operands).results;
}

std::unordered_set<Value> wanted_values(const Function& f, const Mask& results) {
  std::unordered_set<Value> wanted;
  const auto want = [&](const Values& values) {
    for (const Value& x : values) {
      if (is_float(x.dtype())) wanted.insert(x);
    }
  };
  want(marked(f.results(), results));
  for (const NodePtr& node : f.nodes() | std::views::reverse) {
    const Mask own = mask_of(results_of(node), [&](const Value& x) { return wanted.contains(x); });
    if (has_mark(own)) want(marked(node->operands(), wanted_operands(*node, own)));
  }
  return wanted;
}

Mask wanted_operands(const Node& node, const Mask& results) {
  if (const auto* op = node.as<If>()) {
    Mask captured = wanted_parameters(*op->then_branch, results);
    add_marks(captured, wanted_parameters(*op->else_branch, results), captured.size());
    return joined({false}, captured);
  }
  if (const Function* body = loop_body(node.op())) {
    return wanted_by_loop(*body, carried_count(node.op()), results);
  }
  Mask operands(node.operands().size(), !passes_no_derivative(node));
  const auto* op = node.as<Composite>();
  const bool follows_body = op != nullptr && !op->jvp && !op->vjp && has_mark(operands);
  return follows_body ? wanted_parameters(*op->body, results) : operands;
}

}  // namespace plait::transform
