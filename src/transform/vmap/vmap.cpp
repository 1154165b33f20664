#include "transform/vmap/vmap.hpp"

#include "base/error.hpp"
#include "rewrite/instantiate.hpp"
#include "transform/flow.hpp"
#include "transform/vmap/batching.hpp"

namespace plait::transform {
namespace {

using namespace ir;

void require_even_results(const Function& f, const Reach& reach) {
  for (const NodePtr& binder : f.effects().binders) {
    for (const Symbol& symbol : symbols_bound_by(*binder)) {
      const auto has_it = [&](const Value& x) { return mentions_any(x.type(), {symbol}); };
      if (!reach.symbols.contains(symbol) || std::ranges::none_of(f.results(), has_it)) continue;
      fail("{}vmap: the extent \"{}\" would differ along the mapped axis",
           message_prefix(binder->origin()), symbol.name());
    }
  }
}

/// Moves the binders and checks of extents that differ between lanes out of `effects`.
Effects take_ragged(Effects& effects, const Reach& reach) {
  const auto take_from = [](auto& items, const auto& is_ragged) {
    const Mask mask = mask_of(items, is_ragged);
    return marked(std::exchange(items, marked(items, inverted(mask))), mask);
  };
  const auto differs = [&](const Symbol& symbol) { return reach.symbols.contains(symbol); };
  return {
      take_from(effects.binders, [&](const NodePtr& x) { return reach.ragged.contains(x.get()); }),
      take_from(effects.checks,
                [&](const Check& x) { return std::ranges::any_of(x.symbols(), differs); })};
}

/// The nodes whose extents differ between lanes, and all that follows from them, run in a scan.
void map_ragged(const Function& f, const Reach& reach, const Effects& ragged, const Expr& extent,
                StandIns& latest) {
  const auto is_even = [&](const Value& x) { return !reach.ragged.contains(x.node.get()); };
  const Values results = marked(f.results(), inverted(mask_of(f.results(), is_even)));
  Values roots = results;
  for (const NodePtr& binder : ragged.binders) roots.push_back({binder, 0});
  const Part part = extract(Function({}, roots, ragged), roots, is_even);
  const auto build = [&](const Values& operands, Effects& effects) {
    effects.checks = ragged.checks;
    return first_of(rewrite::splice(part.function, operands, effects), results.size());
  };
  const OriginScope scope(ragged.binders.front()->origin());
  latest.set(results,
             lane_by_lane(latest.of(part.operands), reach.of(part.operands), extent, build));
}

}  // namespace

Mask Mapped::mask() const {
  return mask_of(axis_range(0, static_cast<int>(operands.size())),
                 [&](int position) { return is_mapped(position); });
}

Function map_region(const Function& f, const Mask& parameters, const Mask& results,
                    const Expr& extent) {
  const Reach reach = reach_of(f, marked(f.parameters(), parameters));
  require_even_results(f, reach);
  const auto wider = [&](const Value& x) { return joined({extent}, x.shape()); };
  StandIns latest;
  for (const Value& input : marked(f.parameters(), parameters)) {
    const OriginScope scope(input.node->origin());
    latest.set({input}, {make(Parameter{{input.dtype(), wider(input)}})});
  }
  for (const NodePtr& node : f.nodes()) {
    if (node->operands().empty() || reach.ragged.contains(node.get())) continue;
    const OriginScope scope(node->origin());
    const Values originals = results_of(node);
    Values mapped = has_mark(reach.of(node->operands()))
                        ? batching_rule({*node, latest.of(node->operands()), extent})
                        : results_of(latest.updated(node));
    for (const Value& x : marked(originals, reach.of(originals))) {
      mapped[x.index] = with_shape(mapped[x.index], wider(x));
    }
    latest.set(originals, mapped);
  }
  Effects effects = f.effects();
  const Effects ragged = take_ragged(effects, reach);
  effects = latest.updated(effects);
  if (!ragged.binders.empty()) map_ragged(f, reach, ragged, extent, latest);

  Values outputs = latest.of(f.results());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (results[i]) outputs[i] = broadcast_to(outputs[i], wider(f.results()[i]));
  }
  return {latest.of(f.parameters()), std::move(outputs), std::move(effects)};
}

Function vmap(const Function& function, const std::vector<int>& inputs, const Expr& extent) {
  Mask parameters(function.parameters().size(), false);
  for (const int input : inputs) parameters.at(input) = true;
  return map_region(function, parameters, Mask(function.results().size(), true), extent);
}

}  // namespace plait::transform
