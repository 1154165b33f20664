#pragma once

// Where a model's data meet its stored matrices and kernels.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/weight.hpp"
#include "ir/function.hpp"

namespace plait::adapt {

/// A convolution, or a contraction with a matrix, of data with what is made from a weight.
struct Product {
  ir::NodePtr node;
  /// Which operand is the matrix or the kernel.
  int side = 1;
  /// A position among the weights. Of several that make the matrix, this is the largest: the codes,
  /// and not their scales.
  std::size_t weight = 0;

  [[nodiscard]] const ir::Value& matrix() const { return node->operands()[side]; }
  [[nodiscard]] const ir::Value& data() const { return node->operands()[1 - side]; }
  [[nodiscard]] const std::string& label() const { return node->origin().label; }
  [[nodiscard]] bool is_convolution() const { return node->as<ir::Conv>() != nullptr; }
  /// The axis of the matrix that is summed over. Not for a convolution.
  [[nodiscard]] int input_axis() const;
  /// `data()` as the layer of the file gets it, before the layer widens or reorders it.
  [[nodiscard]] ir::Value layer_input() const;
};

/// The products of a function, and of its branches and loops. The function must outlive this.
class Products {
 public:
  Products(const ir::Function& f, const std::vector<Weight>& weights);

  /// In the order of the function.
  [[nodiscard]] const std::vector<Product>& all() const { return products_; }
  /// Null if `node` is none of them.
  [[nodiscard]] const Product* find(const ir::Node& node) const;

  /// Whether `x` depends on the function's parameters.
  [[nodiscard]] bool is_data(const ir::Value& x) const { return fact_of(x).is_data; }
  /// If it does not: the largest weight that it is made from.
  [[nodiscard]] std::optional<std::size_t> weight_behind(const ir::Value& x) const {
    return fact_of(x).weight;
  }
  /// What `x` stands for, if a branch or a loop has captured it; otherwise `x`.
  [[nodiscard]] const ir::Value& outside_regions(const ir::Value& x) const;
  /// Whether the weight is anything but the matrix of products.
  [[nodiscard]] bool has_other_uses(std::size_t weight) const { return others_.contains(weight); }
  /// The weights of which the data choose rows, each with the number of those.
  [[nodiscard]] const std::map<std::size_t, ir::Expr>& embeddings() const { return embeddings_; }

 private:
  struct Fact {
    bool is_data = false;
    std::optional<std::size_t> weight = std::nullopt;
    const ir::Value* captured = nullptr;
  };

  [[nodiscard]] const Fact& fact_of(const ir::Value& x) const { return facts_.at(x.node.get()); }
  void visit(const ir::Function& f, const ir::Node* holder);
  Fact deduce(const ir::NodePtr& node);
  [[nodiscard]] std::optional<Product> as_product(const ir::NodePtr& node) const;

  WeightIndex index_;
  std::vector<std::int64_t> sizes_;
  std::unordered_map<const ir::Node*, Fact> facts_;
  std::vector<Product> products_;
  std::unordered_map<const ir::Node*, std::size_t> positions_;
  std::set<std::size_t> others_;
  std::map<std::size_t, ir::Expr> embeddings_;
};

}  // namespace plait::adapt
