#include "formats/onnx/proto/order.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"

namespace plait::onnx {
namespace {

/// The node that gives each name; null for an input or an initializer.
using Producers = std::unordered_map<std::string_view, const NodeProto*>;

Producers find_producers(const GraphProto& graph, bool is_nested) {
  Producers producers;
  const auto define = [&](std::string_view name, const NodeProto* node) {
    if (!producers.emplace(name, node).second) fail("the name \"{}\" is defined twice", name);
  };
  for (const ValueInfoProto& input : graph.inputs) define(input.name, nullptr);
  // An initializer may be listed among the inputs too.
  const Producers inputs = std::exchange(producers, {});
  for (const TensorProto& initializer : graph.initializers) define(initializer.name, nullptr);
  for (const auto& sparse : graph.sparse_initializers) define(sparse.values.name, nullptr);
  producers.insert(inputs.begin(), inputs.end());
  if (producers.contains("")) fail("an input or an initializer has no name");

  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.outputs) {
      if (!name.empty()) define(name, &node);
    }
  }
  for (const ValueInfoProto& output : graph.outputs) {
    if (!is_nested && !producers.contains(output.name))
      fail("the output \"{}\" is not defined", output.name);
  }
  return producers;
}

const NodeProto* producer_of(std::string_view name, const NodeProto& reader,
                             const Producers& producers, bool is_nested) {
  const auto found = producers.find(name);
  if (found == producers.end() && (name.empty() || is_nested)) return nullptr;
  if (found == producers.end()) {
    fail("node \"{}\" ({}): its input \"{}\" is not defined", reader.label(), reader.op_type, name);
  }
  return found->second;
}

/// Null unless `node` is a Constant that holds a tensor.
const TensorProto* tensor_of(const NodeProto& node) {
  if (node.op_type != "Constant" || !node.domain.empty() || node.outputs.size() != 1)
    return nullptr;
  const auto value = std::ranges::find(node.attributes, "value", &AttributeProto::name);
  return value != node.attributes.end() ? &value->tensor : nullptr;
}

}  // namespace

std::vector<std::string_view> names_read_by(const NodeProto& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const std::vector<std::string_view> defined = names_defined_by(*attribute.graph);
    std::unordered_set<std::string_view> seen(defined.begin(), defined.end());
    const auto add = [&](std::string_view name) {
      if (seen.insert(name).second) names.push_back(name);
    };
    for (const NodeProto& inner : attribute.graph->nodes) {
      for (const std::string_view name : names_read_by(inner)) add(name);
    }
    for (const ValueInfoProto& output : attribute.graph->outputs) add(output.name);
  }
  return names;
}

std::vector<const NodeProto*> dependency_order(const GraphProto& graph, bool is_nested) {
  struct Visit {
    const NodeProto* node;
    std::vector<std::string_view> inputs = names_read_by(*node);
    std::size_t next_input = 0;
  };
  const Producers producers = find_producers(graph, is_nested);
  std::vector<const NodeProto*> order;
  std::unordered_set<const NodeProto*> started;
  std::unordered_set<const NodeProto*> finished;
  std::vector<Visit> path;
  for (const NodeProto& root : graph.nodes) {
    if (started.insert(&root).second) path.push_back({&root});
    while (!path.empty()) {
      const NodeProto& node = *path.back().node;
      if (path.back().next_input == path.back().inputs.size()) {
        order.push_back(&node);
        finished.insert(&node);
        path.pop_back();
        continue;
      }
      const std::string_view name = path.back().inputs[path.back().next_input++];
      const NodeProto* producer = producer_of(name, node, producers, is_nested);
      if (producer == nullptr || finished.contains(producer)) continue;
      if (!started.insert(producer).second) {
        fail("the graph has a cycle: node \"{}\" ({}) depends on itself through \"{}\"",
             node.label(), node.op_type, name);
      }
      path.push_back({producer});
    }
  }
  return order;
}

void drop_repeated_initializers(GraphProto& graph) {
  std::multimap<std::string_view, const TensorProto*> stored;
  for (const TensorProto& tensor : graph.initializers) stored.emplace(tensor.name, &tensor);
  for (const NodeProto& node : graph.nodes) {
    if (const TensorProto* tensor = tensor_of(node)) stored.emplace(node.outputs[0], tensor);
  }
  const auto have_one_name = [](const auto& a, const auto& b) { return a.first == b.first; };
  if (std::ranges::adjacent_find(stored, have_one_name) == stored.end()) return;

  const auto loses = [&](std::string_view name, const TensorProto& tensor) {
    const TensorProto& last = *std::prev(stored.upper_bound(name))->second;
    return &tensor != &last && tensor.data_type == last.data_type && tensor.dims == last.dims;
  };
  std::vector<TensorProto> initializers;
  std::set<std::string_view> unlisted;
  for (const TensorProto& tensor : graph.initializers) {
    if (loses(tensor.name, tensor)) continue;
    initializers.push_back(tensor);
    unlisted.insert(tensor.name);
  }
  std::vector<NodeProto> nodes;
  std::ranges::copy_if(graph.nodes, std::back_inserter(nodes), [&](const NodeProto& node) {
    const TensorProto* tensor = tensor_of(node);
    return tensor == nullptr || !loses(node.outputs[0], *tensor);
  });
  std::erase_if(graph.inputs, [&](const ValueInfoProto& input) {
    return stored.count(input.name) > 1 && unlisted.erase(input.name) == 0;
  });
  graph.initializers = std::move(initializers);
  graph.nodes = std::move(nodes);
}

std::vector<const ValueInfoProto*> inputs_of(const GraphProto& graph, bool with_initializers) {
  std::set<std::string_view> stored;
  for (const TensorProto& tensor : graph.initializers) stored.insert(tensor.name);
  for (const auto& tensor : graph.sparse_initializers) stored.insert(tensor.values.name);
  std::vector<const ValueInfoProto*> inputs;
  for (const ValueInfoProto& input : graph.inputs) {
    if (stored.contains(input.name) == with_initializers) inputs.push_back(&input);
  }
  return inputs;
}

std::vector<std::string_view> names_defined_by(const GraphProto& graph) {
  std::vector<std::string_view> names;
  names.reserve(graph.inputs.size() + graph.initializers.size() + graph.nodes.size());
  for (const ValueInfoProto& input : graph.inputs) names.push_back(input.name);
  for (const TensorProto& tensor : graph.initializers) names.push_back(tensor.name);
  for (const auto& tensor : graph.sparse_initializers) names.push_back(tensor.values.name);
  for (const NodeProto& node : graph.nodes) {
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  }
  return names;
}

std::vector<const GraphProto*> graphs_within(const GraphProto& graph) {
  std::vector<const GraphProto*> graphs = {&graph};
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    for (const NodeProto& node : graphs[i]->nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) graphs.push_back(attribute.graph.get());
      }
    }
  }
  return graphs;
}

}  // namespace plait::onnx
