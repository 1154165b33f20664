#include <plait/declarations.hpp>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "formats/onnx/proto/order.hpp"
#include "formats/onnx/proto/proto.hpp"
#include "formats/onnx/proto/tensor.hpp"

namespace plait {
namespace {

std::vector<onnx::Dimension> declared_shape(const onnx::ValueInfoProto& info) {
  return info.shape.value_or(std::vector<onnx::Dimension>{});
}

/// Absent if no array can have its element type.
std::optional<Port> declared_port(const onnx::ValueInfoProto& info) {
  Port port = {std::string(info.name)};
  try {
    port.dtype = onnx::to_dtype(info.data_type);
  } catch (const Error&) {
    return std::nullopt;
  }
  for (const auto& [size, name] : declared_shape(info)) {
    port.shape.push_back(size >= 0 ? Extent{size, std::to_string(size)}
                                   : Extent{std::nullopt, std::string(name)});
  }
  return port;
}

/// Also those that no import reads, as in a function that nothing calls.
std::vector<std::filesystem::path> external_locations(const onnx::ModelProto& model) {
  std::set<std::string_view> locations;
  const auto add = [&](const onnx::TensorProto& tensor) {
    const auto location = tensor.external_data.find("location");
    if (location != tensor.external_data.end()) locations.insert(location->second);
  };
  const auto add_sparse = [&](const onnx::SparseTensorProto& tensor) {
    add(tensor.values);
    add(tensor.indices);
  };
  const auto add_all_in = [&](const onnx::GraphProto& outermost) {
    for (const onnx::GraphProto* graph : onnx::graphs_within(outermost)) {
      std::ranges::for_each(graph->initializers, add);
      std::ranges::for_each(graph->sparse_initializers, add_sparse);
      for (const onnx::NodeProto& node : graph->nodes) {
        for (const onnx::AttributeProto& attribute : node.attributes) {
          add(attribute.tensor);
          if (attribute.sparse_tensor) add_sparse(*attribute.sparse_tensor);
        }
      }
    }
  };
  add_all_in(model.graph);
  for (const onnx::FunctionProto& function : model.functions) add_all_in(function.body);
  return {locations.begin(), locations.end()};
}

}  // namespace

Declarations declarations(const Model& model) {
  const Model::State& state = model.state();
  if (!state.source) return {};
  const onnx::ModelProto proto = onnx::parse_model(state.source->bytes);
  Declarations declared = {.external_data = external_locations(proto)};
  for (const auto* ports : {&proto.graph.inputs, &proto.graph.outputs}) {
    for (const onnx::ValueInfoProto& info : *ports) {
      std::vector<std::string> names;
      for (const onnx::Dimension& axis : declared_shape(info)) names.emplace_back(axis.name);
      declared.size_names.emplace(info.name, std::move(names));
    }
  }
  for (const onnx::ValueInfoProto& info : proto.graph.inputs) {
    if (std::ranges::count(state.optional_inputs, info.name) == 0) continue;
    if (const auto port = declared_port(info)) declared.optional_inputs.push_back(*port);
  }
  return declared;
}

}  // namespace plait
