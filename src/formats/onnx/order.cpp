#include "formats/onnx/order.hpp"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"

namespace plait::onnx {
namespace {

/// The node that gives each name; null for an input or an initializer.
using Producers = std::unordered_map<std::string_view, const NodeProto*>;

Producers find_producers(const GraphProto& graph) {
  Producers producers;
  const auto define = [&](std::string_view name, const NodeProto* node) {
    if (!producers.emplace(name, node).second) fail("the name \"{}\" is defined twice", name);
  };
  for (const ValueInfoProto& input : graph.inputs) define(input.name, nullptr);
  // An initializer may be listed among the inputs too.
  const Producers inputs = std::exchange(producers, {});
  for (const TensorProto& initializer : graph.initializers) define(initializer.name, nullptr);
  producers.insert(inputs.begin(), inputs.end());
  if (producers.contains("")) fail("an input or an initializer has no name");

  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.outputs) {
      if (!name.empty()) define(name, &node);
    }
  }
  for (const ValueInfoProto& output : graph.outputs) {
    if (!producers.contains(output.name)) fail("the output \"{}\" is not defined", output.name);
  }
  return producers;
}

const NodeProto* producer_of(std::string_view name, const NodeProto& reader,
                             const Producers& producers) {
  if (name.empty()) return nullptr;
  const auto found = producers.find(name);
  if (found == producers.end()) {
    fail("node \"{}\" ({}): its input \"{}\" is not defined", reader.label(), reader.op_type, name);
  }
  return found->second;
}

}  // namespace

std::vector<const NodeProto*> dependency_order(const GraphProto& graph) {
  struct Visit {
    const NodeProto* node;
    std::size_t next_input = 0;
  };
  const Producers producers = find_producers(graph);
  std::vector<const NodeProto*> order;
  std::unordered_set<const NodeProto*> started;
  std::unordered_set<const NodeProto*> finished;
  std::vector<Visit> path;
  for (const NodeProto& root : graph.nodes) {
    if (started.insert(&root).second) path.push_back({&root});
    while (!path.empty()) {
      const NodeProto& node = *path.back().node;
      if (path.back().next_input == node.inputs.size()) {
        order.push_back(&node);
        finished.insert(&node);
        path.pop_back();
        continue;
      }
      const std::string_view name = node.inputs[path.back().next_input++];
      const NodeProto* producer = producer_of(name, node, producers);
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

}  // namespace plait::onnx
