#include "rewrite/rebuild.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "ir/control/control.hpp"
#include "ir/node_table.hpp"

namespace plait::rewrite {

using ir::NodePtr;
using ir::Value;

namespace {

bool are_results_of(const std::vector<Value>& values, const NodePtr& node) {
  int index = 0;
  const auto is_next = [&](const Value& x) { return x.node == node && x.index == index++; };
  return values.size() == node->types().size() && std::ranges::all_of(values, is_next);
}

bool is_unchanged(const ir::Function& f, const std::vector<Value>& results,
                  const ir::Effects& effects) {
  const auto ask_the_same = [](const ir::Check& a, const ir::Check& b) {
    return a.relation == b.relation && a.left == b.left && a.right == b.right;
  };
  return results == f.results() && effects.binders == f.effects().binders &&
         std::ranges::equal(effects.checks, f.effects().checks, ask_the_same);
}

}  // namespace

ir::Function rebuild_with_effects(const ir::Function& f, const EffectfulRebuilder& rebuilder) {
  // Most passes leave most nodes as they are. Those get no entry.
  ir::NodeTable<std::vector<Value>> stand_ins;
  const auto stays = [&](const Value& x) { return std::as_const(stand_ins)[*x.node].empty(); };
  const auto stand_ins_for = [&](std::vector<Value> values) {
    for (Value& x : values) {
      if (!stays(x)) x = stand_ins[*x.node][x.index];
    }
    return values;
  };
  ir::Effects effects = {.checks = f.effects().checks};
  for (const NodePtr& original : f.nodes()) {
    if (original->as<ir::Parameter>() != nullptr) continue;
    const NodePtr node = std::ranges::all_of(original->operands(), stays)
                             ? original
                             : ir::with_operands(original, stand_ins_for(original->operands()));
    const ir::OriginScope scope(node->origin());
    std::vector<Value> results = rebuilder(node, original, effects);
    const bool is_kept = !results.empty() && results.front().node == node;
    if (is_kept && !symbols_bound_by(*node).empty()) effects.binders.push_back(node);
    if (!are_results_of(results, original)) stand_ins[*original] = std::move(results);
  }
  std::vector<Value> results = stand_ins_for(f.results());
  if (is_unchanged(f, results, effects)) return f;
  return {f.parameters(), std::move(results), std::move(effects)};
}

ir::Function rebuild(const ir::Function& f, const Rebuilder& rebuilder) {
  return rebuild_with_effects(f, [&](const NodePtr& node, const NodePtr& original, ir::Effects&) {
    if (!is_replaceable(*node)) return ir::results_of(node);
    return conform(rebuilder(node, *original), node, "a pass");
  });
}

ir::Function rebuild_control(const ir::Function& f, const EffectfulRebuilder& rebuilder) {
  if (!has_control_flow(f)) return f;
  return rebuild_with_effects(f, [&](const NodePtr& node, const NodePtr& original,
                                     ir::Effects& effects) {
    return is_control_flow(node->op()) ? rebuilder(node, original, effects) : ir::results_of(node);
  });
}

ir::Function rebuild_deeply(const ir::Function& f, const EffectfulRebuilder& rebuilder) {
  const auto enter = [&](const ir::Region& region) {
    return std::make_shared<const ir::Function>(rebuild_deeply(*region, rebuilder));
  };
  return rebuild_with_effects(f, [&](const NodePtr& plain, const NodePtr& original,
                                     ir::Effects& effects) {
    const NodePtr node = regions_of(plain->op()).empty()
                             ? plain
                             : ir::make_node(with_regions(plain->op(), enter), plain->operands());
    std::vector<Value> results = conform(rebuilder(node, original, effects), node, "a pass");
    if (node != plain && !symbols_bound_by(*node).empty() && results.front().node == node) {
      effects.binders.push_back(node);
    }
    return results;
  });
}

ir::Function in_every_region(const ir::Function& f,
                             const std::function<ir::Function(const ir::Function&)>& pass) {
  return pass(rebuild_control(f, [&](const NodePtr& node, const NodePtr&, ir::Effects& effects) {
    bool has_changed = false;
    ir::Op op = with_regions(node->op(), [&](const ir::Region& region) {
      ir::Function after = in_every_region(*region, pass);
      if (is_unchanged(*region, after.results(), after.effects())) return region;
      has_changed = true;
      return std::make_shared<const ir::Function>(std::move(after));
    });
    // A new node would have all that follows it rebuilt too.
    return has_changed ? make_control(std::move(op), node->operands(), effects)
                       : ir::results_of(node);
  }));
}

bool has_control_flow(const ir::Function& f) {
  return std::ranges::any_of(f.nodes(),
                             [](const NodePtr& node) { return is_control_flow(node->op()); });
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
