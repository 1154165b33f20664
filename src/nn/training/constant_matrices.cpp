#include "nn/training/constant_matrices.hpp"

#include "base/dtype.hpp"
#include "driver/model.hpp"
#include "driver/session/reimport.hpp"
#include "driver/weights/built_in.hpp"
#include "formats/onnx/export/graph.hpp"
#include "formats/onnx/weights/graph_editor.hpp"
#include "ir/build.hpp"
#include "nn/adapt/linear_layers.hpp"

namespace plait::training {
namespace {

/// `weights`, and then the other labelled constants of `f` that could be a matrix or its codes.
std::vector<Weight> with_other_constants(const ir::Function& f, std::vector<Weight> weights) {
  const WeightIndex index(weights);
  any_node(f, [&](const ir::Node& node) {
    const auto* op = node.as<ir::Constant>();
    const std::string& label = node.origin().label;
    if (op == nullptr || label.empty() || label.ends_with(driver::built_in_mark)) return false;
    const std::size_t rank = op->value.shape().size();
    const bool could_be_matrix = is_float(op->value.dtype()) ? rank == 2 : rank > 0;
    if (could_be_matrix && !index.find(label, op->value)) weights.push_back({label, op->value});
    return false;
  });
  return weights;
}

/// Not for elements of less than a byte, which an `Array` cannot give back to the file as they
/// were.
bool holds_plain_tensor(const onnx::NodeProto& node, const Array& value) {
  const onnx::AttributeProto* attribute = find_attribute(node, "value");
  return node.op_type == "Constant" && attribute != nullptr &&
         attribute->tensor.dims == value.shape() &&
         attribute->tensor.data_type == onnx::writer::data_type_of(value.dtype());
}

}  // namespace

std::vector<Weight> constant_matrices(const Model& model, const std::vector<Weight>& weights) {
  const ir::Function& f = adapt::trainable_graph(model);
  const std::vector<Weight> all = with_other_constants(f, weights);
  if (all.size() == weights.size()) return {};

  const adapt::Products of_weights(f, weights);
  const adapt::Products of_all(f, all);
  std::set<std::size_t> seen;
  std::vector<Weight> matrices;
  for (const adapt::Product& product : of_all.all()) {
    const Weight& matrix = all[product.weight];
    // An op such as DFT makes a matrix for itself.
    if (product.weight < weights.size() || product.is_convolution() ||
        matrix.name == product.label()) {
      continue;
    }
    // A constant may only mask a weight.
    const adapt::Product* known = of_weights.find(*product.node);
    if (known != nullptr && weights[known->weight].value.size() >= matrix.value.size()) continue;
    if (seen.insert(product.weight).second) matrices.push_back(matrix);
  }
  return matrices;
}

Promoted promote_to_weights(const Model& model, const std::vector<Weight>& matrices) {
  Model::State state = model.state();
  if (!state.source || matrices.empty()) return {.model = model, .left = matrices};

  Promoted promoted = {model};
  onnx::GraphEditor file(*state.source);
  onnx::Storage storage = state.source->storage;
  std::set<const onnx::NodeProto*> replaced;
  for (const Weight& matrix : matrices) {
    bool is_found = false;
    for (const onnx::NodeProto* node : file.labelled(matrix.name)) {
      if (!holds_plain_tensor(*node, matrix.value)) continue;
      const Array value = stored_array(find_attribute(*node, "value")->tensor, storage);
      if (!have_equal_bits(value, matrix.value)) continue;
      is_found = true;
      if (!replaced.insert(node).second) continue;
      const std::string name = file.add_initializer(std::string(node->outputs.front()), value);
      file.set_op(*node, "Identity", false);
      file.set_inputs(*node, {name});
      promoted.weights.insert(name);
      state.parameter_count += value.size();
    }
    if (!is_found) promoted.left.push_back(matrix);
  }
  if (replaced.empty()) return promoted;
  state.source = file.edited();
  promoted.model = driver::reimport(Model(std::make_shared<const Model::State>(state)),
                                    state.function().parameters());
  return promoted;
}

}  // namespace plait::training
