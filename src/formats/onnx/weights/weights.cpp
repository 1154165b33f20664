#include "formats/onnx/weights/weights.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "base/dtype.hpp"
#include "formats/onnx/proto/order.hpp"
#include "formats/onnx/weights/dataflow.hpp"
#include "formats/onnx/weights/torch_notes.hpp"

namespace plait::onnx {
namespace {

/// The paths of the nodes that read `name`, and of those that follow until it meets the data: a
/// transposed matrix is as much the product's as the `Transpose`'s.
std::vector<std::string> reader_paths(std::string_view name, const Dataflow& flow,
                                      const TorchNotes& notes) {
  std::set<std::string> paths;
  std::set<const NodeProto*> seen;
  for (std::vector pending = {name}; !pending.empty();) {
    const std::string_view value = pending.back();
    pending.pop_back();
    for (const NodeProto* node : flow.readers_of(value)) {
      if (!seen.insert(node).second) continue;
      if (node->op_type != "Identity") {
        paths.emplace(node->name);
        paths.insert(notes.module_of(*node));
      }
      if (flow.is_data_dependent(*node)) continue;
      pending.insert(pending.end(), node->outputs.begin(), node->outputs.end());
    }
  }
  paths.erase("");
  return {paths.begin(), paths.end()};
}

/// A copy that unmerging has made has no note of its own, but its readers do.
Provenance::Kind stated_kind(std::string_view name, const Dataflow& flow, const TorchNotes& notes) {
  const std::span readers = flow.readers_of(name);
  const bool is_constant = !readers.empty() && std::ranges::all_of(readers, [&](const auto* node) {
    return notes.reads_no_parameter(*node) && flow.is_data_dependent(*node);
  });
  const Provenance::Kind noted = notes.kind_of(name);
  return noted == Provenance::Kind::unknown && is_constant ? Provenance::Kind::constant : noted;
}

std::map<std::string_view, int> count_uses(const std::vector<const NodeProto*>& nodes) {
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
  const Dataflow flow(source);
  const TorchNotes notes = read_torch_notes(source);
  std::map<std::string_view, int> uses = count_uses(flow.nodes());

  Storage storage = source.storage;
  std::vector<Weight> weights;
  const GraphProto graph = parse_model(source.bytes).graph;
  for (const TensorProto* named : named_initializers(graph)) {
    const std::string_view name = named->name;
    const Array value = stored_array(*named, storage);
    const bool is_trainable = is_float(value.dtype()) && !flow.is_setting(name);
    Provenance provenance = {.kind = stated_kind(name, flow, notes)};
    if (is_float(value.dtype())) provenance.readers = reader_paths(name, flow, notes);
    weights.push_back({std::string(name), value, uses[name], is_trainable, std::move(provenance)});
  }
  return weights;
}

std::string graph_signature(const Source& source) {
  std::string text;
  append_signature(InlinedModel(source).graph(), text);
  return text;
}

}  // namespace plait::onnx
