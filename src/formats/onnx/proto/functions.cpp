#include "formats/onnx/proto/functions.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "formats/onnx/custom.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/proto/opsets.hpp"
#include "formats/onnx/proto/order.hpp"

namespace plait::onnx {
namespace {

/// Of calls and subgraphs together.
constexpr int deepest_inlining = 2 * deepest_nesting;

/// What inlining may add to a model, in bytes of memory: about 250,000 nodes.
constexpr std::int64_t most_inlined_bytes = std::int64_t{1} << 27;
constexpr std::size_t bytes_of_a_part = 512;

/// How the names and the attributes of some nodes are to be read. By default, as they are.
struct Frame {
  /// Makes the names of one call distinct from all others.
  std::string suffix;
  std::string_view label;
  std::int64_t opset = 0;
  /// The caller's names for the function's inputs and outputs.
  std::map<std::string_view, std::string_view> actuals;
  std::map<std::string_view, const AttributeProto*> attributes;
};

std::size_t bytes_of(const TensorProto& tensor) {
  return 16 * (tensor.dims.size() + tensor.integers.size() + tensor.pieces.size());
}

class Inliner {
 public:
  Inliner(const ModelProto& model, const ir::Definitions& definitions,
          std::unordered_set<std::string>& names)
      : definitions_(definitions), names_(names) {
    for (const FunctionProto& function : model.functions) {
      const Key key = {function.domain, function.name, function.overload};
      if (!functions_.emplace(key, &function).second) {
        fail("the function {} is defined twice", function.name);
      }
    }
  }

  GraphProto copy(const GraphProto& graph, Frame frame, int depth) {
    for (const std::string_view name : names_defined_by(graph)) frame.actuals.erase(name);
    GraphProto result = {{}, graph.initializers,       graph.inputs, graph.outputs,
                         {}, graph.sparse_initializers};
    const auto rename = [&](auto& part, std::size_t bytes) {
      charge(bytes);
      part.name = renamed(part.name, frame);
    };
    for (TensorProto& tensor : result.initializers) rename(tensor, bytes_of(tensor));
    for (SparseTensorProto& tensor : result.sparse_initializers) {
      rename(tensor.values, bytes_of(tensor.values) + bytes_of(tensor.indices));
    }
    for (ValueInfoProto& info : result.inputs) rename(info, 0);
    for (ValueInfoProto& info : result.outputs) rename(info, 0);
    add_nodes(graph, frame, depth, result);
    return result;
  }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;

  void add_nodes(const GraphProto& graph, const Frame& frame, int depth, GraphProto& result) {
    if (depth > deepest_inlining) {
      fail("functions and subgraphs are nested more than {} deep", deepest_inlining);
    }
    for (const ValueInfoProto& info : graph.value_info) {
      charge(0);
      result.value_info.emplace_back(info).name = renamed(info.name, frame);
    }
    for (const NodeProto& given : graph.nodes) {
      NodeProto node = copy(given, frame, depth);
      if (const FunctionProto* function = function_of(node)) {
        add_call(*function, node, depth, result);
      } else {
        result.nodes.push_back(std::move(node));
      }
    }
  }

  NodeProto copy(const NodeProto& given, const Frame& frame, int depth) {
    NodeProto node = {given.name,     given.op_type,
                      given.domain,   given.inputs,
                      given.outputs,  {},
                      given.overload, frame.opset != 0 ? frame.opset : given.opset};
    charge(16 * (node.inputs.size() + node.outputs.size()));
    if (!frame.suffix.empty()) node.name = kept(fmt::format("{}/{}", frame.label, given.label()));
    for (std::string_view& name : node.inputs) name = renamed(name, frame);
    for (std::string_view& name : node.outputs) name = renamed(name, frame);
    for (const AttributeProto& stated : given.attributes) {
      const bool refers = !stated.reference.empty();
      const auto found = frame.attributes.find(stated.reference);
      if (refers && found == frame.attributes.end()) continue;
      AttributeProto& attribute = node.attributes.emplace_back(refers ? *found->second : stated);
      attribute.name = stated.name;
      charge(bytes_of(attribute.tensor) +
             16 * (attribute.integers.size() + attribute.reals.size() + attribute.texts.size()));
      if (!attribute.graph) continue;
      // A graph that the caller gives already has the caller's names.
      attribute.graph =
          std::make_shared<GraphProto>(copy(*attribute.graph, refers ? Frame{} : frame, depth + 1));
    }
    return node;
  }

  [[nodiscard]] const FunctionProto* function_of(const NodeProto& node) const {
    const auto found = functions_.find({node.domain, node.op_type, node.overload});
    const bool is_call = found != functions_.end() &&
                         find_builder(node.domain, node.op_type) == nullptr &&
                         find_definition(definitions_, node) == nullptr;
    return is_call ? found->second : nullptr;
  }

  void add_call(const FunctionProto& function, const NodeProto& call, int depth,
                GraphProto& result) {
    const GraphProto& body = function.body;
    if (std::ranges::count(active_, &function) > 0) {
      fail("the function {} calls itself", function.name);
    }
    if (call.inputs.size() > body.inputs.size() || call.outputs.size() > body.outputs.size()) {
      fail("node \"{}\" ({}): the function has only {} inputs and {} outputs", call.label(),
           call.op_type, body.inputs.size(), body.outputs.size());
    }
    try {
      refuse_newer_opsets(body, function.opsets);
    } catch (const Error& error) {
      fail("the function {}: {}", function.name, error.what());
    }
    Frame frame = frame_for(function, call);
    // An output that is also an input, or another output, needs a node for its second name.
    std::vector<NodeProto> aliases;
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      const auto [entry, is_new] = frame.actuals.emplace(body.outputs[i].name, call.outputs[i]);
      if (is_new) continue;
      aliases.push_back({.name = call.label(),
                         .op_type = "Identity",
                         .inputs = {entry->second},
                         .outputs = {call.outputs[i]},
                         .opset = 1});
    }
    active_.push_back(&function);
    add_nodes(body, frame, depth + 1, result);
    active_.pop_back();
    std::ranges::move(aliases, std::back_inserter(result.nodes));
  }

  Frame frame_for(const FunctionProto& function, const NodeProto& call) {
    const auto opset = function.opsets.find("");
    Frame frame = {fmt::format(" (call {})", ++calls_), call.label(),
                   opset != function.opsets.end() ? opset->second : call.opset};
    const std::vector<ValueInfoProto>& inputs = function.body.inputs;
    charge(64 * (inputs.size() + function.defaults.size()));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      frame.actuals.emplace(inputs[i].name, i < call.inputs.size() ? call.inputs[i] : "");
    }
    for (const auto* attributes : {&call.attributes, &function.defaults}) {
      for (const AttributeProto& attribute : *attributes) {
        frame.attributes.emplace(attribute.name, &attribute);
      }
    }
    return frame;
  }

  std::string_view renamed(std::string_view name, const Frame& frame) {
    if (name.empty() || frame.suffix.empty()) return name;
    const auto found = frame.actuals.find(name);
    return found != frame.actuals.end() ? found->second : kept(std::string(name) + frame.suffix);
  }

  std::string_view kept(std::string name) {
    room_ -= std::ssize(name);
    return *names_.insert(std::move(name)).first;
  }

  /// For one more part of a graph, which holds `bytes` of its own.
  void charge(std::size_t bytes) {
    if (active_.empty()) return;
    room_ -= static_cast<std::int64_t>(bytes_of_a_part + bytes);
    if (room_ < 0) fail("the function {} expands to too many nodes", active_.front()->name);
  }

  const ir::Definitions& definitions_;
  std::unordered_set<std::string>& names_;
  std::map<Key, const FunctionProto*> functions_;
  /// Those whose bodies are being copied.
  std::vector<const FunctionProto*> active_;
  std::int64_t calls_ = 0;
  std::int64_t room_ = most_inlined_bytes;
};

}  // namespace

InlinedModel::InlinedModel(const Source& source) : model_(parse_model(source.bytes)) {
  refuse_newer_opsets(model_.graph, model_.opsets);
  if (model_.functions.empty()) return;
  model_.graph = Inliner(model_, source.definitions, names_).copy(model_.graph, {}, 0);
}

}  // namespace plait::onnx
