#include "nn/adapt/linear_layers.hpp"

#include <algorithm>

#include "base/scalar.hpp"
#include "driver/model.hpp"
#include "formats/unique_names.hpp"
#include "nn/adapt/module_path.hpp"

namespace plait::adapt {
namespace {

using Roles = std::vector<driver::WeightRole>;

/// A block of a matrix, which starts at a known place.
bool is_block(const ir::Slice& op) {
  return ir::static_extents(op.starts) && std::ranges::count(op.steps, ir::Expr(1)) == 2;
}

bool overlap(const Matrix& a, const Matrix& b) {
  const auto rows_and_columns = [](const Matrix& x) {
    std::array ranges = {std::pair(x.start[0], x.start[0] + x.outputs),
                         std::pair(x.start[1], x.start[1] + x.inputs)};
    if (x.is_transposed) std::ranges::reverse(ranges);
    return ranges;
  };
  const auto meet = [](const auto& x, const auto& y) {
    return x.first < y.second && y.first < x.second;
  };
  return !a.precision || !b.precision ||
         std::ranges::equal(rows_and_columns(a), rows_and_columns(b), meet);
}

/// The floats of a recurrent layer or of a convolution have more axes, and an adapter that the file
/// already has is no layer.
bool is_layer_weight(const driver::WeightRole& role) {
  const Weight& weight = role.weight;
  if (weight.name.find("lora_A") != std::string::npos ||
      weight.name.find("lora_B") != std::string::npos) {
    return false;
  }
  return !is_float(weight.value.dtype()) ||
         (weight.value.shape().size() == 2 && role.constant.empty());
}

bool is_embedding(const LinearLayer& layer, const Products& products, const Roles& roles) {
  const auto leader = [&](std::size_t i) { return roles[i].tie ? roles[i].tie->leader : i; };
  const auto is_quantized = [&](std::size_t i) { return !is_float(roles[i].weight.value.dtype()); };
  return std::ranges::any_of(products.embeddings(), [&](const auto& embedding) {
    const auto& [table, rows] = embedding;
    if (leader(table) == leader(layer.weight)) return true;
    // Rounding hides a tie. What is left to see is a layer that widens to the whole vocabulary.
    const Matrix& matrix = layer.matrix;
    return (is_quantized(table) || is_quantized(layer.weight)) && rows == matrix.outputs &&
           matrix.outputs > matrix.inputs && layer.weight == products.all().back().weight;
  });
}

}  // namespace

Matrix matrix_of(const Product& product, const Products& products,
                 const std::vector<Weight>& weights) {
  ir::Value x = products.outside_regions(product.matrix());
  int output_axis = 1 - product.input_axis();
  Matrix matrix = {weights[product.weight].name, x.shape()[output_axis].offset(),
                   x.shape()[1 - output_axis].offset()};
  DType precision = x.dtype();
  for (;; x = ir::Value(products.outside_regions(x.operand(0)))) {
    if (is_float(x.dtype()) && traits(x.dtype()).epsilon > traits(precision).epsilon) {
      precision = x.dtype();
    }
    if (const auto* op = x.as<ir::Permute>()) {
      output_axis = op->order[output_axis];
    } else if (const auto* block = x.as<ir::Slice>(); block != nullptr && is_block(*block)) {
      matrix.start[0] += block->starts[output_axis].offset();
      matrix.start[1] += block->starts[1 - output_axis].offset();
    } else if (x.as<ir::Cast>() == nullptr || !is_float(x.operand(0).dtype())) {
      break;
    }
  }
  matrix.is_transposed = output_axis == 1;
  if (x.as<ir::Constant>() != nullptr && is_float(x.dtype())) matrix.precision = precision;
  return matrix;
}

std::vector<LinearLayer> linear_layers(const Model& model, const Roles& roles) {
  const std::vector<Weight> weights = weights_in(roles);
  const Products products(trainable_graph(model), weights);

  std::vector<LinearLayer> layers;
  std::set<std::size_t> kernels;
  UniqueNames modules;
  for (const Product& product : products.all()) {
    if (product.is_convolution()) kernels.insert(product.weight);
    if (product.is_convolution() || !is_layer_weight(roles[product.weight])) continue;
    const Matrix matrix = matrix_of(product, products, weights);
    auto layer = std::ranges::find(layers, matrix, &LinearLayer::matrix);
    if (layer == layers.end()) {
      const std::string module = module_path(weights[product.weight], product.label(),
                                             products.has_other_uses(product.weight));
      layer = layers.insert(layer, {.matrix = matrix,
                                    .weight = product.weight,
                                    .module = modules.take(module),
                                    .dtype = product.layer_input().dtype()});
    }
    if (std::ranges::count(layer->labels, product.label()) == 0) {
      layer->labels.push_back(product.label());
    }
  }
  for (LinearLayer& layer : layers) {
    const auto shares_elements = [&](const LinearLayer& other) {
      return &other != &layer && other.weight == layer.weight &&
             overlap(other.matrix, layer.matrix);
    };
    layer.owns_weight = layer.matrix.precision && weights[layer.weight].is_trainable &&
                        !products.has_other_uses(layer.weight) && !kernels.contains(layer.weight) &&
                        std::ranges::none_of(layers, shares_elements);
    layer.is_tied_head = is_embedding(layer, products, roles);
  }
  return layers;
}

std::vector<Weight> weights_in(const Roles& roles) {
  std::vector<Weight> weights;
  weights.reserve(roles.size());
  for (const driver::WeightRole& role : roles) weights.push_back(role.weight);
  return weights;
}

const ir::Function& trainable_graph(const Model& model) {
  const Model::State& state = model.state();
  return state.unfolded ? *state.unfolded : state.function();
}

}  // namespace plait::adapt
