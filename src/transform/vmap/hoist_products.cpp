#include "transform/vmap/hoist_products.hpp"

#include <unordered_set>

#include "ir/control/control.hpp"
#include "rewrite/instantiate.hpp"
#include "transform/autodiff/guarded.hpp"
#include "transform/vmap/batching.hpp"

namespace plait::transform {
namespace {

using namespace ir;

bool can_fail_on_data(const Node& node) {
  if (const auto* op = node.as<Composite>()) {
    return std::ranges::any_of(op->body->nodes(),
                               [](const NodePtr& inner) { return can_fail_on_data(*inner); });
  }
  return node.as<Gather>() != nullptr || node.as<Scatter>() != nullptr ||
         node.as<Custom>() != nullptr || is_control_flow(node.op());
}

/// The values of a scan's body that could be had before it, without a failure that it would not
/// have.
class EarlyValues {
 public:
  EarlyValues(const Scan& op, const HoistingPolicy& policy)
      : policy_(policy), always_runs_(prove_less(0, op.length)), inner_(inner_symbols(*op.body)) {
    const Values& parameters = op.body->parameters();
    early_.insert(parameters.begin() + op.carried, parameters.end());
    invariant_.insert(parameters.begin() + first_captured(op), parameters.end());
    for (const NodePtr& node : op.body->nodes()) {
      if (node->as<Parameter>() == nullptr) add(node);
    }
  }

  [[nodiscard]] bool is_invariant(const Value& x) const { return invariant_.contains(x); }

  [[nodiscard]] bool is_worth_hoisting(const Value& x) const {
    if (!early_.contains(x)) return false;
    const auto shares = [&](int i) {
      return is_invariant(x.operand(i)) && policy_.gains(x, x.operand(i));
    };
    if (x.as<Gather>() != nullptr) return shares(0);
    return (x.as<Contract>() != nullptr || x.as<Conv>() != nullptr) && (shares(0) || shares(1));
  }

 private:
  void add(const NodePtr& node) {
    const auto all_in = [&](const std::unordered_set<Value>& set) {
      return std::ranges::all_of(node->operands(), [&](const Value& x) { return set.contains(x); });
    };
    if (!all_in(early_) || mentions_any(*node, inner_)) return;
    const bool invariant = all_in(invariant_);
    const bool is_plain = regions_of(node->op()).empty() || guarded_op(*node);
    if (!invariant && (!is_plain || !policy_.may_stack({node, 0}))) return;
    if (!always_runs_ && (!node->checks().empty() || (invariant && can_fail_on_data(*node))))
      return;
    for (const Value& result : results_of(node)) {
      early_.insert(result);
      if (invariant) invariant_.insert(result);
    }
  }

  const HoistingPolicy& policy_;
  bool always_runs_;
  std::set<Symbol> inner_;
  std::unordered_set<Value> early_;
  std::unordered_set<Value> invariant_;
};

}  // namespace

Values hoist_products(const NodePtr& node) {
  const auto always = [](const auto&...) { return true; };
  return hoist_products(node, {always, always});
}

Values hoist_products(const NodePtr& node, const HoistingPolicy& policy) {
  const Scan& op = *node->as<Scan>();
  const Function& body = *op.body;
  const EarlyValues early(op, policy);
  const auto is_hoisted = [&](const Value& x) { return early.is_worth_hoisting(x); };
  const auto is_stacked = [&](const Value& x) { return !early.is_invariant(x); };
  Values roots = body.results();
  for (const NodePtr& binder : body.effects().binders) roots.push_back({binder, 0});
  const Part rest = extract(body, roots, is_hoisted);
  const Values hoisted = marked(rest.operands, mask_of(rest.operands, is_hoisted));
  if (hoisted.empty()) return results_of(node);

  StandIns outside;
  outside.set(body.parameters(), node->operands());
  const Part before = extract(body, hoisted, [](const Value&) { return false; });
  const Function for_all_steps = map_region(before.function, mask_of(before.operands, is_stacked),
                                            mask_of(hoisted, is_stacked), op.length);
  Effects none;
  outside.set(hoisted, rewrite::splice(for_all_steps, outside.of(before.operands), none));

  const Values carried = first_of(body.parameters(), op.carried);
  Values slices = rest.operands;
  std::erase_if(
      slices, [&](const Value& x) { return !is_stacked(x) || std::ranges::count(carried, x) > 0; });
  const auto step = [&](const Values& given, Effects& effects) {
    StandIns inside = outside;
    inside.set(joined(carried, slices), given);
    effects.checks = joined(effects.checks, body.effects().checks);
    return first_of(rewrite::splice(rest.function, inside.of(rest.operands), effects),
                    body.results().size());
  };
  return scan(outside.of(carried), {outside.of(slices), op.length, op.reverse}, step, none,
              Extents::fixed);
}

}  // namespace plait::transform
