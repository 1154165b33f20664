#include "rewrite/rules.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ir/node_table.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/define.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::rewrite {
namespace {

using ir::NodePtr;
using ir::Value;

/// Rules that need more rewrites than this are taken to undo each other.
std::int64_t patience_for(const ir::Function& f) { return 1000 + 50 * std::ssize(f.nodes()); }

/// Whether the extents of `values` are worked out from those that only `node` gives.
bool need_extents_of(const ir::Node& node, const std::vector<Value>& values) {
  const std::vector<ir::Symbol> bound = symbols_bound_by(node);
  if (bound.empty()) return false;
  std::set<ir::Symbol> needed;
  for (const Value& value : values) {
    for (const ir::Expr& extent : value.shape()) collect_symbols(extent, needed);
  }
  return std::ranges::find_first_of(bound, needed) != bound.end();
}

/// A value for each result of the matched node; none, if the rule leaves it as it is. `binders`
/// gains those for the extents that an opaque node had left open.
std::vector<Value> replacements_by(const Rule& rule, const Match& match,
                                   std::vector<NodePtr>& binders) {
  const NodePtr& node = match.root().node;
  const ir::OriginScope scope(node->origin());
  std::vector<Value> built;
  if (rule.replace_all) {
    built = rule.replace_all(match);
  } else if (const Replacement only = rule.replace(match)) {
    built = {*only};
  }
  if (built.empty() || built == ir::results_of(node) || need_extents_of(*node, built)) return {};
  const std::string author = "the rule \"" + rule.name + "\"";
  if (std::ranges::count(built, node, &Value::node) > 0) {
    fail("{}{} must replace all the results of {}, or none", message_prefix(node->origin()), author,
         ir::name_of(node->op()));
  }
  std::vector<Value> replacements = conform(built, node, author);
  if (const auto* custom = node->as<ir::Custom>()) {
    binders = ir::joined(std::move(binders), binders_in_place_of(*custom, built));
  }
  return replacements;
}

/// A count for each result of a node. Nearly all nodes have one, which needs no allocation.
class UseCounts {
 public:
  [[nodiscard]] int of(int result) const {
    if (result == 0) return first_;
    return result <= std::ssize(others_) ? others_[result - 1] : 0;
  }
  [[nodiscard]] bool any() const {
    return first_ != 0 || std::ranges::any_of(others_, std::identity{});
  }
  void add(int result, int change) {
    if (result > std::ssize(others_)) others_.resize(result);
    (result == 0 ? first_ : others_[result - 1]) += change;
  }

 private:
  int first_ = 0;
  std::vector<int> others_;
};

/// One pass over a function, operands first. A replacement is settled before the nodes that use it
/// are looked at, so a rewrite can travel down a whole chain in one sweep. Use counts are kept
/// exact as nodes come and go.
class Sweep final : public Facts {
 public:
  enum class NewNodes : std::uint8_t { offered, left_alone };

  Sweep(const std::vector<Rule>& rules, Control& control, NewNodes new_nodes,
        std::int64_t& patience)
      : rules_(rules), control_(control), new_nodes_(new_nodes), patience_(patience) {}

  ir::Function run(const ir::Function& f) {
    const auto count = [&](const Value& x) { state_of(x.node).uses.add(x.index, 1); };
    for (const NodePtr& node : f.nodes()) std::ranges::for_each(node->operands(), count);
    std::ranges::for_each(f.results(), count);
    for (const NodePtr& binder : f.effects().binders) count({binder, 0});
    for (const NodePtr& node : f.nodes()) settle(node);
    if (!changed_) return f;
    ir::Effects effects = {.checks = f.effects().checks};
    for (const NodePtr& binder : f.effects().binders) {
      const NodePtr heir = stand_in({binder, 0}).node;
      if (symbols_bound_by(*heir) == symbols_bound_by(*binder)) effects.binders.push_back(heir);
    }
    effects.binders = ir::joined(std::move(effects.binders), new_binders_);
    return {f.parameters(), stand_ins(f.results()), std::move(effects)};
  }

  [[nodiscard]] bool changed() const { return changed_; }

  [[nodiscard]] int use_count(const Value& value) const override {
    return states_[*value.node].uses.of(value.index);
  }

  [[nodiscard]] bool is_constant(const Value& value) const override {
    return states_[*value.node].constant;
  }

 private:
  struct State {
    /// A node with no uses does not count as a use of its operands.
    UseCounts uses;
    /// What has taken the place of each result; empty if nothing has.
    std::vector<Value> successors;
    /// Either the node stays for this sweep, or its successors do.
    bool settled = false;
    bool constant = false;
  };

  State& state_of(const NodePtr& node) { return states_[*node]; }

  /// For a settled value.
  Value stand_in(const Value& x) {
    const State& state = state_of(x.node);
    return state.successors.empty() ? x : state.successors[x.index];
  }

  std::vector<Value> stand_ins(std::vector<Value> values) {
    for (Value& value : values) value = stand_in(value);
    return values;
  }

  NodePtr on_stand_ins(const NodePtr& node) {
    const auto stays = [&](const Value& x) { return state_of(x.node).successors.empty(); };
    if (!changed_ || std::ranges::all_of(node->operands(), stays)) return node;
    return ir::with_operands(node, stand_ins(node->operands()));
  }

  /// `count` may be negative.
  void add_uses(const Value& value, int count) {
    std::vector<std::pair<const Value*, int>> pending = {{&value, count}};
    while (!pending.empty()) {
      const auto [x, change] = pending.back();
      pending.pop_back();
      State& state = state_of(x->node);
      const bool was_used = state.uses.any();
      state.uses.add(x->index, change);
      if (state.uses.any() == was_used) continue;
      for (const Value& operand : x->node->operands()) {
        pending.emplace_back(&operand, was_used ? -1 : 1);
      }
    }
  }

  /// Walks the nodes behind `root` that are not settled yet, operands first, until each is.
  void settle(const NodePtr& root) {
    std::vector<NodePtr>& stack = unsettled_;
    stack.push_back(root);
    while (!stack.empty()) {
      const NodePtr node = stack.back();
      State& state = state_of(node);
      if (state.settled) {
        stack.pop_back();
        continue;
      }
      const std::size_t depth = stack.size();
      for (const Value& needed : state.successors.empty() ? node->operands() : state.successors) {
        if (!state_of(needed.node).settled) stack.push_back(needed.node);
      }
      if (stack.size() == depth) advance(node, state);
    }
  }

  /// All that `node` waits for is settled.
  void advance(const NodePtr& node, State& state) {
    if (!state.successors.empty()) {
      state.successors = stand_ins(std::move(state.successors));
      state.settled = true;
    } else if (const NodePtr copy = on_stand_ins(node); copy != node) {
      // The operands' stand-ins have taken over their uses already, this node's among them.
      std::swap(state_of(copy).uses, state.uses);
      state.successors = ir::results_of(copy);
    } else {
      note_if_constant(node);
      state.settled = !rewrite(node, state);
    }
  }

  void note_if_constant(const NodePtr& node) {
    state_of(node).constant =
        std::ranges::all_of(node->operands(), [&](const Value& x) { return is_constant(x); }) &&
        is_static(*node);
  }

  bool rewrite(const NodePtr& node, State& state) {
    if (!is_replaceable(*node) && node->as<ir::Custom>() == nullptr) return false;
    const Value first = {node, 0};
    for (const Rule& rule : rules_) {
      if (node->types().size() != 1 && !rule.replace_all) continue;
      std::vector<Value> replacements;
      rule.pattern.match(first, *this, [&](const Match& match) {
        if (control_.allows(rule.name)) replacements = replacements_by(rule, match, new_binders_);
        return !replacements.empty();
      });
      if (replacements.empty()) continue;
      control_.record(rule.name, *node);
      hand_over(node, state, std::move(replacements));
      if (new_nodes_ == NewNodes::offered && (--patience_ < 0 || state.uses.any())) {
        fail("{}rewriting does not end: the rule \"{}\" applies again and again",
             message_prefix(node->origin()), rule.name);
      }
      return true;
    }
    return false;
  }

  void hand_over(const NodePtr& node, State& state, std::vector<Value> replacements) {
    changed_ = true;
    const UseCounts uses = state.uses;
    for (int i = 0; i < std::ssize(replacements); ++i) {
      if (new_nodes_ == NewNodes::left_alone) keep_new_nodes(replacements[i], node);
      add_uses(replacements[i], uses.of(i));
      add_uses({node, i}, -uses.of(i));
    }
    state.successors = std::move(replacements);
  }

  /// Settles the nodes that a rule has made, as they are.
  void keep_new_nodes(const Value& replacement, const NodePtr& replaced) {
    const auto is_new = [&](const Value& x) {
      return x.node != replaced && !state_of(x.node).settled;
    };
    std::vector<const Value*> stack = {&replacement};
    while (!stack.empty()) {
      const Value& top = *stack.back();
      const std::size_t depth = stack.size();
      if (is_new(top)) {
        for (const Value& operand : top.node->operands()) {
          if (is_new(operand)) stack.push_back(&operand);
        }
        if (stack.size() > depth) continue;
        note_if_constant(top.node);
        state_of(top.node).settled = true;
      }
      stack.pop_back();
    }
  }

  const std::vector<Rule>& rules_;
  Control& control_;
  NewNodes new_nodes_;
  std::int64_t& patience_;
  ir::NodeTable<State> states_;
  /// Empty between nodes; it is kept for its memory.
  std::vector<NodePtr> unsettled_;
  std::vector<NodePtr> new_binders_;
  bool changed_ = false;
};

ir::Function sweep_until_settled(ir::Function f, const std::vector<Rule>& rules, Control& control) {
  std::int64_t patience = patience_for(f);
  // A rewrite can take away a use that kept an earlier node from matching.
  while (true) {
    Sweep sweep(rules, control, Sweep::NewNodes::offered, patience);
    f = sweep.run(f);
    if (!sweep.changed()) return f;
  }
}

}  // namespace

ir::Function apply_rules(const ir::Function& f, const std::vector<Rule>& rules, Control& control) {
  for (const Rule& rule : rules) control.introduce(rule.name);
  return in_every_region(
      f, [&](const ir::Function& region) { return sweep_until_settled(region, rules, control); });
}

ir::Function apply_once(const ir::Function& f, const std::vector<Rule>& rules, Control& control) {
  for (const Rule& rule : rules) control.introduce(rule.name);
  return in_every_region(f, [&](const ir::Function& region) {
    std::int64_t patience = patience_for(region);
    return Sweep(rules, control, Sweep::NewNodes::left_alone, patience).run(region);
  });
}

}  // namespace plait::rewrite
