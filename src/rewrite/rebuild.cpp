#include "rewrite/rebuild.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"

namespace plait::rewrite {

using ir::NodePtr;
using ir::Value;

ir::Function rebuild(const ir::Function& f, const Rebuilder& rebuilder) {
  std::unordered_map<const ir::Node*, std::vector<Value>> stand_ins(f.nodes().size());
  const auto stand_in = [&](const Value& x) { return stand_ins.at(x.node.get())[x.index]; };
  for (const NodePtr& original : f.nodes()) {
    std::vector<Value> operands = original->operands();
    std::ranges::transform(operands, operands.begin(), stand_in);
    const NodePtr node = ir::with_operands(original, std::move(operands));
    std::vector<Value> results = ir::results_of(node);
    if (is_replaceable(*node)) {
      const ir::OriginScope scope(node->origin());
      results = conform(rebuilder(node, *original), node, "a pass");
    }
    stand_ins.emplace(original.get(), std::move(results));
  }
  return redirect(f, stand_in);
}

ir::Function rebuild_deeply(const ir::Function& f, const DeepRebuilder& rebuilder) {
  std::unordered_map<const ir::Node*, std::vector<Value>> stand_ins(f.nodes().size());
  const auto stand_ins_for = [&](std::vector<Value> values) {
    for (Value& x : values) x = stand_ins.at(x.node.get())[x.index];
    return values;
  };
  const auto enter = [&](const ir::Region& region) {
    return std::make_shared<const ir::Function>(rebuild_deeply(*region, rebuilder));
  };
  ir::Effects effects = {.checks = f.effects().checks};
  for (const NodePtr& original : f.nodes()) {
    const ir::OriginScope scope(original->origin());
    const std::vector<Value> operands = stand_ins_for(original->operands());
    const NodePtr node = regions_of(original->op()).empty()
                             ? ir::with_operands(original, operands)
                             : ir::make_node(with_regions(original->op(), enter), operands);
    std::vector<Value> results = ir::results_of(node);
    if (node->as<ir::Parameter>() == nullptr) {
      results = conform(rebuilder(node, original, effects), node, "a pass");
    }
    const bool is_kept = !results.empty() && results.front().node == node;
    if (is_kept && !symbols_bound_by(*node).empty()) effects.binders.push_back(node);
    stand_ins.emplace(original.get(), std::move(results));
  }
  return {f.parameters(), stand_ins_for(f.results()), std::move(effects)};
}

ir::Function in_every_region(const ir::Function& f,
                             const std::function<ir::Function(const ir::Function&)>& pass) {
  const auto has_regions = [](const NodePtr& node) { return is_control_flow(node->op()); };
  if (std::ranges::none_of(f.nodes(), has_regions)) return pass(f);

  const auto enter = [&](const ir::Region& region) {
    return std::make_shared<const ir::Function>(in_every_region(*region, pass));
  };
  std::unordered_map<const ir::Node*, NodePtr> copies(f.nodes().size());
  const auto stand_in = [&](const Value& x) { return Value{copies.at(x.node.get()), x.index}; };
  for (const NodePtr& node : f.nodes()) {
    std::vector<Value> operands = node->operands();
    std::ranges::transform(operands, operands.begin(), stand_in);
    const ir::OriginScope scope(node->origin());
    copies[node.get()] = has_regions(node)
                             ? ir::make_node(with_regions(node->op(), enter), std::move(operands))
                             : ir::with_operands(node, std::move(operands));
  }
  return pass(redirect(f, stand_in));
}

ir::Function redirect(const ir::Function& f, const std::function<Value(const Value&)>& stand_in) {
  std::vector<Value> results = f.results();
  std::ranges::transform(results, results.begin(), stand_in);
  ir::Effects effects = f.effects();
  for (NodePtr& binder : effects.binders) binder = stand_in({binder, 0}).node;
  return {f.parameters(), std::move(results), std::move(effects)};
}

Value conform(const Value& replacement, const Value& replaced, std::string_view author) {
  if (replacement.type() == replaced.type()) return replacement;
  const auto may_be_equal = std::not_fn(sym::prove_different);
  if (replacement.dtype() != replaced.dtype() ||
      !std::ranges::equal(replacement.shape(), replaced.shape(), may_be_equal)) {
    fail("{}{} replaces {} of type {} with a value of type {}",
         message_prefix(replaced.node->origin()), author, ir::name_of(replaced.node->op()),
         to_string(replaced.type()), to_string(replacement.type()));
  }
  return ir::make(ir::Reshape{replaced.shape()}, {replacement});
}

std::vector<Value> conform(std::vector<Value> replacements, const NodePtr& replaced,
                           std::string_view author) {
  if (replacements.size() != replaced->types().size()) {
    fail("{}{} replaces the {} results of {} with {}", message_prefix(replaced->origin()), author,
         replaced->types().size(), ir::name_of(replaced->op()), replacements.size());
  }
  for (int i = 0; i < std::ssize(replacements); ++i) {
    replacements[i] = conform(replacements[i], Value{replaced, i}, author);
  }
  return replacements;
}

bool is_replaceable(const ir::Node& node) {
  return node.as<ir::Parameter>() == nullptr && ir::symbols_bound_by(node).empty();
}

}  // namespace plait::rewrite
