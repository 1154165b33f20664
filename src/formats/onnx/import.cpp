#include "formats/onnx/import.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/errors.hpp"
#include "formats/onnx/proto/functions.hpp"
#include "formats/onnx/proto/order.hpp"
#include "formats/onnx/scope.hpp"
#include "formats/onnx/weights/weights.hpp"

namespace plait::onnx {
namespace {

using InputList = std::vector<const ValueInfoProto*>;

/// How many nodes one import may visit: so many, and so many more for each node of the model.
constexpr std::int64_t least_allowance = 100'000;
constexpr std::int64_t allowance_for_each_node = 256;

Value result_for(const ValueInfoProto& output, const Item& item) {
  if (nibble_dtype(output.data_type)) {
    fail("output \"{}\": int4 and uint4 are supported only inside a model", output.name);
  }
  const auto* tensor = item.as<Value>();
  if (tensor != nullptr && !item.is_present) return *tensor;
  throw Unsupported(fmt::format(
      "output \"{}\": only tensors are supported, not sequences or optionals", output.name));
}

/// One attempt at a function. It may throw `Restart`.
class Importer {
 public:
  Importer(const InlinedModel& model, const Source& source, Inputs inputs)
      : graph_(model.graph()),
        state_{source, 0, std::move(inputs), {}, least_allowance},
        scope_(graph_, region_) {
    const Opsets& opsets = model.proto().opsets;
    if (const auto opset = opsets.find(""); opset != opsets.end()) state_.opset = opset->second;
    for (const GraphProto* graph : graphs_within(graph_)) {
      state_.allowance += allowance_for_each_node * std::ssize(graph->nodes);
    }
  }

  /// The function takes `parameters`, which are the inputs or the initializers of their labels,
  /// and then `inputs`.
  ir::Function import(const InputList& inputs, const Values& parameters = {}) {
    if (!parameters.empty()) add_parameters(parameters);
    for (const ValueInfoProto* input : inputs) scope_.add_input(*input);
    state_.inputs.bind_arguments();
    const Items outputs = scope_.import();
    Values results;
    std::ranges::transform(graph_.outputs, outputs, std::back_inserter(results), result_for);
    Values taken = ir::joined(parameters, state_.inputs.parameters());
    std::erase_if(taken, [](const Value& x) { return x.as<ir::Parameter>() == nullptr; });
    ir::Function function(taken, results, effects_);
    state_.inputs.require(function.effects().checks);
    return function;
  }

  [[nodiscard]] Guards guards() const {
    Guards guards = state_.inputs.guards();
    // Running again after a failure would draw again, and so favour the draws that do not fail.
    if (!state_.draws.empty()) guards.assumes_data = false;
    return guards;
  }
  [[nodiscard]] const Inputs& inputs() const { return state_.inputs; }
  [[nodiscard]] const std::set<std::string>& settings() const {
    return state_.initializers.settings;
  }
  [[nodiscard]] const Storage& storage() const { return state_.source.storage; }

 private:
  void add_parameters(const Values& parameters) {
    std::map<std::string_view, const TensorProto*> initializers;
    for (const TensorProto* tensor : named_initializers(graph_)) {
      initializers.emplace(tensor->name, tensor);
    }
    for (const Value& x : parameters) {
      const std::string& name = x.node->origin().label;
      if (const auto found = initializers.find(name); found != initializers.end()) {
        state_.replaced.emplace(found->second, x);
      } else {
        scope_.define(name, x);
      }
    }
  }

  const GraphProto& graph_;
  ModelState state_;
  ir::Effects effects_;
  RegionState region_ = {state_, effects_};
  Scope scope_;
};

Port stated_port(const ValueInfoProto& info, bool is_input, const std::string& obstacle) {
  Port port = {std::string(info.name)};
  if (obstacle.empty()) return port;
  if (!info.is_tensor || info.data_type == 0) {
    fail("{}; and \"{}\" is not stated to be a tensor of some element type", obstacle, info.name);
  }
  port.dtype = to_dtype(info.data_type);
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>{})) {
    const std::size_t axis = port.shape.size();
    if (dimension.value >= 0) {
      port.shape.push_back({dimension.value, std::to_string(dimension.value)});
    } else if (is_input || is_named(dimension)) {
      port.shape.push_back({std::nullopt, dimension_name(dimension, info.name, axis)});
    } else {
      port.shape.push_back({std::nullopt, fmt::format("{} #{}", info.name, axis)});
    }
  }
  return port;
}

/// Also reads all external data, so that a later import finds the files as they are now.
std::int64_t count_stored_elements(const GraphProto& main, Storage& storage) {
  std::int64_t count = 0;
  const auto add = [&](const TensorProto& tensor) {
    try {
      if (tensor.is_external) stored_array(tensor, storage);
      return Array::view(DType::u8, tensor.dims, nullptr).size();
    } catch (const Error& error) {
      fail("initializer \"{}\": {}", tensor.name, error.what());
    }
  };
  for (const GraphProto* graph : graphs_within(main)) {
    for (const TensorProto& tensor : graph->initializers)
      count = (Expr(count) + add(tensor)).offset();
    for (const auto& tensor : graph->sparse_initializers)
      count = (Expr(count) + add(tensor.values)).offset();
  }
  return count;
}

/// Gives `imported` a function, or else an obstacle.
void import_for_any_arguments(const InlinedModel& model, const InputList& inputs, Pins pins,
                              Imported& imported) {
  Importer importer(model, imported.source, Inputs(nullptr, pins));
  try {
    imported.function = importer.import(inputs);
    imported.guards = importer.guards();
    imported.settings = importer.settings();
  } catch (const Restart& restart) {
    imported.obstacle = restart.reason;
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    // The fault may lie only in what was supposed of the inputs.
    if (importer.guards().outcomes.empty()) {
      if (!importer.inputs().shares_names()) throw;
      import_for_any_arguments(model, inputs, {.separates_names = true}, imported);
      return;
    }
    imported.obstacle = error.what();
  }
  imported.source.storage = importer.storage();
}

Imported import_source(const Source& source) {
  const InlinedModel model(source);
  const GraphProto& graph = model.graph();
  refuse_unsupported_ops(graph, source.definitions);
  if (graph.outputs.empty()) fail("the graph has no outputs");

  Imported imported = {.source = source};
  const InputList inputs = inputs_of(graph, false);
  import_for_any_arguments(model, inputs, {}, imported);
  imported.parameter_count = count_stored_elements(graph, imported.source.storage);
  for (const ValueInfoProto* input : inputs) {
    imported.inputs.push_back(stated_port(*input, true, imported.obstacle));
  }
  for (const ValueInfoProto& output : graph.outputs) {
    imported.outputs.push_back(stated_port(output, false, imported.obstacle));
  }
  // Before version 4 of the format, every initializer had to be listed as an input.
  if (model.proto().ir_version >= 4) {
    for (const auto* input : inputs_of(graph, true))
      imported.optional_inputs.emplace_back(input->name);
  }
  return imported;
}

}  // namespace

Imported import_model(const MappedFile& snapshot, std::optional<std::filesystem::path> path,
                      const ir::Definitions& definitions) {
  return import_source(
      {snapshot.bytes, {snapshot.owner, ExternalData(std::move(path))}, definitions});
}

Specialized specialize(const Source& source, const NamedArrays& arguments, const Observer& observer,
                       bool observes_data) {
  const InlinedModel model(source);
  InputList inputs;
  for (const auto& [name, array] : arguments) {
    inputs.push_back(&*std::ranges::find(model.graph().inputs, name, &ValueInfoProto::name));
  }
  // Each restart has pinned something more.
  for (Pins pins = {.observes_data = observes_data};;) {
    Importer importer(model, source, Inputs(&arguments, pins, observer));
    const Inputs& seen = importer.inputs();
    try {
      ir::Function function = importer.import(inputs);
      return {std::move(function), seen.parameters(), importer.guards()};
    } catch (const Restart&) {
      continue;
    } catch (const Stopped&) {
      throw;
    } catch (const Error& error) {
      if (pins.unboxes_scalars || !seen.has_boxed_scalars()) {
        return {std::nullopt, seen.parameters(), importer.guards(), error.what(), seen.unmet()};
      }
      pins.unboxes_scalars = true;
    }
  }
}

Imported import_for_inputs(const Source& source, const Values& inputs) {
  const InlinedModel model(source);
  InputList others = inputs_of(model.graph(), false);
  for (const Value& x : inputs) {
    std::erase_if(others, [&](const auto* input) { return input->name == x.node->origin().label; });
  }
  Pins pins;
  Importer importer(model, source, Inputs(nullptr, pins));
  try {
    ir::Function function = importer.import(others, inputs);
    Imported imported = {
        .function = std::move(function), .settings = importer.settings(), .source = source};
    imported.guards.has_uncounted_parts = importer.guards().has_uncounted_parts;
    return imported;
  } catch (const Restart& restart) {
    fail("the model has no single graph, so it can only be run: {}", restart.reason);
  }
}

}  // namespace plait::onnx
