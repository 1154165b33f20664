#include "formats/onnx/weights.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <ranges>
#include <set>

#include "base/dtype.hpp"
#include "formats/onnx/functions.hpp"
#include "formats/onnx/order.hpp"

namespace plait::onnx {
namespace {

using Names = std::set<std::string_view>;
using Nodes = std::vector<const NodeProto*>;

/// The inputs of `op`, from position `first` to before `end`, are shapes, quantizations or
/// statistics.
struct Settings {
  std::string_view op;
  std::size_t first;
  std::size_t end = std::numeric_limits<std::size_t>::max();
};

constexpr auto settings_of_ops = std::to_array<Settings>({
    {"BatchNormalization", 3},
    {"ConstantOfShape", 0},
    {"DequantizeLinear", 1},
    {"DynamicQuantizeMatMul", 1, 4},
    {"Expand", 1},
    {"GatherBlockQuantized", 2},
    {"MatMulIntegerToFloat", 1, 6},
    {"MatMulNBits", 1, 5},
    {"NonMaxSuppression", 2},
    {"OneHot", 1},
    {"Pad", 1},
    {"QGemm", 1},
    {"QLinearAdd", 1},
    {"QLinearAveragePool", 1},
    {"QLinearConcat", 0},
    {"QLinearConv", 1},
    {"QLinearGlobalAveragePool", 1},
    {"QLinearLeakyRelu", 1},
    {"QLinearMatMul", 1},
    {"QLinearMul", 1},
    {"QLinearSigmoid", 1},
    {"QLinearSoftmax", 1},
    {"QLinearWhere", 1},
    {"QuantizeLinear", 1},
    {"Range", 0},
    {"Reshape", 1},
    {"Resize", 1},
    {"Slice", 1},
    {"Split", 1},
    {"Squeeze", 1},
    {"Tile", 1},
    {"TopK", 1},
    {"Unsqueeze", 1},
    {"Upsample", 1},
});

/// In order of dependency, those of a subgraph before the node that has it. Names that several
/// subgraphs use are taken for one, which at worst keeps a weight from training.
void list_nodes(const GraphProto& graph, bool is_nested, Nodes& nodes) {
  for (const NodeProto* node : dependency_order(graph, is_nested)) {
    for (const AttributeProto& attribute : node->attributes) {
      if (attribute.graph) list_nodes(*attribute.graph, true, nodes);
    }
    nodes.push_back(node);
  }
}

/// The inputs of which the node needs more than the type.
std::span<const std::string_view> inputs_read(const NodeProto& node) {
  if (node.op_type == "Shape" || node.op_type == "Size") return {};
  return std::span(node.inputs).first(node.op_type == "CastLike" ? 1 : node.inputs.size());
}

bool contains_any(const Names& names, std::span<const std::string_view> candidates) {
  return std::ranges::any_of(
      candidates, [&](std::string_view name) { return !name.empty() && names.contains(name); });
}

/// The values that depend on the elements of the model's inputs.
Names find_activations(const GraphProto& graph, const Nodes& nodes) {
  Names activations;
  for (const GraphProto* part : graphs_within(graph)) {
    for (const ValueInfoProto* input : inputs_of(*part, false)) activations.insert(input->name);
  }
  for (const NodeProto* node : nodes) {
    if (node->op_type == "If" || contains_any(activations, inputs_read(*node))) {
      activations.insert(node->outputs.begin(), node->outputs.end());
    }
  }
  return activations;
}

/// A dynamically quantized product is scaled back by the scale that was measured on its input,
/// times that of its weights. These are the factors of such products.
Names find_dynamic_scales(const Nodes& nodes) {
  Names measured;
  Names factors;
  for (const NodeProto* node : nodes) {
    if (node->op_type == "DynamicQuantizeLinear" && node->outputs.size() > 1) {
      measured.insert(node->outputs[1]);
    } else if (node->op_type == "Mul" && contains_any(measured, node->inputs)) {
      factors.insert(node->inputs.begin(), node->inputs.end());
    }
  }
  return factors;
}

/// The settings of ops, and what they are made from. The search stops at activations: a scale or a
/// count that is measured on one does not pin all the layers before it.
Names find_settings(const GraphProto& graph, const Nodes& nodes) {
  const Names activations = find_activations(graph, nodes);
  Names settings = find_dynamic_scales(nodes);
  for (const NodeProto* node : std::views::reverse(nodes)) {
    const std::span inputs = inputs_read(*node);
    const auto* const row = std::ranges::find(settings_of_ops, node->op_type, &Settings::op);
    const bool makes_a_setting =
        contains_any(settings, node->outputs) && !contains_any(activations, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool is_listed = row != settings_of_ops.end() && i >= row->first && i < row->end;
      if (is_listed || makes_a_setting) settings.insert(inputs[i]);
    }
  }
  return settings;
}

std::map<std::string_view, int> count_uses(const Nodes& nodes) {
  std::map<std::string_view, int> uses;
  for (const NodeProto* node : std::views::reverse(nodes)) {
    const bool is_alias = node->op_type == "Identity" && !node->outputs.empty();
    const int count = is_alias ? uses[node->outputs.front()] : 1;
    for (const std::string_view input : inputs_read(*node)) uses[input] += count;
  }
  return uses;
}

void append_signature(const GraphProto& graph, std::string& text) {
  for (const NodeProto& node : graph.nodes) {
    text += fmt::format("{} = {}({})", fmt::join(node.outputs, ","), node.op_type,
                        fmt::join(node.inputs, ","));
    for (const AttributeProto& attribute : node.attributes) {
      text += fmt::format(" {}={};{:08x};{};{}", attribute.name, attribute.integer,
                          std::bit_cast<std::uint32_t>(attribute.real), attribute.text,
                          fmt::join(attribute.integers, ","));
      if (attribute.graph) append_signature(*attribute.graph, text);
    }
    text += '\n';
  }
}

}  // namespace

std::vector<const TensorProto*> named_initializers(const GraphProto& graph) {
  const std::vector<const GraphProto*> graphs = graphs_within(graph);
  std::map<std::string_view, int> counts;
  for (const ValueInfoProto& input : graph.inputs) ++counts[input.name];
  for (const GraphProto* part : graphs) {
    for (const TensorProto& tensor : part->initializers) ++counts[tensor.name];
    for (const auto& tensor : part->sparse_initializers) ++counts[tensor.values.name];
  }
  std::vector<const TensorProto*> named;
  for (const GraphProto* part : graphs) {
    for (const TensorProto& tensor : part->initializers) {
      if (part == &graph || counts[tensor.name] == 1) named.push_back(&tensor);
    }
  }
  return named;
}

std::vector<Weight> list_weights(const Source& source) {
  const InlinedModel inlined(source);
  Nodes nodes;
  list_nodes(inlined.graph(), false, nodes);
  const Names settings = find_settings(inlined.graph(), nodes);
  std::map<std::string_view, int> uses = count_uses(nodes);

  Storage storage = source.storage;
  std::vector<Weight> weights;
  const GraphProto graph = parse_model(source.bytes).graph;
  for (const TensorProto* named : named_initializers(graph)) {
    const TensorProto& tensor = *named;
    const Array value = stored_array(tensor, storage);
    const bool is_trainable =
        is_float(value.dtype()) && !value.shape().empty() && !settings.contains(tensor.name);
    weights.push_back({std::string(tensor.name), value, uses[tensor.name], is_trainable});
  }
  return weights;
}

std::string graph_signature(const Source& source) {
  std::string text;
  append_signature(InlinedModel(source).graph(), text);
  return text;
}

}  // namespace plait::onnx
