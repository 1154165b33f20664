#include "formats/onnx/weights/dataflow.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>

#include "formats/onnx/proto/order.hpp"

namespace plait::onnx {
namespace {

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
    {"QAttention", 3, 5},
    {"QEmbedLayerNormalization", 8},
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
    {"QMoE", 3, 4},
    {"QMoE", 6, 7},
    {"QMoE", 9, 10},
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

void list_nodes(const GraphProto& graph, bool is_nested, std::vector<const NodeProto*>& nodes) {
  for (const NodeProto* node : dependency_order(graph, is_nested)) {
    for (const AttributeProto& attribute : node->attributes) {
      if (attribute.graph) list_nodes(*attribute.graph, true, nodes);
    }
    nodes.push_back(node);
  }
}

bool contains_any(const std::set<std::string_view>& names,
                  std::span<const std::string_view> candidates) {
  return std::ranges::any_of(
      candidates, [&](std::string_view name) { return !name.empty() && names.contains(name); });
}

}  // namespace

std::span<const std::string_view> inputs_read(const NodeProto& node) {
  if (node.op_type == "Shape" || node.op_type == "Size") return {};
  const bool has_template = node.op_type == "CastLike" && !node.inputs.empty();
  return std::span(node.inputs).first(has_template ? 1 : node.inputs.size());
}

Dataflow::Dataflow(const Source& source) : model_(source) {
  list_nodes(model_.graph(), false, nodes_);
  for (const NodeProto* node : nodes_) {
    for (const std::string_view input : inputs_read(*node)) {
      if (!input.empty()) readers_[input].push_back(node);
    }
  }
  find_activations();
  find_quantizations();
  find_settings();
}

std::span<const NodeProto* const> Dataflow::readers_of(std::string_view name) const {
  const auto found = readers_.find(name);
  if (found == readers_.end()) return {};
  return found->second;
}

bool Dataflow::is_data_dependent(const NodeProto& node) const {
  return node.op_type == "If" || contains_any(activations_, inputs_read(node));
}

bool Dataflow::reads_setting(const NodeProto& node, std::size_t position) const {
  const auto covers = [&](const Settings& row) {
    return row.op == node.op_type && position >= row.first && position < row.end;
  };
  if (std::ranges::any_of(settings_of_ops, covers)) return true;
  // A dynamically quantized product is scaled back by the scale that was measured on its input,
  // times that of its weights.
  if (node.op_type == "Mul" && contains_any(measured_, node.inputs)) return true;
  // The search stops at activations: a scale or a count that is measured on one does not pin all
  // the layers before it. Nor does a scale pin the weight that it is measured on and quantizes.
  if (quantized_.contains(node.inputs[position])) return false;
  return contains_any(settings_, node.outputs) && !contains_any(activations_, inputs_read(node));
}

void Dataflow::find_activations() {
  for (const GraphProto* part : graphs_within(model_.graph())) {
    for (const ValueInfoProto* input : inputs_of(*part, false)) activations_.insert(input->name);
  }
  for (const NodeProto* node : nodes_) {
    if (is_data_dependent(*node)) activations_.insert(node->outputs.begin(), node->outputs.end());
  }
}

void Dataflow::find_quantizations() {
  for (const NodeProto* node : nodes_) {
    const bool measures = node->op_type == "DynamicQuantizeLinear";
    if ((!measures && node->op_type != "QuantizeLinear") || node->inputs.empty()) continue;
    quantized_.insert(node->inputs.front());
    if (measures && node->outputs.size() > 1) measured_.insert(node->outputs[1]);
  }
}

void Dataflow::find_settings() {
  for (const NodeProto* node : std::views::reverse(nodes_)) {
    const std::span inputs = inputs_read(*node);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (reads_setting(*node, i)) settings_.insert(inputs[i]);
    }
  }
}

}  // namespace plait::onnx
