#include "nn/adapt/onnx_tail.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/scalar.hpp"
#include "formats/onnx/export/graph.hpp"
#include "formats/onnx/proto/order.hpp"

namespace plait::adapt {
namespace {

using onnx::NodeProto;
using Extents = std::vector<std::int64_t>;

/// The extents that `name` holds, if they are constants.
std::optional<Extents> constant_extents(const onnx::GraphEditor& file, std::string_view name) {
  for (const NodeProto* node = file.producer(name); node != nullptr && node->op_type != "Constant";
       node = file.producer(name)) {
    const std::string_view op = node->op_type;
    if (op != "Identity" && op != "Cast" && op != "Unsqueeze" && op != "Reshape")
      return std::nullopt;
    name = node->inputs[0];
  }
  const std::optional<Array> value = file.constant(name);
  if (!value || is_float(value->dtype())) return std::nullopt;
  Extents extents(value->size());
  for (std::int64_t i = 0; i < value->size(); ++i) extents[i] = element(*value, i).to_integer();
  return extents;
}

/// The input that has the shape of the node's result.
std::optional<std::size_t> shape_input(const NodeProto& node) {
  const bool is_resize = node.op_type == "Resize";
  if (!is_resize && node.op_type != "Reshape" && node.op_type != "Expand") return std::nullopt;
  const std::size_t position = is_resize ? 3 : 1;
  const bool is_given = position < node.inputs.size() && !node.inputs[position].empty();
  return is_given ? std::optional(position) : std::nullopt;
}

struct Part {
  std::string name;
  /// Whether it is cast to i64 with the others. TensorFlow computes shapes in i32.
  bool is_cast = false;
};

/// The parts that a shape is concatenated from.
std::vector<Part> parts_of_shape(const onnx::GraphEditor& file, std::string_view shape) {
  std::vector<Part> parts;
  for (std::vector<Part> pending = {{std::string(shape)}}; !pending.empty();) {
    const Part part = pending.back();
    pending.pop_back();
    const NodeProto* node = file.producer(part.name);
    const std::string_view op = node == nullptr ? "" : node->op_type;
    if (op != "Concat" && op != "Identity" && op != "Cast") {
      parts.push_back(part);
      continue;
    }
    for (const std::string_view input : std::views::reverse(node->inputs)) {
      pending.push_back({std::string(input), part.is_cast || op == "Cast"});
    }
  }
  return parts;
}

/// Concatenates `parts` just before `node`, and gives the result's name.
std::string join_parts(onnx::GraphEditor& file, const NodeProto& node,
                       const std::vector<Part>& parts, const std::string& name) {
  const auto add = [&](const char* op_type, std::vector<std::string> inputs, const char* attribute,
                       std::int64_t value) {
    std::string output = file.new_name(name);
    file.add_before(node, {op_type, std::move(inputs), output, {{attribute, value}}});
    return output;
  };
  const std::int64_t wide = onnx::writer::data_type_of(DType::i64);
  std::vector<std::string> names;
  names.reserve(parts.size());
  for (const Part& part : parts) {
    names.push_back(part.is_cast ? add("Cast", {part.name}, "to", wide) : part.name);
  }
  return names.size() == 1 ? names.front() : add("Concat", names, "axis", 0);
}

/// The axes of its result for which the node's shape has extents. A Resize may list them.
Extents axes_of_shape(const NodeProto& node, int rank) {
  const onnx::AttributeProto* listed = find_attribute(node, "axes");
  Extents axes = listed != nullptr ? listed->integers : Extents(rank);
  if (listed == nullptr) std::iota(axes.begin(), axes.end(), 0);
  for (std::int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  return axes;
}

/// Gives `node` a shape of its own, if the one that it has spells out the old number of classes.
void edit_shape(onnx::GraphEditor& file, const NodeProto& node, std::size_t position,
                const Scores& result, const HeadChange& change) {
  const Extents axes = axes_of_shape(node, result.value.rank());
  const auto class_axis = std::ranges::find(axes, result.axis.value());
  if (class_axis == axes.end()) return;
  std::vector<Part> parts = parts_of_shape(file, node.inputs[position]);
  std::vector<std::optional<Extents>> known;
  // Counts from the end, since an Expand's shape may lack the first axes.
  std::int64_t later = 0;
  std::int64_t later_unknown = 0;
  for (const Part& part : parts) {
    known.push_back(constant_extents(file, part.name));
    later += known.back() ? std::ssize(*known.back()) : 1;
    later_unknown += known.back() ? 0 : 1;
  }
  // A part that is computed has one extent at least, and these may have the rest.
  const std::int64_t unplaced = std::ssize(axes) - later;
  const std::int64_t wanted = axes.end() - class_axis - 1;
  const std::int64_t all_unknown = later_unknown;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!known[i]) {
      --later;
      --later_unknown;
      continue;
    }
    for (std::int64_t& extent : *known[i]) {
      --later;
      const std::int64_t most = later + (later_unknown > 0 ? unplaced : 0);
      const std::int64_t least = later_unknown == all_unknown ? most : later;
      if (extent != change.old_classes || wanted < least || wanted > most) continue;
      extent = change.classes;
      const std::string name = std::string(node.outputs[0]) + "_shape";
      parts[i] = {file.add_initializer(name, Array::from(*known[i], {std::ssize(*known[i])}))};
      file.set_input(node, position, join_parts(file, node, parts, name));
      return;
    }
  }
}

void drop_fake_quantization(onnx::GraphEditor& file, const NodeProto& node) {
  if (node.op_type != "DequantizeLinear") return;
  const NodeProto* source = file.producer(node.inputs[0]);
  if (source == nullptr || source->op_type != "QuantizeLinear") return;
  file.set_op(node, "Identity", false);
  file.set_inputs(node, {std::string(source->inputs[0])});
}

}  // namespace

void edit_tail(onnx::GraphEditor& file, const std::vector<const NodeProto*>& heads,
               const ChangedClasses& changed, const HeadChange& change) {
  // All values that follow from the head. Shapes have no scores.
  std::map<std::string_view, const Scores*> tail;
  for (const NodeProto* node : dependency_order(file.graph())) {
    const auto is_in_tail = [&](std::string_view name) { return tail.contains(name); };
    if (std::ranges::count(heads, node) == 0 &&
        std::ranges::none_of(names_read_by(*node), is_in_tail)) {
      continue;
    }
    const Scores* scores = nullptr;
    const auto found = changed.labelled.find(std::string(node->label()));
    const bool is_traced = found != changed.labelled.end();
    if (is_traced) {
      scores = &found->second;
    } else if (node->op_type != "Shape" && node->op_type != "Size" && !node->inputs.empty() &&
               is_in_tail(node->inputs[0])) {
      // A node that changes nothing leaves no trace in the graph. Nor does one whose elements go
      // unused, and that may have moved the classes, so the type of neither is stated.
      scores = tail.at(node->inputs[0]);
    }
    const bool has_classes = scores != nullptr && scores->axis;
    for (const std::string_view output : node->outputs) {
      if (output.empty()) continue;
      tail.emplace(output, scores);
      if (is_traced && has_classes && node->outputs.size() == 1) {
        file.set_extent(output, *scores->axis, change.classes);
      } else {
        file.forget_type(output);
      }
    }
    if (scores != nullptr) drop_fake_quantization(file, *node);
    const std::optional<std::size_t> shape = shape_input(*node);
    if (has_classes && shape) edit_shape(file, *node, *shape, *scores, change);
  }
  for (std::size_t i = 0; i < changed.axes.size(); ++i) {
    if (changed.axes[i])
      file.set_extent(file.graph().outputs[i].name, *changed.axes[i], change.classes);
  }
}

}  // namespace plait::adapt
