#include "optimize/simplify/move_invariants.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/control/control.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

using ir::Value;
using StandIns = std::unordered_map<Value, Value>;
using Movable = std::unordered_set<const ir::Node*>;

/// `region` with other parameters, and with stand-ins for some of its values.
ir::Function with_stand_ins(const ir::Function& region, std::vector<Value> parameters,
                            StandIns stand_ins) {
  const auto replaced = [&](std::vector<Value> values) {
    for (Value& x : values) x = stand_ins.at(x);
    return values;
  };
  for (const ir::NodePtr& node : region.nodes()) {
    const ir::NodePtr copy = with_operands(node, replaced(node->operands()));
    for (const Value& result : results_of(copy))
      stand_ins.try_emplace({node, result.index}, result);
  }
  ir::Effects effects = region.effects();
  for (ir::NodePtr& binder : effects.binders) binder = stand_ins.at({binder, 0}).node;
  return {std::move(parameters), replaced(region.results()), std::move(effects)};
}

/// Whether computing the node where it need not have run can only cost time.
bool is_harmless(const ir::Node& node) {
  return node.checks().empty() && !is_control_flow(node.op()) && node.as<ir::Gather>() == nullptr &&
         node.as<ir::Scatter>() == nullptr && node.as<ir::Custom>() == nullptr &&
         node.as<ir::ToExtent>() == nullptr && node.as<ir::Parameter>() == nullptr;
}

/// `movable`, and the harmless nodes of `f` that pass `test` and need no others.
Movable spread(const ir::Function& f, Movable movable, const auto& test) {
  const auto is_movable = [&](const Value& x) { return movable.contains(x.node.get()); };
  for (const ir::NodePtr& node : f.nodes()) {
    if (std::ranges::all_of(node->operands(), is_movable) && is_harmless(*node) && test(*node)) {
      movable.insert(node.get());
    }
  }
  return movable;
}

/// Moves the invariants of one node's regions out, as further operands.
class Hoister {
 public:
  Hoister(const ir::Node& node, Widening widening)
      : node_(node), widening_(widening), operands_(node.operands()) {
    for (const auto& [name, region] : regions_of(node.op())) collect(*region);
  }

  std::vector<Value> rebuild(ir::Effects& effects) const {
    const std::vector<Value> added = ir::rest_of(operands_, node_.operands().size());
    const auto shrink = [&](const ir::Region& region) {
      std::vector<Value> parameters = region->parameters();
      StandIns stand_ins;
      for (std::size_t i = 0; i < added.size(); ++i) {
        stand_ins[hoisted_[i]] = parameters.emplace_back(ir::make(ir::Parameter{added[i].type()}));
      }
      return std::make_shared<const ir::Function>(with_stand_ins(*region, parameters, stand_ins));
    };
    return make_control(with_regions(node_.op(), shrink), operands_, effects);
  }

 private:
  void collect(const ir::Function& region) {
    StandIns outside;
    const Movable movable = invariants_of(region, outside);
    for (const ir::NodePtr& node : region.nodes()) {
      if (!movable.contains(node.get()) || node->as<ir::Parameter>() != nullptr) continue;
      std::vector<Value> operands = node->operands();
      for (Value& operand : operands) operand = outside.at(operand);
      for (const Value& x : results_of(with_operands(node, std::move(operands)))) {
        outside[{node, x.index}] = x;
      }
    }
    for (const Value& x : worth_storing(region, movable, widening_)) {
      // A single number is better as a literal.
      const bool is_literal =
          x.node->operands().empty() && x.type().elements() == 1 && x.as<ir::Weight>() == nullptr;
      if (is_literal || x.as<ir::Parameter>() != nullptr) continue;
      hoisted_.push_back(x);
      operands_.push_back(outside.at(x));
    }
  }

  /// `outside` gets the operands for those that are parameters.
  Movable invariants_of(const ir::Function& region, StandIns& outside) const {
    if (node_.as<ir::If>() != nullptr) return spread(region, {}, rewrite::is_static);
    Movable captured;
    for (std::size_t i = first_captured_parameter(node_); i < region.parameters().size(); ++i) {
      captured.insert(region.parameters()[i].node.get());
      outside[region.parameters()[i]] = operand_for(node_, i);
    }
    std::set<ir::Symbol> varying = inner_symbols(region);
    for (const ir::Symbol& symbol : symbols_bound_by(node_)) varying.insert(symbol);
    return spread(region, std::move(captured), [&](const ir::Node& node) {
      return std::ranges::none_of(symbols_of(node),
                                  [&](const ir::Symbol& s) { return varying.contains(s); });
    });
  }

  const ir::Node& node_;
  Widening widening_;
  std::vector<Value> operands_;
  std::vector<Value> hoisted_;
};

}  // namespace

ir::Function sink_constants(const ir::Function& f) {
  std::optional<Movable> constants;
  return rewrite::rebuild_control(f, [&](const ir::NodePtr& node, const ir::NodePtr& /*original*/,
                                         ir::Effects& effects) {
    if (!constants) constants = spread(f, {}, rewrite::is_static);
    const auto fill = [&](const ir::Region& region) {
      StandIns stand_ins;
      for (std::size_t i = first_captured_parameter(*node); i < region->parameters().size(); ++i) {
        const Value& x = operand_for(*node, i);
        if (constants->contains(x.node.get())) stand_ins[region->parameters()[i]] = x;
      }
      return std::make_shared<const ir::Function>(
          sink_constants(with_stand_ins(*region, region->parameters(), stand_ins)));
    };
    return make_control(with_regions(node->op(), fill), node->operands(), effects);
  });
}

ir::Function hoist_invariants(const ir::Function& f, Widening widening) {
  return rewrite::in_every_region(f, [&](const ir::Function& region) {
    return rewrite::rebuild_control(
        region, [&](const ir::NodePtr& node, const ir::NodePtr& /*original*/,
                    ir::Effects& effects) { return Hoister(*node, widening).rebuild(effects); });
  });
}

}  // namespace plait::optimize
