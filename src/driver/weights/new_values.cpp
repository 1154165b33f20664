#include "driver/weights/new_values.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "driver/session/reimport.hpp"
#include "driver/weights/built_in.hpp"
#include "driver/weights/unmerge.hpp"
#include "driver/weights/weight_roles.hpp"
#include "driver/weights/weights.hpp"
#include "formats/onnx/weights/write.hpp"
#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::driver {
namespace {

Model onnx_with_values(const Model& model, const NamedArrays& values) {
  Model::State state = model.state();
  state.source = onnx::source_with_weights(state.source.value(), values);
  const Model edited(std::make_shared<const Model::State>(state));
  return state.graph ? reimport(edited, state.graph->parameters()) : edited;
}

void require_replaceable(const Weight& weight, const Array& value) {
  // Running statistics do not train, but nothing is built from their values either.
  if (is_read_by_importer(weight)) {
    fail("weight \"{}\" cannot be replaced: it is a setting, on which the graph may rely",
         weight.name);
  }
  if (value.dtype() != weight.value.dtype() || value.shape() != weight.value.shape()) {
    fail("weight \"{}\" is {}, but got {}", weight.name, type_text(weight.value), type_text(value));
  }
}

}  // namespace

Model with_values(const Model& model, const NamedArrays& values) {
  if (model.state().source) return onnx_with_values(model, values);
  std::vector<Weight> weights = weights_of(model);
  const WeightIndex index(weights);
  const std::map<std::string, Array> given(values.begin(), values.end());
  for (Weight& weight : weights) {
    if (given.contains(weight.name)) weight.value = given.at(weight.name).copy();
  }
  const auto replace = [&](const ir::NodePtr& node, const ir::NodePtr&, ir::Effects&) {
    const auto* op = node->as<ir::Constant>();
    const auto found = op == nullptr ? std::nullopt : index.find(node->origin().label, op->value);
    if (!found || !given.contains(weights[*found].name)) return results_of(node);
    return std::vector{ir::constant(weights[*found].value)};
  };
  Model::State state = model.state();
  state.graph = rewrite::rebuild_deeply(state.unfolded.value_or(state.function()), replace);
  state.unfolded.reset();
  state.stored.reset();
  state.weights = std::move(weights);
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

Model with_tuned_values(const Model& model, NamedArrays values) {
  if (values.empty()) return model;
  const Model split = unmerged(model);
  const std::vector<WeightRole> roles = roles_of(split);
  const std::map<std::string, Array> given(values.begin(), values.end());
  for (const auto& entry : given) {
    const auto role = std::ranges::find_if(
        roles, [&](const WeightRole& other) { return other.weight.name == entry.first; });
    if (role == roles.end()) fail("the model has no weight \"{}\"", entry.first);
    require_not_built_in(split, {role->weight});
    require_replaceable(role->weight, entry.second);
  }
  for (const WeightRole& role : roles) {
    if (!role.tie || given.contains(role.weight.name)) continue;
    const auto leader = given.find(roles[role.tie->leader].weight.name);
    if (leader != given.end())
      values.emplace_back(role.weight.name, role.tie->follow(leader->second));
  }
  return keeping_roles(with_values(split, values), roles);
}

}  // namespace plait::driver
