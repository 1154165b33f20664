#pragma once

// A model's head is the last linear layer or convolution before its first output.

#include <plait/model.hpp>

#include <optional>
#include <string>
#include <vector>

#include "nn/adapt/products.hpp"
#include "rewrite/uses.hpp"

namespace plait::adapt {

/// A weight that is added to the head's product.
struct Bias {
  /// As the sum reads it.
  ir::Value value;
  std::size_t weight = 0;
  /// Of the sum.
  std::string label;
};

class Head {
 public:
  /// Throws `Error` if the model has none. The model must outlive this.
  explicit Head(const Model& model);

  [[nodiscard]] const Weight& weight() const { return weights[applications.front().weight]; }
  /// The bias that is added to `scores`, whose classes lie along `axis`, before they are put to
  /// use.
  [[nodiscard]] std::optional<Bias> bias_after(ir::Value scores, int axis) const;
  /// The last value that is made from `start` by nodes that have one of `labels`.
  [[nodiscard]] ir::Value last_of(const ir::Value& start,
                                  const std::set<std::string>& labels) const;

  const ir::Function& graph;
  std::vector<Weight> weights;
  Products products;
  /// Mostly one. A siamese network applies its head to several inputs.
  std::vector<Product> applications;
  /// As in PyTorch, where the file shows that.
  std::string module;

 private:
  rewrite::Uses uses_;
};

/// A model with a fresh head.
struct Reheaded {
  Model model;
  /// The names of the head's weights.
  std::vector<std::string> weights;
  std::int64_t old_classes = 0;
  /// The axis of classes in each output.
  std::vector<std::optional<int>> axes;
};

/// The values of a fresh layer.
struct FreshLayer {
  Array weight;
  Array bias;
};

/// For a weight of that shape in PyTorch's layout, and a layer of `classes` outputs.
FreshLayer fresh_layer(DType dtype, const std::vector<std::int64_t>& shape, std::int64_t classes,
                       std::uint64_t seed);

/// The weight's shape in PyTorch's layout, if `product` had so many outputs: [classes, inputs,
/// kernel...]. Throws `Error` for a convolution in groups.
std::vector<std::int64_t> weight_shape(const Product& product, std::int64_t classes);

}  // namespace plait::adapt
