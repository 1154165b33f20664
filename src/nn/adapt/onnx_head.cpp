#include "nn/adapt/onnx_head.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "driver/model.hpp"
#include "driver/session/reimport.hpp"
#include "driver/weights/transposes.hpp"
#include "ir/build.hpp"
#include "nn/adapt/onnx_tail.hpp"

namespace plait::adapt {
namespace {

using onnx::NodeProto;

struct HeadOp {
  std::string_view op_type;
  /// The input that may be its bias; 0 if it has none.
  std::size_t bias_input = 0;
  /// For a quantized op, that which takes its place.
  std::string_view in_floats = {};
};

constexpr auto head_ops = std::to_array<HeadOp>({
    {"Conv", 2},
    {"ConvInteger", 0, "Conv"},
    {"ConvTranspose", 2},
    {"FusedConv", 2},
    {"FusedGemm", 2},
    {"FusedMatMul"},
    {"Gemm", 2},
    {"MatMul"},
    {"MatMulInteger", 0, "MatMul"},
    {"MatMulNBits", 5, "MatMul"},
});

/// An input of a node, which is to read a new initializer.
struct Slot {
  const NodeProto* node;
  std::size_t position;
  Array value;
  /// Of the initializer that it has read directly, if any.
  std::string old_name;
  const char* role;
};

/// One application of the head in the file.
struct HeadNode {
  const Product* product;
  const NodeProto* node;
  HeadOp op;
  /// The node that gives its result in floats.
  const NodeProto* last = node;
  std::optional<Bias> later_bias = std::nullopt;
};

class HeadEditor {
 public:
  HeadEditor(const Model& model, const Head& head, std::int64_t classes)
      : file(model.state().source.value()), head_(head), change_{.classes = classes} {
    for (const Product& product : head.applications) {
      const NodeProto& node = node_reading(product.label(), head.weight().name);
      // A transposed convolution may be several products.
      if (std::ranges::count(nodes_, &node, &HeadNode::node) == 0) add(product, node);
    }
  }

  [[nodiscard]] const HeadChange& change() const { return change_; }

  /// Gives the names of the new initializers.
  std::vector<std::string> replace(const ChangedClasses& changed, std::uint64_t seed) {
    const FreshLayer fresh = fresh_values(seed);
    std::vector<const NodeProto*> starts;
    std::vector<Slot> slots;
    for (const HeadNode& layer : nodes_) {
      starts.push_back(layer.last);
      slots.push_back(weight_slot(layer, fresh.weight));
      if (const auto bias = bias_slot(layer, fresh.bias, changed)) slots.push_back(*bias);
      if (!layer.op.in_floats.empty()) turn_to_floats(layer);
    }
    edit_tail(file, starts, changed, change_);
    // All old readers go first, which frees the old names.
    for (const Slot& slot : slots) file.set_input(*slot.node, slot.position, "");
    std::map<std::pair<std::string_view, std::vector<std::int64_t>>, std::string> stored;
    std::vector<std::string> names;
    for (const Slot& slot : slots) {
      std::string& name = stored[{slot.role, slot.value.shape()}];
      if (name.empty()) {
        const bool inherits = file.is_free(slot.old_name);
        name =
            file.add_initializer(inherits ? slot.old_name : head_.module + slot.role, slot.value);
        names.push_back(name);
      }
      connect(slot, name);
    }
    return names;
  }

  onnx::GraphEditor file;

 private:
  [[nodiscard]] std::optional<std::size_t> input_from(const NodeProto& node,
                                                      const std::string& weight) const {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (file.constants_behind(node.inputs[i]).contains(weight)) return i;
    }
    return std::nullopt;
  }

  [[nodiscard]] const NodeProto& node_reading(const std::string& label,
                                              const std::string& weight) const {
    for (const NodeProto* node : file.labelled(label)) {
      if (input_from(*node, weight)) return *node;
    }
    fail("it lies in one of the file's functions; inline those first");
  }

  [[nodiscard]] bool has_own_bias(const HeadNode& layer) const {
    const std::size_t position = layer.op.bias_input;
    return position > 0 && position < layer.node->inputs.size() &&
           !file.constants_behind(layer.node->inputs[position]).empty();
  }

  /// Notes where the layer ends in the graph, and a stand-in for what it will give there.
  void add(const Product& product, const NodeProto& node) {
    const auto* op = std::ranges::find(head_ops, node.op_type, &HeadOp::op_type);
    if (op == head_ops.end()) fail("it is a {}, which is not supported as a head", node.op_type);
    if (input_from(node, head_.weight().name) != 1) fail("its weight is its first input");
    HeadNode layer = {&product, &node, *op};
    std::set labels = {product.label()};
    if (node.op_type.ends_with("Integer")) {
      for (const std::string_view next : {"Cast", "Mul"}) {
        const NodeProto* source = file.producer(node.inputs[0]);
        layer.last = file.only_reader(layer.last->outputs[0]);
        if (layer.last == nullptr || layer.last->op_type != next || source == nullptr ||
            source->op_type != "DynamicQuantizeLinear") {
          fail("it multiplies integers, and not as dynamic quantization does");
        }
        labels.emplace(layer.last->label());
      }
    }
    const ir::Value end = head_.last_of({product.node}, labels);
    const int axis = product.is_convolution() ? 1 : end.rank() - 1;
    ir::Type type = end.type();
    change_.old_classes = std::exchange(type.shape[axis], change_.classes).offset();
    change_.results.emplace(end, Scores{ir::zeros(type), axis});
    if (!has_own_bias(layer)) layer.later_bias = head_.bias_after(end, axis);
    if (layer.later_bias) {
      change_.biases.emplace(layer.later_bias->value, ir::zeros({type.dtype, {change_.classes}}));
    }
    nodes_.push_back(layer);
  }

  [[nodiscard]] FreshLayer fresh_values(std::uint64_t seed) const {
    const HeadNode& layer = nodes_.front();
    const DType given = layer.product->layer_input().dtype();
    std::vector<std::int64_t> shape = weight_shape(*layer.product, change_.classes);
    if (layer.node->op_type == "ConvTranspose") {
      shape = head_.weight().value.shape();
      if (shape.size() < 3) fail("its kernel is not stored in the op's layout");
      shape[1] = change_.classes;
    }
    return fresh_layer(is_float(given) ? given : DType::f32, shape, change_.classes, seed);
  }

  [[nodiscard]] Slot slot_at(const NodeProto& node, std::size_t position, const Array& value,
                             const char* role) const {
    std::string_view name = node.inputs[position];
    for (const NodeProto* source = file.producer(name);
         source != nullptr && (source->op_type == "Identity" || source->op_type == "Cast");
         source = file.producer(name)) {
      name = source->inputs[0];
    }
    const std::optional<Array> old = file.constant(name);
    return {&node, position, value, std::string(old && is_float(old->dtype()) ? name : ""), role};
  }

  Slot weight_slot(const HeadNode& layer, const Array& weight) {
    const NodeProto& node = *layer.node;
    const bool is_as_in_pytorch =
        layer.product->is_convolution() || integer_attribute(node, "transB") != 0;
    if (is_as_in_pytorch) return slot_at(node, 1, weight, ".weight");
    const NodeProto* source = file.producer(node.inputs[1]);
    const onnx::AttributeProto* order = source ? find_attribute(*source, "perm") : nullptr;
    if (source == nullptr || source->op_type != "Transpose" || !layer.op.in_floats.empty() ||
        file.only_reader(node.inputs[1]) != &node || nodes_.size() > 1 ||
        (order != nullptr && order->integers != std::vector<std::int64_t>{1, 0})) {
      return slot_at(node, 1, driver::transposed(weight), ".weight");
    }
    // An exporter that folds no constants keeps PyTorch's layout, and so does this.
    file.forget_type(node.inputs[1]);
    return slot_at(*source, 0, weight, ".weight");
  }

  [[nodiscard]] std::optional<Slot> bias_slot(const HeadNode& layer, const Array& bias,
                                              const ChangedClasses& changed) const {
    if (has_own_bias(layer)) return slot_at(*layer.node, layer.op.bias_input, bias, ".bias");
    if (!layer.later_bias) return std::nullopt;
    const auto& [term, weight, label] = *layer.later_bias;
    const NodeProto& sum = node_reading(label, head_.weights[weight].name);
    const Scores& scores = changed.labelled.at(label);
    std::vector<std::int64_t> shape(scores.value.rank() - scores.axis.value_or(0), 1);
    shape.front() = change_.classes;
    Array value = Array::allocate(sum.op_type == "Add" ? term.dtype() : bias.dtype(), shape);
    for (std::int64_t i = 0; i < value.size(); ++i) {
      set_element(value, i, cast(element(bias, i), value.dtype()));
    }
    return slot_at(sum, input_from(sum, head_.weights[weight].name).value(), value, ".bias");
  }

  void turn_to_floats(const HeadNode& layer) {
    const NodeProto& node = *layer.node;
    const bool is_dynamic = layer.last != &node;
    const std::string x((is_dynamic ? *file.producer(node.inputs[0]) : node).inputs[0]);
    file.set_op(node, std::string(layer.op.in_floats), is_dynamic);
    file.set_inputs(node, {x});
    if (!is_dynamic) return;
    file.forget_type(node.outputs[0]);
    file.set_op(*layer.last, "Identity", false);
    file.set_inputs(*layer.last, {std::string(node.outputs[0])});
  }

  void connect(const Slot& slot, const std::string& name) {
    const NodeProto& node = *slot.node;
    if (node.op_type != "MatMulNBits" || slot.position == 1) {
      file.set_input(node, slot.position, name);
      return;
    }
    file.add_after(node, {"Add", {file.rename_output(node), name}, std::string(node.outputs[0])});
  }

  const Head& head_;
  HeadChange change_;
  std::vector<HeadNode> nodes_;
};

/// Symbols may be new ones after another import.
bool have_same_sizes(const ir::Value& a, const ir::Value& b) {
  return std::ranges::equal(a.shape(), b.shape(), [](const ir::Expr& x, const ir::Expr& y) {
    return x.constant() == y.constant();
  });
}

}  // namespace

Reheaded replace_in_onnx(const Model& model, const Head& head, std::int64_t classes,
                         std::uint64_t seed) {
  HeadEditor editor(model, head, classes);
  const ChangedClasses changed = change_classes(head.graph, editor.change());
  const std::vector<std::string> names = editor.replace(changed, seed);

  Model::State state = model.state();
  state.source = editor.file.edited();
  const Model edited =
      driver::reimport(Model(std::make_shared<const Model::State>(state)), head.graph.parameters());
  for (std::size_t i = 0; i < model.outputs().size(); ++i) {
    const ir::Value& found = edited.state().function().results()[i];
    const ir::Value& wanted = changed.function.results()[i];
    if (have_same_sizes(found, wanted)) continue;
    fail(
        "output \"{}\" would be {}, not {}: the file fixes its shape in a way that is not "
        "supported",
        model.outputs()[i].name, to_string(found.type()), to_string(wanted.type()));
  }
  return {edited, names, editor.change().old_classes, changed.axes};
}

}  // namespace plait::adapt
