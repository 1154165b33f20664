#include "transform/autodiff/split.hpp"

#include "base/error.hpp"
#include "ir/control/control.hpp"
#include "rewrite/instantiate.hpp"
#include "transform/autodiff/linear.hpp"
#include "transform/autodiff/residuals.hpp"
#include "transform/flow.hpp"
#include "transform/vmap/hoist_products.hpp"

namespace plait::transform {
namespace {

using namespace ir;

Function split_nodes(const Function& f, const Roles& roles);

/// A node to split.
struct Mixed {
  NodePtr node;
  /// Of its operands.
  Mask linear;
  Mask invariant;
  Mask linear_results;
  std::set<Symbol> varying;
};

/// `x`, with extents that are valid also where its region does not run.
Value fit_to_leave(const Value& x) {
  Shape shape = x.shape();
  for (Expr& extent : shape) {
    if (!prove_less_equal(0, extent)) extent = max(extent, 0);
  }
  return with_shape(x, shape);
}

/// The two halves of a region.
struct Halves {
  Values primal_parameters;
  Values primal_results;
  Effects effects;
  Part linear;
  /// The operands of `linear` that the primal half has to give.
  Values saved;

  [[nodiscard]] Region primal(const Values& results) const {
    return region_of({primal_parameters, results, effects});
  }

  /// Builds the linear half on `values`, which stand for `keys`.
  Values build_linear(const Values& keys, Values values, Effects& around) const {
    for (std::size_t i = 0; i < keys.size(); ++i)
      values[i] = with_shape(values[i], keys[i].shape());
    StandIns given;
    given.set(keys, values);
    return rewrite::instantiate(linear.function, given.of(linear.operands), around);
  }
};

/// The results from `first_stacked` on are stacked by a scan.
Halves halve(const Function& region, const Mask& linear, Roles roles, const Mask& linear_results,
             std::size_t first_stacked) {
  roles.linear = marked(region.parameters(), linear);
  roles.own.merge(inner_symbols(region));
  roles.varying.insert(roles.own.begin(), roles.own.end());
  const Function whole = split_nodes(region, roles);
  const Values stacked =
      marked(whole.results(), inverted(linear_results), first_stacked, linear_results.size());
  const Part half = linear_half(whole, marked(whole.results(), linear_results), stacked, roles);
  const Values given = joined(roles.linear, roles.at_hand);
  Values saved = half.operands;
  std::erase_if(saved, [&](const Value& x) { return std::ranges::count(given, x) > 0; });
  return {marked(whole.parameters(), inverted(linear)),
          marked(whole.results(), inverted(linear_results)), whole.effects(), half, saved};
}

// Branches.

/// The results of an `If` that hold residuals. The branches share those of equal types.
class Slots {
 public:
  AxisList places_for(const Values& saved) {
    AxisList places;
    for (const Value& x : saved) {
      const Type type = fit_to_leave(x).type();
      int place = 0;
      while (place < std::ssize(types) &&
             (types[place] != type || std::ranges::count(places, place) > 0)) {
        ++place;
      }
      if (place == std::ssize(types)) types.push_back(type);
      places.push_back(place);
    }
    return places;
  }

  [[nodiscard]] Values filled(const AxisList& places, const Values& saved) const {
    Values values;
    values.reserve(types.size());
    for (const Type& type : types) values.push_back(zeros(type));
    for (std::size_t i = 0; i < saved.size(); ++i) values[places[i]] = fit_to_leave(saved[i]);
    return values;
  }

  std::vector<Type> types;
};

Values split_branches(const If& op, const Mixed& mixed) {
  if (mixed.linear[0]) refuse_nonlinear(*mixed.node);
  const Values& operands = mixed.node->operands();
  const Mask linear = rest_of(mixed.linear, 1);
  const auto halves_of = [&](const Function& branch) {
    const Roles roles = {.at_hand = marked(branch.parameters(), inverted(linear)),
                         .invariant = marked(branch.parameters(), rest_of(mixed.invariant, 1)),
                         .varying = mixed.varying};
    return halve(branch, linear, roles, mixed.linear_results, op.types.size());
  };
  const Halves yes = halves_of(*op.then_branch);
  const Halves no = halves_of(*op.else_branch);
  Slots slots;
  const AxisList yes_places = slots.places_for(yes.saved);
  const AxisList no_places = slots.places_for(no.saved);

  const If primal = {yes.primal(joined(yes.primal_results, slots.filled(yes_places, yes.saved))),
                     no.primal(joined(no.primal_results, slots.filled(no_places, no.saved))),
                     joined(marked(op.types, inverted(mixed.linear_results)), slots.types),
                     op.symbols};
  const Values primals =
      primal.types.empty() && op.symbols.empty()
          ? Values()
          : results_of(make_node(primal, marked(operands, inverted(mixed.linear))));

  const Values residuals = rest_of(primals, yes.primal_results.size());
  const std::vector<Type> types = marked(op.types, mixed.linear_results);
  const auto builder = [&](const Function& branch, const Halves& halves, const AxisList& places) {
    return [&](Effects& effects) {
      Values results =
          halves.build_linear(joined(branch.parameters(), halves.saved),
                              joined(rest_of(operands, 1), pick(residuals, places)), effects);
      // The primal node has bound the extents in which the branches differ.
      for (std::size_t i = 0; i < types.size(); ++i)
        results[i] = reshape(results[i], types[i].shape);
      return results;
    };
  };
  Effects none;
  const Values tangents = cond(operands[0], builder(*op.then_branch, yes, yes_places),
                               builder(*op.else_branch, no, no_places), none, Extents::fixed);
  return interleaved(mixed.linear_results, tangents, primals);
}

// Loops.

/// The captured operands, and the carried ones that no step changes.
Mask constant_operands(const Scan& op, const Values& operands) {
  Mask constant(op.carried + op.scanned, false);
  for (int i = 0; i < op.carried; ++i) {
    const Value& x = op.body->parameters()[i];
    constant[i] = op.body->results()[i] == x && operands[i].type() == x.type();
  }
  constant.resize(operands.size(), true);
  return constant;
}

Halves halve_step(const Scan& op, const Mixed& mixed, const Mask& linear, const Mask& constant) {
  Roles roles = {.varying = mixed.varying, .own = {op.symbols.begin(), op.symbols.end()}};
  for (int i = 0; i < std::ssize(linear); ++i) {
    if (linear[i]) continue;
    if (constant[i]) roles.invariant.push_back(op.body->parameters()[i]);
    if (constant[i] || i >= op.carried) roles.at_hand.push_back(op.body->parameters()[i]);
  }
  Halves halves = halve(*op.body, linear, roles, mixed.linear_results, op.carried);
  const std::set<Symbol> used = free_symbols(halves.linear.function);
  if (std::ranges::any_of(op.symbols, [&](const Symbol& x) { return used.contains(x); })) {
    fail(
        "{}reverse mode cannot pass through a carried value that changes extent; give it a fixed "
        "extent, and write to it with scatter",
        message_prefix(mixed.node->origin()));
  }
  return halves;
}

/// Gives the primal results, then a stack of each saved value.
Values primal_scan(Scan op, const Values& operands, const Mask& linear, const Halves& halves) {
  op.scanned -= count_marks(linear, op.carried, op.carried + op.scanned);
  op.carried -= count_marks(linear, 0, op.carried);
  Values results = halves.primal_results;
  AxisList places = axis_range(0, static_cast<int>(results.size()));
  for (const Value& x : halves.saved) {
    const auto stacked = std::find(results.begin() + op.carried, results.end(), x);
    places.push_back(static_cast<int>(stacked - results.begin()));
    if (stacked == results.end()) results.push_back(fit_to_leave(x));
  }
  if (results.empty()) return {};
  op.body = halves.primal(results);
  return pick(results_of(make_node(op, marked(operands, inverted(linear)))), places);
}

Values split_scan(const Scan& op, const Mixed& mixed) {
  const Values& operands = mixed.node->operands();
  const Values& parameters = op.body->parameters();
  Mask linear = mixed.linear;
  add_marks(linear, mixed.linear_results, op.carried);
  Mask constant = constant_operands(op, operands);
  for (int i = 0; i < op.carried; ++i) constant[i] = constant[i] && !linear[i];
  const Halves halves = halve_step(op, mixed, linear, constant);
  const Values primals = primal_scan(op, operands, linear, halves);

  const Mask is_read = mask_of(parameters, [&](const Value& x) {
    return std::ranges::count(halves.linear.operands, x) > 0;
  });
  const auto slices = [&](const Values& all) {
    return marked(all, is_read, op.carried, op.carried + op.scanned);
  };
  const Values keys = joined(joined(marked(parameters, linear, 0, op.carried), slices(parameters)),
                             joined(halves.saved, marked(parameters, constant)));
  const auto step = [&](const Values& given, Effects& effects) {
    return halves.build_linear(keys, joined(given, marked(operands, constant)), effects);
  };
  const Values stacks = joined(slices(operands), rest_of(primals, halves.primal_results.size()));
  Effects none;
  Values tangents = scan(marked(operands, linear, 0, op.carried), {stacks, op.length, op.reverse},
                         step, none, Extents::fixed);
  if (!tangents.empty()) tangents = hoist_products(tangents.front().node);
  return interleaved(mixed.linear_results, tangents, primals);
}

/// A scan of `bound` steps, each of which is skipped once the condition fails.
Scan as_scan(const While& op, const Node& node) {
  if (!op.bound) {
    fail(
        "{}reverse mode through a while loop needs a bound on its trips: give it one, "
        "as in while_loop(condition, body, initial, {{.bound = n}})",
        message_prefix(node.origin()));
  }
  const Values parameters = parameters_for(op.body->parameters());
  const Values kept = parameters_for(parameters);
  const std::size_t carried = node.types().size();
  If step = {op.body, region_of({kept, first_of(kept, carried)}), node.types()};
  for (const Symbol& symbol : op.symbols) {
    const Symbol& next = step.symbols.emplace_back(Symbol::extent(symbol.name(), symbol.likely()));
    for (Type& type : step.types) std::ranges::replace(type.shape, Expr(symbol), Expr(next));
  }
  Effects effects;
  const Values results = make_control(step, joined({parameters[0]}, parameters), effects);
  return {.body = region_of({parameters, results, effects}),
          .carried = static_cast<int>(carried),
          .length = max(*op.bound, 0),
          .symbols = op.symbols};
}

Values split_node(const Mixed& mixed) {
  const Node& node = *mixed.node;
  if (const auto* op = node.as<If>()) return split_branches(*op, mixed);
  if (const auto* op = node.as<Scan>()) return split_scan(*op, mixed);
  return split_scan(as_scan(*node.as<While>(), node), mixed);
}

Function split_nodes(const Function& f, const Roles& roles) {
  const auto has_regions = [](const NodePtr& node) { return is_control_flow(node->op()); };
  if (std::ranges::none_of(f.nodes(), has_regions)) return f;
  const Reach linear = reach_of(f, roles.linear);
  const std::unordered_set<Value> invariant = invariant_values(f, roles);
  const auto is_invariant = [&](const Value& x) { return invariant.contains(x); };
  StandIns latest;
  for (const NodePtr& node : f.nodes()) {
    if (linear.ragged.contains(node.get())) refuse_nonlinear(*node);
    const Values results = results_of(node);
    const OriginScope scope(node->origin());
    const NodePtr updated = latest.updated(node);
    const Mask operands = linear.of(node->operands());
    latest.set(results,
               has_regions(node) && has_mark(operands)
                   ? split_node({updated, operands, mask_of(node->operands(), is_invariant),
                                 linear.of(results), roles.varying})
                   : results_of(updated));
  }
  return {f.parameters(), latest.of(f.results()), latest.updated(f.effects())};
}

}  // namespace

Function split(const Function& f, const Values& linear) {
  return split_nodes(f, {.linear = linear});
}

}  // namespace plait::transform
