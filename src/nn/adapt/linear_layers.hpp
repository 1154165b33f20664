#pragma once

// The linear layers of a model: those that can have an adapter.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "driver/weights/weight_roles.hpp"
#include "nn/adapt/products.hpp"

namespace plait::adapt {

/// Which matrix a product multiplies by. The products that agree in this are one layer.
struct Matrix {
  std::string weight;
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  /// Whether the weight is stored as [inputs, outputs], and not the other way as in PyTorch.
  bool is_transposed = false;
  /// The first output and the first input, where layers have slices of one weight.
  std::array<std::int64_t, 2> start = {};
  /// If the matrix is the stored floats themselves: the coarsest dtype in which they are held on
  /// their way to the product. Absent if it is computed, as from codes and scales.
  std::optional<DType> precision = std::nullopt;

  bool operator==(const Matrix&) const = default;
};

/// Not for a convolution.
Matrix matrix_of(const Product& product, const Products& products,
                 const std::vector<Weight>& weights);

struct LinearLayer {
  Matrix matrix;
  /// The weight's position among the model's.
  std::size_t weight = 0;
  /// As in PyTorch, where the file shows that. No two layers have the same.
  std::string module = {};
  /// Of the nodes that apply it.
  std::vector<std::string> labels = {};
  /// Of its input. An integer one is quantized.
  DType dtype = DType::f32;
  /// Whether a change to the weight is a change to the matrix, and to nothing else.
  bool owns_weight = false;
  /// Whether the matrix is also the model's embedding, as a language model's head may be.
  bool is_tied_head = false;
};

/// In the order of the graph. `roles` are the model's.
std::vector<LinearLayer> linear_layers(const Model& model,
                                       const std::vector<driver::WeightRole>& roles);

std::vector<Weight> weights_in(const std::vector<driver::WeightRole>& roles);

/// The function that holds for any values of the weights.
const ir::Function& trainable_graph(const Model& model);

}  // namespace plait::adapt
