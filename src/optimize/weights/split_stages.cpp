#include "optimize/weights/split_stages.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>

#include "ir/packed/rounded_blocks.hpp"
#include "ir/weights/facts.hpp"
#include "optimize/weights/repacked.hpp"
#include "optimize/weights/without_growth.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

Value parameter_in_place_of(const Value& x) {
  const ir::OriginScope scope(x.node->origin());
  return ir::make(ir::Parameter{x.type()});
}

/// `f` with a further parameter for each weight. `positions` gets those of the weights. From
/// `first_given` on, they are parameters of `f` already.
ir::Function with_weights_as_parameters(const ir::Function& f, int first_given,
                                        std::vector<int>& positions) {
  std::vector<Value> parameters = f.parameters();
  std::map<int, Value> added;
  const ir::Function g = rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node&) {
    const auto* weight = node->as<ir::Weight>();
    if (weight == nullptr) return results_of(node);
    if (weight->position >= first_given) {
      return std::vector{f.parameters().at(weight->position - first_given)};
    }
    const auto [entry, is_new] = added.try_emplace(weight->position);
    if (is_new) {
      entry->second = parameters.emplace_back(parameter_in_place_of({node}));
      positions.push_back(weight->position);
    }
    return std::vector{entry->second};
  });
  return {std::move(parameters), g.results(), g.effects()};
}

/// `f` with a further parameter for each of `values`.
ir::Function given(const ir::Function& f, const std::vector<Value>& values) {
  std::vector<Value> parameters = f.parameters();
  std::unordered_map<const ir::Node*, std::vector<Value>> stand_ins;
  for (const Value& x : values) {
    std::vector<Value>& results = stand_ins[x.node.get()];
    results.resize(x.node->types().size());
    results[x.index] = parameters.emplace_back(parameter_in_place_of(x));
  }
  const ir::Function g = rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& old) {
    std::vector<Value> results = results_of(node);
    const auto found = stand_ins.find(&old);
    for (std::size_t i = 0; found != stand_ins.end() && i < results.size(); ++i) {
      if (found->second[i].node) results[i] = found->second[i];
    }
    return results;
  });
  return {std::move(parameters), g.results(), g.effects()};
}

}  // namespace

Stages split_stages(const ir::Function& f, const SplitOptions& options) {
  std::vector<Value> ahead = worth_storing(f, rewrite::constant_nodes(f), options.widening);
  if (options.compact) ahead = without_growth(ahead);
  std::erase_if(ahead, ir::is_stored);
  // The optimizer has found these panels worth rounding in each call.
  std::erase_if(ahead, [](const Value& x) {
    const std::optional<ir::TileRounding> rounding = ir::TileRounding::of(*x.node);
    return rounding && rounding->panel_width;
  });
  ahead = without_packed_in_call(f, std::move(ahead), options.packing);
  // In the order of the graph, which is mostly that of the model's file.
  std::ranges::reverse(ahead);
  const ir::Function rest = given(f, ahead);
  remark_on_repacked_weights(rest, ahead, options.compact);

  WeightRoutes routes;
  ir::Function prepare =
      with_weights_as_parameters({{}, ahead}, std::numeric_limits<int>::max(), routes.prepared);
  ir::Function run = with_weights_as_parameters(rest, options.stored, routes.kept);
  std::vector<Value> packed = ahead;
  const std::size_t first_kept = rest.parameters().size();
  for (std::size_t i = 0; i < routes.kept.size(); ++i) {
    packed.push_back(ir::make(ir::Weight{run.parameters()[first_kept + i].type(), routes.kept[i]}));
  }
  routes.unpackings = find_unpackings(packed);
  return {std::move(prepare), std::move(run), std::move(routes)};
}

}  // namespace plait::optimize
