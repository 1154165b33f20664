#include "driver/weights/built_in.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "formats/onnx/shapes/tracker.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::driver {
namespace {

/// The floats that decide a shape are at most two for each axis of a batch of volumes.
constexpr std::int64_t most_floats_of_a_shape = 10;

void add_weights_read(const ir::Function& f, const WeightIndex& index, std::vector<bool>& is_read) {
  for (const ir::NodePtr& node : f.nodes()) {
    if (const auto* op = node->as<ir::Constant>()) {
      if (const auto found = index.find(node->origin().label, op->value)) is_read[*found] = true;
    }
    if (!is_control_flow(node->op())) continue;
    for (const auto& [name, region] : regions_of(node->op())) {
      add_weights_read(*region, index, is_read);
    }
  }
}

/// Those of `weights` that an import may have built in, as far as the graph alone tells.
std::set<std::string> seemingly_built_in(const Model::State& model,
                                         const std::vector<Weight>& weights) {
  std::vector<bool> is_read(weights.size());
  add_weights_read(model.unfolded ? *model.unfolded : model.function(), WeightIndex(weights),
                   is_read);
  std::set<std::string> names;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const Weight& weight = weights[i];
    const Array& value = weight.value;
    const bool is_tracked = value.size() <= onnx::Tracker::capacity || value.shape().size() == 1;
    const bool may_be_folded =
        is_read_by_importer(weight) && (is_uniform(value) || (is_tracked && weight.uses > 1));
    if (!weight.is_trainable && (!is_read[i] || may_be_folded)) names.insert(weight.name);
  }
  return names;
}

/// Only traced nodes know a line of a program.
bool is_traced(const ir::Function& f) {
  const auto has_line = [](const ir::NodePtr& node) {
    return node->origin().location.file != nullptr;
  };
  return std::ranges::any_of(f.nodes(), has_line);
}

[[noreturn]] void refuse_built_in(const Weight& weight) {
  fail("weight \"{}\" cannot be replaced: it decides a shape or an index of the model{}",
       weight.name, is_read_by_importer(weight) ? ", or the graph has been built for it" : "");
}

/// For the file of an earlier release, which must be judged by its graph.
void require_not_seemingly_built_in(const Model::State& model, const std::vector<Weight>& weights) {
  const std::set<std::string> names = seemingly_built_in(model, weights);
  for (const Weight& weight : weights) {
    if (names.contains(weight.name)) refuse_built_in(weight);
    if (weight.is_trainable || !is_float(weight.value.dtype()) ||
        weight.value.size() > most_floats_of_a_shape) {
      continue;
    }
    fail(
        "weight \"{}\" cannot be replaced: it may decide a shape, which this .plait file does not "
        "say; convert its ONNX file again",
        weight.name);
  }
}

}  // namespace

bool is_read_by_importer(const Weight& weight) {
  return !weight.is_trainable && (!is_float(weight.value.dtype()) || weight.value.size() == 1);
}

std::optional<std::set<std::string>> built_in_weights(const Model& model,
                                                      const std::vector<Weight>& weights) {
  const Model::State& state = model.state();
  if (!state.source) return state.roles.built_in;
  std::set<std::string> names = seemingly_built_in(state, weights);
  names.insert(state.settings.begin(), state.settings.end());
  return names;
}

void require_not_built_in(const Model& model, const std::vector<Weight>& weights) {
  const Model::State& state = model.state();
  if (std::ranges::all_of(weights, &Weight::is_trainable)) return;
  const auto refuse_any_of = [&](const std::set<std::string>& names) {
    for (const Weight& weight : weights) {
      if (names.contains(weight.name)) refuse_built_in(weight);
    }
  };
  if (state.source) {
    refuse_any_of(state.settings);
  } else if (state.roles.built_in) {
    refuse_any_of(*state.roles.built_in);
  } else if (!is_traced(state.function())) {
    require_not_seemingly_built_in(state, weights);
  }
}

ir::Function with_built_in_marked(const ir::Function& f, const Model& model) {
  const Model::State& state = model.state();
  const std::set<std::string>& names =
      state.roles.built_in ? *state.roles.built_in : state.settings;
  const auto is_setting = [&](const ir::Node& node) {
    const auto* op = node.as<ir::Constant>();
    return op != nullptr && !op->value.shape().empty() && names.contains(node.origin().label);
  };
  if (names.empty() || !any_node(f, is_setting)) return f;
  return rewrite::rebuild_deeply(f, [&](const ir::NodePtr& node, const ir::NodePtr&, ir::Effects&) {
    if (!is_setting(*node)) return results_of(node);
    Origin origin = node->origin();
    origin.label += built_in_mark;
    const ir::OriginScope scope(std::move(origin));
    return std::vector{ir::make(node->op())};
  });
}

}  // namespace plait::driver
