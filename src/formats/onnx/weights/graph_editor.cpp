#include "formats/onnx/weights/graph_editor.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "formats/onnx/export/graph.hpp"
#include "formats/onnx/proto/order.hpp"

namespace plait::onnx {
namespace {

using NodesByName = std::multimap<std::string_view, const NodeProto*>;

std::vector<const NodeProto*> nodes_for(const NodesByName& nodes, std::string_view name) {
  std::vector<const NodeProto*> found;
  for (auto [entry, end] = nodes.equal_range(name); entry != end; ++entry) {
    found.push_back(entry->second);
  }
  return found;
}

}  // namespace

const AttributeProto* find_attribute(const NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &AttributeProto::name);
  return found == node.attributes.end() ? nullptr : &*found;
}

std::int64_t integer_attribute(const NodeProto& node, std::string_view name,
                               std::int64_t otherwise) {
  const AttributeProto* attribute = find_attribute(node, name);
  return attribute == nullptr ? otherwise : attribute->integer;
}

GraphEditor::GraphEditor(Source source)
    : source_(std::move(source)), model_(parse_model(source_.bytes)) {
  for (const GraphProto* part : graphs_within(graph())) {
    for (const std::string_view name : names_defined_by(*part)) names_.take(std::string(name));
    for (const TensorProto& tensor : part->initializers)
      initializers_.emplace(tensor.name, &tensor);
    for (const ValueInfoProto& output : part->outputs) readers_.emplace(output.name, nullptr);
    for (const NodeProto& node : part->nodes) {
      labels_.emplace(node.label(), &node);
      for (const std::string_view name : node.inputs) readers_.emplace(name, &node);
      for (const std::string_view name : node.outputs) producers_.emplace(name, &node);
    }
  }
  producers_.erase("");
  for (const auto& [name, reader] : readers_) ++read_counts_[std::string(name)];
}

std::vector<const NodeProto*> GraphEditor::labelled(std::string_view label) const {
  return nodes_for(labels_, label);
}

const NodeProto* GraphEditor::producer(std::string_view name) const {
  const auto found = producers_.find(name);
  return found == producers_.end() ? nullptr : found->second;
}

const NodeProto* GraphEditor::only_reader(std::string_view name) const {
  return readers_.count(name) == 1 ? readers_.find(name)->second : nullptr;
}

std::optional<Array> GraphEditor::constant(std::string_view name) const {
  Storage storage = source_.storage;
  if (const auto stored = initializers_.find(name); stored != initializers_.end()) {
    return stored_array(*stored->second, storage);
  }
  const NodeProto* node = producer(name);
  if (node == nullptr || node->op_type != "Constant" || node->attributes.size() != 1) {
    return std::nullopt;
  }
  const AttributeProto& value = node->attributes.front();
  if (value.name == "value") return stored_array(value.tensor, storage);
  if (value.name == "value_int") return Array::from(std::vector{value.integer}, {});
  if (value.name == "value_ints") return Array::from(value.integers, {std::ssize(value.integers)});
  return std::nullopt;
}

std::set<std::string_view> GraphEditor::constants_behind(std::string_view name) const {
  std::set<std::string_view> seen = {name};
  for (std::vector pending = {name}; !pending.empty();) {
    const std::string_view value = pending.back();
    pending.pop_back();
    if (initializers_.contains(value)) continue;
    if (!producers_.contains(value)) return {};
    for (const NodeProto* node : nodes_for(producers_, value)) {
      for (const std::string_view input : names_read_by(*node)) {
        if (!input.empty() && seen.insert(input).second) pending.push_back(input);
      }
    }
  }
  return seen;
}

std::string GraphEditor::new_name(const std::string& wanted) {
  return free_.erase(wanted) > 0 ? wanted : names_.take(wanted);
}

std::string GraphEditor::add_initializer(const std::string& wanted, const Array& value) {
  std::string name = new_name(wanted);
  added_fields_ +=
      initializer_fields(name, writer::data_type_of(value.dtype()), value.shape(), value, model_);
  return name;
}

void GraphEditor::add_before(const NodeProto& node, NewNode added) {
  for (const std::string& input : added.inputs) ++read_counts_[input];
  edit_of(node).before.push_back(std::move(added));
}

void GraphEditor::add_after(const NodeProto& node, NewNode added) {
  for (const std::string& input : added.inputs) ++read_counts_[input];
  edit_of(node).after.push_back(std::move(added));
}

void GraphEditor::set_inputs(const NodeProto& node, std::vector<std::string> inputs) {
  for (const std::string& input : inputs) ++read_counts_[input];
  release(std::exchange(edit_of(node).inputs, std::move(inputs)));
}

void GraphEditor::set_input(const NodeProto& node, std::size_t position, std::string name) {
  std::vector<std::string> inputs = edit_of(node).inputs;
  inputs.resize(std::max(inputs.size(), position + 1));
  inputs[position] = std::move(name);
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  set_inputs(node, std::move(inputs));
}

std::string GraphEditor::rename_output(const NodeProto& node) {
  std::string& output = edit_of(node).outputs.front();
  return output = new_name(output + "_product");
}

void GraphEditor::set_op(const NodeProto& node, std::string op_type, bool keeps_attributes) {
  edit_of(node).op_type = std::move(op_type);
  edit_of(node).keeps_attributes = keeps_attributes;
}

void GraphEditor::set_extent(std::string_view name, int axis, std::int64_t extent) {
  extents_[std::string(name)] = {axis, extent};
}

GraphEditor::NodeEdit& GraphEditor::edit_of(const NodeProto& node) {
  const NodeEdit unchanged = {{node.inputs.begin(), node.inputs.end()},
                              {node.outputs.begin(), node.outputs.end()}};
  return edits_.try_emplace(node.outputs.at(0).data(), unchanged).first->second;
}

bool GraphEditor::is_in_main_graph(const NodeProto& node) const {
  const std::vector<NodeProto>& nodes = graph().nodes;
  return !std::less()(&node, nodes.data()) && std::less()(&node, nodes.data() + nodes.size());
}

void GraphEditor::release(std::vector<std::string> names) {
  const auto is_unread = [&](std::string_view name) {
    return name.empty() || read_counts_[std::string(name)] == 0;
  };
  while (!names.empty()) {
    const std::string name = std::move(names.back());
    names.pop_back();
    if (name.empty() || --read_counts_[name] > 0) continue;
    const NodeProto* node = producer(name);
    if (initializers_.contains(name)) {
      removed_.insert(name);
      free_.insert(name);
    } else if (node != nullptr && is_in_main_graph(*node) &&
               std::ranges::all_of(node->outputs, is_unread)) {
      NodeEdit& edit = edit_of(*node);
      edit.is_removed = true;
      std::ranges::move(std::exchange(edit.inputs, {}), std::back_inserter(names));
      for (const std::string_view output : node->outputs) {
        forget_type(output);
        free_.emplace(output);
      }
    }
  }
}

}  // namespace plait::onnx
