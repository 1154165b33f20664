#include "driver/session/reimport.hpp"

#include <utility>
#include <vector>

#include "driver/model.hpp"
#include "ir/build.hpp"

namespace plait::driver {
namespace {

/// An expression for each name of an extent of the inputs.
std::map<std::string, ir::Expr> input_extents(const Model::State& state) {
  std::map<std::string, ir::Expr> extents;
  if (state.graph) {
    for (const ir::Symbol& symbol : state.graph->parameter_symbols()) {
      extents.emplace(symbol.name(), symbol);
    }
  }
  for (const Port& port : state.inputs) {
    for (const Extent& extent : port.shape) {
      if (!extent.size) extents.try_emplace(extent.text, ir::Symbol::extent(extent.text));
    }
  }
  return extents;
}

onnx::Imported import_with(const Model::State& state,
                           const std::map<std::string, ir::Expr>& extents) {
  std::vector<ir::Value> inputs;
  for (const Port& port : state.inputs) {
    // Only the importer can tell a scalar from an input whose rank is not given.
    if (port.shape.empty()) continue;
    ir::Type type = {port.dtype};
    for (const Extent& extent : port.shape) {
      type.shape.push_back(extent.size ? ir::Expr(*extent.size) : extents.at(extent.text));
    }
    inputs.push_back(ir::parameter(port.name, type));
  }
  onnx::Imported imported = import_for_inputs(state.source.value(), inputs);
  const ir::Function f = imported.function.value();

  std::map<std::string, ir::Value> by_name;
  for (const ir::Value& x : f.parameters()) by_name.emplace(x.node->origin().label, x);
  inputs.clear();
  for (const Port& port : state.inputs) inputs.push_back(by_name.at(port.name));
  imported.function = {std::move(inputs), f.results(), f.effects()};
  return imported;
}

}  // namespace

bool has_graph_for_each_size(const Model& model) {
  const Model::State& state = model.state();
  return !state.graph || !state.guards.outcomes.empty() || state.guards.has_uncounted_parts;
}

Model reimport(const Model& model, const std::vector<ir::Value>& inputs) {
  Model::State state = model.state();
  onnx::Imported imported = import_for_inputs(state.source.value(), inputs);
  state.graph = std::move(imported.function);
  state.settings = std::move(imported.settings);
  state.guards.has_uncounted_parts = imported.guards.has_uncounted_parts;
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

Reimported reimport(const Model& model, const std::map<std::string, std::int64_t>& sizes) {
  const Model::State& state = model.state();
  if (!state.source || !has_graph_for_each_size(model)) return {model};

  std::map<std::string, ir::Expr> extents = input_extents(state);
  std::set<std::string> fixed;
  for (const auto& [name, size] : sizes) {
    if (!extents.contains(name)) continue;
    extents[name] = size;
    fixed.insert(name);
  }
  if (fixed.empty()) return {model};
  onnx::Imported imported = import_with(state, extents);
  imported.inputs = state.inputs;
  imported.outputs = state.outputs;
  imported.parameter_count = state.parameter_count;
  Model::State fresh = make_model(std::move(imported)).state();
  fresh.roles = state.roles;
  return {Model(std::make_shared<const Model::State>(std::move(fresh))), std::move(fixed)};
}

}  // namespace plait::driver
