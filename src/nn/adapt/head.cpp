#include "nn/adapt/head.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/error.hpp"
#include "driver/weights/weights.hpp"
#include "formats/onnx/proto/output.hpp"
#include "ir/build.hpp"
#include "nn/adapt/class_axis.hpp"
#include "nn/adapt/fresh_values.hpp"
#include "nn/adapt/linear_layers.hpp"
#include "nn/adapt/module_path.hpp"

namespace plait::adapt {
namespace {

/// Those that reach the first result without passing another, the last first.
std::vector<Product> last_products(const ir::Function& f, const Products& products) {
  std::vector<Product> found;
  std::unordered_set<const ir::Node*> needed = {f.results().front().node.get()};
  for (const ir::NodePtr& node : std::views::reverse(f.nodes())) {
    if (!needed.contains(node.get())) continue;
    if (const Product* product = products.find(*node)) {
      found.push_back(*product);
    } else if (is_control_flow(node->op()) && found.empty()) {
      fail("cannot replace the head: {}the model's first output comes from a branch or a loop",
           message_prefix(node->origin()));
    } else {
      for (const ir::Value& x : node->operands()) needed.insert(x.node.get());
    }
  }
  return found;
}

bool is_binary_op(const ir::Node& node, BinaryOp kind) {
  return node.as<ir::Binary>() != nullptr && node.as<ir::Binary>()->kind == kind;
}

/// Whether a bias that is added after `node` is still the layer's.
bool may_precede_bias(const ir::Node& node) {
  const std::string_view name = name_of(node.op());
  return is_view(node.op()) || node.as<ir::Cast>() != nullptr || name == "quantize" ||
         name == "dequantize" ||
         (is_binary_op(node, BinaryOp::mul) && uniform_value(node.operands()[1]));
}

}  // namespace

Head::Head(const Model& model)
    : graph(trainable_graph(model)),
      weights(driver::weights_of(model)),
      products(graph, weights),
      applications(last_products(graph, products)),
      uses_(graph) {
  if (applications.empty()) {
    fail(
        "cannot replace the head: no linear layer or convolution with a stored weight leads to "
        "output \"{}\"",
        model.outputs().front().name);
  }
  const std::size_t last = applications.front().weight;
  std::erase_if(applications, [&](const Product& other) { return other.weight != last; });
  module = module_path(weight(), applications.back().label(), products.has_other_uses(last));
}

std::optional<Bias> Head::bias_after(ir::Value scores, int axis) const {
  const ir::Expr classes = scores.shape()[axis];
  while (uses_.count(scores) == 1 && !uses_.is_result(scores)) {
    const rewrite::Use use = uses_.of(scores).front();
    if (is_binary_op(*use.consumer, BinaryOp::add)) {
      const ir::Value& term = use.consumer->operands()[1 - use.position];
      const std::optional<std::size_t> stored = products.weight_behind(term);
      if (!stored || classes != weights[*stored].value.size()) break;
      // There may be as many positions as classes.
      const ir::Value& unexpanded = term.as<ir::Expand>() != nullptr ? term.operand(0) : term;
      if (axis >= unexpanded.rank() || unexpanded.shape()[axis] != classes) break;
      return Bias{term, *stored, use.consumer->origin().label};
    }
    if (!may_precede_bias(*use.consumer)) break;
    if (const auto* order = use.consumer->as<ir::Permute>()) {
      axis = ir::inverse_permutation(order->order)[axis];
    } else if (const auto* reshape = use.consumer->as<ir::Reshape>()) {
      const std::optional<int> moved = axis_after_reshape(scores.shape(), axis, reshape->shape);
      if (!moved) break;
      axis = *moved;
    }
    scores = {*std::ranges::find(graph.nodes(), use.consumer,
                                 [](const ir::NodePtr& node) { return node.get(); })};
  }
  return std::nullopt;
}

ir::Value Head::last_of(const ir::Value& start, const std::set<std::string>& labels) const {
  std::unordered_set<const ir::Node*> reached = {start.node.get()};
  const auto is_reached = [&](const ir::Value& x) { return reached.contains(x.node.get()); };
  ir::Value last = start;
  for (const ir::NodePtr& node : graph.nodes()) {
    if (labels.contains(node->origin().label) &&
        std::ranges::any_of(node->operands(), is_reached)) {
      reached.insert(node.get());
      last = {node};
    }
  }
  return last;
}

FreshLayer fresh_layer(DType dtype, const std::vector<std::int64_t>& shape, std::int64_t classes,
                       std::uint64_t seed) {
  const std::int64_t fan_in = Array::view(dtype, ir::rest_of(shape, 1), nullptr).size();
  if (Array::view(dtype, shape, nullptr).bytes() > onnx::largest_protobuf) {
    fail("a layer of {} outputs would take more than 2 GB", classes);
  }
  return {kaiming_uniform(dtype, shape, fan_in, seed, "the head's weight"),
          kaiming_uniform(dtype, {classes}, fan_in, seed, "the head's bias")};
}

std::vector<std::int64_t> weight_shape(const Product& product, std::int64_t classes) {
  const std::vector<std::int64_t> old = ir::static_extents(product.matrix().shape()).value();
  if (!product.is_convolution()) return {classes, old[product.input_axis()]};
  if (product.node->as<ir::Conv>()->groups != 1) fail("it is a convolution in groups");
  return ir::joined({classes, old.end()[-2]}, ir::first_of(old, old.size() - 2));
}

}  // namespace plait::adapt
