#include "driver/model.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/proto/metadata.hpp"

namespace plait {
namespace {

Extent describe(const sym::Expr& extent) { return {extent.constant(), to_string(extent)}; }

std::vector<Port> describe(const driver::PortNames& names, const std::vector<ir::Value>& values) {
  std::vector<Port> ports;
  for (const ir::Value& value : values) {
    const auto& [name, axes] = names.at(ports.size());
    Port& port = ports.emplace_back(Port{name, value.dtype(), {}, axes});
    for (const sym::Expr& extent : value.shape()) port.shape.push_back(describe(extent));
  }
  return ports;
}

std::int64_t count_weights(const ir::Function& function) {
  std::int64_t count = 0;
  for (const ir::NodePtr& node : function.nodes()) {
    const auto* constant = node->as<ir::Constant>();
    if (constant != nullptr && constant->value.size() > 1) count += constant->value.size();
    if (!is_control_flow(node->op())) continue;
    for (const auto& [name, region] : regions_of(node->op())) count += count_weights(*region);
  }
  return count;
}

Model::State state_of(ir::Function function, const driver::PortNames& inputs,
                      const driver::PortNames& outputs) {
  Model::State state = {.graph = std::move(function)};
  state.inputs = describe(inputs, state.function().parameters());
  state.outputs = describe(outputs, state.function().results());
  return state;
}

}  // namespace

namespace driver {

PortNames names_of(const std::vector<Port>& ports) {
  PortNames names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back({port.name, port.axes});
  return names;
}

Model make_model(ir::Function function, const PortNames& inputs, const PortNames& outputs) {
  Model::State state = state_of(std::move(function), inputs, outputs);
  state.parameter_count = count_weights(state.function());
  state.roles.built_in.emplace();
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

Model make_model(onnx::Imported imported) {
  Model::State state = {.inputs = imported.inputs, .outputs = imported.outputs};
  if (imported.function) {
    state = state_of(*imported.function, names_of(imported.inputs), names_of(imported.outputs));
  }
  state.obstacle = std::move(imported.obstacle);
  state.guards = std::move(imported.guards);
  state.optional_inputs = std::move(imported.optional_inputs);
  state.settings = std::move(imported.settings);
  state.parameter_count = imported.parameter_count;
  state.source = std::move(imported.source);
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

Model make_model(plait_file::Contents contents) {
  Model::State state =
      state_of(std::move(contents.function), names_of(contents.inputs), names_of(contents.outputs));
  state.parameter_count = contents.parameter_count;
  state.weights = std::move(contents.weights);
  state.unfolded = std::move(contents.unfolded);
  state.metadata = std::move(contents.metadata);
  state.roles = std::move(contents.roles);
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

}  // namespace driver

const ir::Function& Model::State::function() const {
  if (!graph) fail("the model has no single graph, so it can only be run: {}", obstacle);
  return *graph;
}

Model::Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::vector<Port>& Model::inputs() const { return state_->inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs; }
std::int64_t Model::parameter_count() const { return state_->parameter_count; }

Metadata Model::metadata() const {
  return state_->source ? onnx::read_metadata(*state_->source) : state_->metadata;
}

Extent Model::operation_count(const std::map<std::string, std::int64_t>& dims) const {
  if (!state_->graph) return {std::nullopt, "unknown"};
  const std::vector<sym::Symbol> symbols = state_->function().parameter_symbols();
  sym::Substitution values;
  for (const auto& [name, value] : dims) {
    const auto found = std::ranges::find(symbols, name, &sym::Symbol::name);
    if (found == symbols.end()) {
      fail("the model has no symbol \"{}\"; it has [{}]", name,
           join(symbols, ", ", std::mem_fn(&sym::Symbol::name)));
    }
    values.emplace(*found, value);
  }
  return describe(substitute(ir::operation_count(state_->function()), values));
}

}  // namespace plait
