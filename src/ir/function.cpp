#include "ir/function.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "ir/node_table.hpp"

namespace plait::ir {
namespace {

/// Lists nodes after those that they depend on.
class Ordering {
 public:
  explicit Ordering(const std::vector<NodePtr>& binders) {
    for (const NodePtr& binder : binders) {
      for (const Symbol& symbol : symbols_bound_by(*binder)) binder_of_.emplace(symbol, binder);
    }
  }

  void visit(const NodePtr& root) {
    struct Visit {
      const NodePtr* node;
      bool dependencies_done;
    };
    std::vector<Visit> stack = {{&root, false}};
    while (!stack.empty()) {
      const auto [node, dependencies_done] = stack.back();
      stack.pop_back();
      if (dependencies_done) {
        nodes.push_back(*node);
      } else if (!std::exchange(seen_[**node], true)) {
        stack.push_back({node, true});
        const std::vector<Value>& operands = (*node)->operands();
        for (std::size_t i = operands.size(); i-- > 0;) stack.push_back({&operands[i].node, false});
        for (const NodePtr* binder : binders_for(**node)) stack.push_back({binder, false});
      }
    }
  }

  std::vector<NodePtr> nodes;

 private:
  [[nodiscard]] std::vector<const NodePtr*> binders_for(const Node& node) const {
    std::vector<const NodePtr*> binders;
    if (binder_of_.empty()) return binders;
    for (const Symbol& symbol : symbols_of(node)) {
      const auto found = binder_of_.find(symbol);
      if (found != binder_of_.end()) binders.push_back(&found->second);
    }
    return binders;
  }

  std::map<Symbol, NodePtr> binder_of_;
  NodeTable<bool> seen_;
};

/// `checks`, then those of `nodes`; of those that ask the same, only the first.
std::vector<Check> distinct_checks(const std::vector<Check>& checks,
                                   const std::vector<NodePtr>& nodes) {
  std::vector<Check> distinct;
  std::unordered_map<std::size_t, std::vector<const Check*>> by_hash;
  const auto add = [&](const Check& check) {
    std::vector<const Check*>& alike = by_hash[mix_hash(check.left.hash(), check.right.hash())];
    const auto asks_the_same = [&](const Check* other) {
      return other->relation == check.relation && other->left == check.left &&
             other->right == check.right;
    };
    if (std::ranges::any_of(alike, asks_the_same)) return;
    alike.push_back(&check);
    distinct.push_back(check);
  };
  std::ranges::for_each(checks, add);
  for (const NodePtr& node : nodes) std::ranges::for_each(node->checks(), add);
  return distinct;
}

}  // namespace

Function::Function(std::vector<Value> parameters, std::vector<Value> results, Effects effects)
    : parameters_(std::move(parameters)),
      results_(std::move(results)),
      effects_(std::move(effects)) {
  Ordering ordering(effects_.binders);
  for (const Value& parameter : parameters_) ordering.visit(parameter.node);
  for (const NodePtr& binder : effects_.binders) ordering.visit(binder);
  for (const Value& result : results_) ordering.visit(result.node);
  nodes_ = std::move(ordering.nodes);
  effects_.checks = distinct_checks(effects_.checks, nodes_);
}

std::vector<Symbol> Function::parameter_symbols() const {
  std::vector<Symbol> symbols;
  for (const Value& parameter : parameters_) {
    for (const Expr& extent : parameter.shape()) {
      const std::optional<Symbol> symbol = extent.symbol();
      if (symbol && std::ranges::count(symbols, *symbol) == 0) symbols.push_back(*symbol);
    }
  }
  return symbols;
}

std::vector<Symbol> symbols_bound_by(const Node& node) {
  const auto symbols = [](const auto& op) -> std::vector<Symbol> {
    if constexpr (requires { op.symbol; }) return {op.symbol};
    if constexpr (requires { op.symbols; }) return op.symbols;
    return {};
  };
  return std::visit(symbols, node.op());
}

std::set<Symbol> inner_symbols(const Function& function) {
  std::set<Symbol> symbols;
  for (const NodePtr& binder : function.effects().binders) {
    for (const Symbol& symbol : symbols_bound_by(*binder)) symbols.insert(symbol);
  }
  return symbols;
}

std::set<Symbol> free_symbols(const Function& function) {
  std::set<Symbol> symbols;
  for (const NodePtr& node : function.nodes()) symbols.merge(symbols_of(*node));
  for (const Check& check : function.effects().checks) symbols.merge(check.symbols());
  for (const Symbol& symbol : inner_symbols(function)) symbols.erase(symbol);
  return symbols;
}

bool any_node(const Function& function, const std::function<bool(const Node&)>& holds) {
  return std::ranges::any_of(function.nodes(), [&](const NodePtr& node) {
    const auto holds_within = [&](const auto& field) { return any_node(*field.second, holds); };
    return holds(*node) || std::ranges::any_of(regions_of(node->op()), holds_within);
  });
}

std::vector<Value> inline_call(const Function& function, const std::vector<Value>& arguments) {
  if (arguments.size() != function.parameters().size()) {
    fail("the function takes {} arguments, not {}", function.parameters().size(), arguments.size());
  }
  std::unordered_map<Value, Value> copies;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    copies[function.parameters()[i]] = arguments[i];
  }
  const auto copies_of = [&](std::vector<Value> values) {
    for (Value& value : values) value = copies.at(value);
    return values;
  };
  for (const NodePtr& node : function.nodes()) {
    if (node->as<Parameter>() != nullptr) continue;
    const NodePtr copy = make_node(node->op(), copies_of(node->operands()));
    for (const Value& result : results_of(copy)) copies[{node, result.index}] = result;
  }
  return copies_of(function.results());
}

}  // namespace plait::ir
