#include "nn/adapt/new_head.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "driver/weights/transposes.hpp"
#include "driver/weights/weights.hpp"
#include "formats/unique_names.hpp"
#include "ir/build.hpp"
#include "nn/adapt/class_axis.hpp"
#include "nn/adapt/head.hpp"
#include "nn/adapt/linear_layers.hpp"
#include "nn/adapt/onnx_head.hpp"
#include "ops/layers/window.hpp"

namespace plait::adapt {
namespace {

std::set<std::size_t> weights_read_by(const ir::Function& f, const WeightIndex& index) {
  std::set<std::size_t> read;
  any_node(f, [&](const ir::Node& node) {
    const auto* op = node.as<ir::Constant>();
    const auto weight = op == nullptr ? std::nullopt : index.find(node.origin().label, op->value);
    if (weight) read.insert(*weight);
    return false;
  });
  return read;
}

/// For a model that has only its graph.
class GraphHead {
 public:
  GraphHead(const Head& head, std::int64_t classes, std::uint64_t seed)
      : head_(head), classes_(classes) {
    const Product& product = head.applications.front();
    const DType dtype = product.layer_input().dtype();
    if (!is_float(dtype)) fail("it multiplies integers; give it the ONNX file instead");
    old_classes = product.node->types().front().shape[class_axis(product)].offset();
    const FreshLayer fresh = fresh_layer(dtype, weight_shape(product, classes), classes, seed);
    if (!product.is_convolution()) {
      const Matrix matrix = matrix_of(product, head.products, head.weights);
      is_transposed_ = matrix.is_transposed && matrix.precision;
    }
    const int uses = static_cast<int>(head.applications.size());
    const Provenance provenance = {{product.label()}, Provenance::Kind::parameter};
    weights = {{"", is_transposed_ ? driver::transposed(fresh.weight) : fresh.weight, uses, true,
                provenance}};
    replaced = {product.weight};
    if (const std::optional<Bias> bias = head.bias_after({product.node}, class_axis(product))) {
      weights.push_back({"", fresh.bias, uses, true, provenance});
      replaced.push_back(bias->weight);
    }
  }

  [[nodiscard]] ChangedClasses build() const {
    std::vector<ir::Value> fresh;
    for (const Weight& weight : weights) {
      const ir::OriginScope scope({weight.name});
      fresh.push_back(ir::constant(weight.value));
    }
    HeadChange change = {old_classes, classes_};
    for (const Product& product : head_.applications) {
      const ir::OriginScope scope(product.node->origin());
      std::vector<ir::Value> operands = product.node->operands();
      const ir::Value matrix = cast(fresh.front(), product.data().dtype());
      if (product.is_convolution()) {
        operands[1] = ops::kernel_first(matrix);
      } else {
        const bool flips = (product.input_axis() == 0) != is_transposed_;
        operands[product.side] = flips ? permute(matrix, {1, 0}) : matrix;
      }
      change.results.emplace(ir::Value{product.node},
                             Scores{ir::make(product.node->op(), operands), class_axis(product)});
      const std::optional<Bias> bias = head_.bias_after({product.node}, class_axis(product));
      if (bias && bias->weight == replaced.back()) change.biases.emplace(bias->value, fresh.back());
    }
    return change_classes(head_.graph, change);
  }

  std::int64_t old_classes = 0;
  /// The matrix and any bias, and the positions of those that they replace.
  std::vector<Weight> weights;
  std::vector<std::size_t> replaced;

 private:
  static int class_axis(const Product& product) {
    return product.side == 0 ? 0 : product.node->types().front().rank() - 1;
  }

  const Head& head_;
  std::int64_t classes_;
  bool is_transposed_ = false;
};

Reheaded replace_in_graph(const Model& model, const Head& head, std::int64_t classes,
                          std::uint64_t seed) {
  GraphHead fresh(head, classes, seed);
  // A new weight has the old one's name if nothing else reads that, which takes a first try to see.
  const WeightIndex index(head.weights);
  std::set<std::size_t> gone = weights_read_by(head.graph, index);
  for (const std::size_t kept : weights_read_by(fresh.build().function, index)) gone.erase(kept);

  plait_file::Contents contents = driver::exact_contents_of(model);
  contents.weights.clear();
  UniqueNames names;
  for (std::size_t i = 0; i < head.weights.size(); ++i) {
    if (gone.contains(i)) continue;
    names.take(contents.weights.emplace_back(head.weights[i]).name);
  }
  std::vector<std::string> fresh_names;
  for (std::size_t i = 0; i < fresh.weights.size(); ++i) {
    const Weight& old = head.weights[fresh.replaced[i]];
    const bool inherits = gone.contains(fresh.replaced[i]) && is_float(old.value.dtype());
    fresh.weights[i].name =
        names.take(inherits ? old.name : head.module + (i == 0 ? ".weight" : ".bias"));
    fresh_names.push_back(contents.weights.emplace_back(fresh.weights[i]).name);
  }
  ChangedClasses changed = fresh.build();
  contents.function = std::move(changed.function);
  contents.unfolded.reset();
  return {driver::make_model(std::move(contents)), fresh_names, fresh.old_classes, changed.axes};
}

std::int64_t count_elements(const std::vector<Weight>& weights) {
  std::int64_t count = 0;
  for (const Weight& weight : weights) count += weight.value.size();
  return count;
}

}  // namespace

NewHead with_new_head(const Model& model, std::int64_t classes, std::uint64_t seed) {
  const Head head(model);
  const std::string& label = head.applications.front().label();
  const std::string layer = fmt::format("\"{}\"{}", head.module,
                                        label.empty() ? "" : fmt::format(" (node \"{}\")", label));
  try {
    const Reheaded result = model.state().source ? replace_in_onnx(model, head, classes, seed)
                                                 : replace_in_graph(model, head, classes, seed);
    Model::State state = result.model.state();
    state.parameter_count +=
        count_elements(driver::weights_of(result.model)) - count_elements(head.weights);
    for (std::size_t i = 0; i < state.outputs.size(); ++i) {
      std::vector<Extent>& shape = state.outputs[i].shape;
      const std::optional<int> axis = result.axes[i];
      if (axis && *axis < std::ssize(shape)) shape[*axis] = {classes, std::to_string(classes)};
    }
    return {Model(std::make_shared<const Model::State>(std::move(state))), result.weights,
            fmt::format("the head is {}: a fresh layer of {} output{} replaces its {}", layer,
                        classes, classes == 1 ? "" : "s", result.old_classes)};
  } catch (const Error& error) {
    fail(
        "cannot replace the model's last layer, {}, with a new head: {}; export the model so that "
        "it ends in a linear layer or a convolution",
        layer, error.what());
  }
}

}  // namespace plait::adapt
