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

ir::Function import_with(const Model::State& state,
                         const std::map<std::string, ir::Expr>& extents) {
  onnx::StandIns inputs;
  for (const Port& port : state.inputs) {
    // Only the importer can tell a scalar from an input whose rank is not given.
    if (port.shape.empty()) continue;
    ir::Type type = {port.dtype};
    for (const Extent& extent : port.shape) {
      type.shape.push_back(extent.size ? ir::Expr(*extent.size) : extents.at(extent.text));
    }
    inputs.emplace(port.name, ir::parameter(port.name, type));
  }
  const ir::Function f = import_onto(state.source.value(), {}, inputs);
  for (const ir::Value& scalar : f.parameters())
    inputs.emplace(scalar.node->origin().label, scalar);

  std::vector<ir::Value> parameters;
  parameters.reserve(inputs.size());
  for (const Port& port : state.inputs) parameters.push_back(inputs.at(port.name));
  return {std::move(parameters), f.results(), f.effects()};
}

}  // namespace

Reimported reimport(const Model& model, const std::map<std::string, std::int64_t>& sizes) {
  const Model::State& state = model.state();
  const bool serves_all_sizes = state.graph && state.guards.outcomes.empty();
  if (!state.source || serves_all_sizes) return {model};

  std::map<std::string, ir::Expr> extents = input_extents(state);
  std::set<std::string> fixed;
  for (const auto& [name, size] : sizes) {
    if (!extents.contains(name)) continue;
    extents[name] = size;
    fixed.insert(name);
  }
  if (fixed.empty()) return {model};
  onnx::Imported imported = {.function = import_with(state, extents),
                             .inputs = state.inputs,
                             .outputs = state.outputs,
                             .parameter_count = state.parameter_count,
                             .source = *state.source};
  return {make_model(std::move(imported)), std::move(fixed)};
}

}  // namespace plait::driver
