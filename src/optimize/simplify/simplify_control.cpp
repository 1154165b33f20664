#include "optimize/simplify/simplify_control.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "ir/control/region_rules.hpp"
#include "rewrite/instantiate.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"

namespace plait::optimize {
namespace {

using ir::AxisList;
using ir::Value;

constexpr std::string_view known_branch_rule = "take_known_branch";
constexpr std::string_view pruning_rule = "prune_control";

/// Null if it is not known, or fails: the region around it may never run.
ir::Region known_branch(const ir::Node& node) {
  const auto* op = node.as<ir::If>();
  const std::optional<Scalar> condition =
      op == nullptr ? std::nullopt : ir::uniform_value(node.operands()[0]);
  if (!condition) return nullptr;
  const ir::Region& branch = condition->to_integer() != 0 ? op->then_branch : op->else_branch;
  return failure_of(*branch) == nullptr ? branch : nullptr;
}

std::vector<Value> inline_branch(const ir::Node& node, const ir::Function& branch,
                                 ir::Effects& effects) {
  // Another node may share the branch, and so its symbols.
  sym::Substitution renamed;
  for (const ir::Symbol& old : inner_symbols(branch)) {
    renamed.emplace(old, ir::Symbol::bounded(old.name(), old.bounds(), old.likely()));
  }
  std::vector<Value> results =
      rewrite::splice(branch, ir::rest_of(node.operands(), 1), renamed, effects);
  for (const auto& [symbol, extent] :
       match_types(node.types(), symbols_bound_by(node), types_of(results), "the results")) {
    effects.binders.push_back(ir::make_node(ir::ToExtent{symbol}, {ir::from_extent(extent)}));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = ir::reshape(results[i], node.types()[i].shape);
  }
  return results;
}

/// Works out what a branch or a loop needs, and makes it again with no more.
class Pruner {
 public:
  Pruner(const ir::NodePtr& node, const std::function<bool(int)>& is_used)
      : node_(*node), regions_(regions_of(node->op())), carried_(ir::carried_count(node->op())) {
    for (const auto& [name, region] : regions_) {
      for (const ir::NodePtr& binder : region->effects().binders) pending_.push_back(binder.get());
      for (int i = 0; i < std::ssize(region->parameters()); ++i) {
        positions_[region->parameters()[i].node.get()] = i;
      }
    }
    for (int i = 0; i < std::ssize(node_.types()); ++i) {
      if (is_used(i) || is_essential(i)) keep_result(i);
    }
    follow_operands();
  }

  [[nodiscard]] bool finds_work() const {
    return results_.size() < node_.types().size() ||
           kept_parameters().size() < regions_.front().second->parameters().size();
  }

  std::vector<Value> rebuild(ir::Effects& effects) const {
    std::vector<Value> stand_ins(node_.types().size());
    std::copy_n(node_.operands().begin(), carried_, stand_ins.begin());
    if (results_.empty()) return stand_ins;

    const AxisList parameters = kept_parameters();
    std::vector<Value> operands = first_of(node_.operands(), node_.as<ir::If>() != nullptr ? 1 : 0);
    for (const int i : parameters) operands.push_back(operand_for(node_, i));
    const std::vector<Value> kept = make_control(pruned_op(parameters), operands, effects);
    auto next = kept.begin();
    for (const int i : results_) stand_ins[i] = *next++;
    return stand_ins;
  }

 private:
  /// It is a While's condition, or has an extent that the node binds.
  [[nodiscard]] bool is_essential(int result) const {
    return (result == 0 && node_.as<ir::While>() != nullptr) ||
           std::ranges::any_of(symbols_bound_by(node_), [&](const ir::Symbol& symbol) {
             return std::ranges::count(node_.types()[result].shape, ir::Expr(symbol)) > 0;
           });
  }

  /// Such a carried value is as good as captured.
  [[nodiscard]] bool never_changes(int i) const {
    const ir::Function& body = *regions_.front().second;
    return i < carried_ && body.results()[i] == body.parameters()[i] && !is_essential(i);
  }

  void keep_result(int i) {
    if (never_changes(i) || !results_.insert(i).second) return;
    for (const auto& [name, region] : regions_) pending_.push_back(region->results()[i].node.get());
  }

  void follow_operands() {
    std::unordered_set<const ir::Node*> seen;
    while (!pending_.empty()) {
      const ir::Node* node = pending_.back();
      pending_.pop_back();
      if (!seen.insert(node).second) continue;
      for (const Value& operand : node->operands()) pending_.push_back(operand.node.get());
      const auto parameter = positions_.find(node);
      if (parameter == positions_.end()) continue;
      read_.insert(parameter->second);
      if (parameter->second < carried_) keep_result(parameter->second);
    }
  }

  [[nodiscard]] AxisList kept_parameters() const {
    AxisList kept(results_.begin(), results_.lower_bound(carried_));
    kept.insert(kept.end(), read_.lower_bound(carried_), read_.end());
    std::ranges::copy_if(read_, std::back_inserter(kept), [&](int i) { return never_changes(i); });
    return kept;
  }

  [[nodiscard]] ir::Op pruned_op(const AxisList& parameters) const {
    const AxisList results(results_.begin(), results_.end());
    ir::Op op = with_regions(node_.op(), [&](const ir::Region& region) {
      return std::make_shared<const ir::Function>(pick(region->parameters(), parameters),
                                                  pick(region->results(), results),
                                                  region->effects());
    });
    if (auto* branches = std::get_if<ir::If>(&op)) branches->types = pick(branches->types, results);
    if (auto* scan = std::get_if<ir::Scan>(&op)) {
      const auto count = [](const std::set<int>& kept, int first, int end) {
        return static_cast<int>(std::distance(kept.lower_bound(first), kept.lower_bound(end)));
      };
      scan->scanned = count(read_, carried_, carried_ + scan->scanned);
      scan->carried = count(results_, 0, carried_);
    }
    return op;
  }

  const ir::Node& node_;
  std::vector<std::pair<std::string_view, ir::Region>> regions_;
  int carried_;
  std::unordered_map<const ir::Node*, int> positions_;  // Of the regions' parameters.
  std::vector<const ir::Node*> pending_;
  std::set<int> results_;
  std::set<int> read_;
};

ir::Function simplify_own_nodes(const ir::Function& f, rewrite::Control& control, bool& changed) {
  std::optional<rewrite::Uses> uses;
  const auto applies = [&](std::string_view rule, const ir::Node& node) {
    if (!control.allows(rule)) return false;
    control.record(rule, node);
    return changed = true;
  };
  return rewrite::rebuild_control(f, [&](const ir::NodePtr& node, const ir::NodePtr& original,
                                         ir::Effects& effects) {
    if (const ir::Region taken = known_branch(*node); taken && applies(known_branch_rule, *node)) {
      return inline_branch(*node, *taken, effects);
    }
    if (!uses) uses.emplace(f);
    const Pruner pruner(node, [&](int i) { return uses->count({original, i}) > 0; });
    if (pruner.finds_work() && applies(pruning_rule, *node)) return pruner.rebuild(effects);
    return make_control(node->op(), node->operands(), effects);
  });
}

}  // namespace

ir::Function simplify_control(const ir::Function& f, rewrite::Control& control) {
  control.introduce(known_branch_rule);
  control.introduce(pruning_rule);
  ir::Function current = f;
  // What one node no longer needs, those before it and within it need no longer give.
  for (bool changed = true; std::exchange(changed, false);) {
    current = rewrite::in_every_region(current, [&](const ir::Function& region) {
      return simplify_own_nodes(region, control, changed);
    });
  }
  return current;
}

}  // namespace plait::optimize
