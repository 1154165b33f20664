#pragma once

#include <optional>
#include <vector>

#include "ir/decomposable/weight_format.hpp"
#include "ir/packed/panels.hpp"
#include "schedule/product_shape.hpp"

namespace plait::schedule {

/// A product as a CPU computes it: its right operand is in panels, and it has no padding.
class Product : public ProductShape {
 public:
  /// Absent unless `value` is such a product.
  static std::optional<Product> of(const Value& value);

  /// Of the sums.
  DType dtype;

  /// The value in whose memory the left operand is read: the one beneath its views, if they keep
  /// each depth axis at a fixed stride that suits the kernel, and otherwise the operand itself.
  Value left_source;
  /// If it is rounded, that is its codes, and these are the scale and any total of each block.
  std::vector<Value> left_tables;
  std::int64_t block_size = 1;
  /// The right operand, and its scales and zero points if it has any; see ir/packed/panels.hpp.
  Value panels;
  std::vector<Value> tables;
  ir::PanelForm form = ir::PanelForm::plain;
  /// Of quantized panels.
  const ir::WeightFormat* format = nullptr;
  int width = 0;
  /// The neighbouring lanes that share a column. Each sums its own positions of K.
  int split = 1;

  /// Whether it multiplies bytes, with the CPU's dot products.
  [[nodiscard]] bool has_dots() const {
    return form == ir::PanelForm::interleaved && !is_float(dtype);
  }

  /// The values that must be in memory for the kernel.
  [[nodiscard]] std::vector<Value> stored_operands() const;

  /// An element of the left operand, in `left_source`.
  [[nodiscard]] Element left(const Index& batch_index, const Index& row,
                             const Index& depth_index) const;

 private:
  explicit Product(Value product);

  [[nodiscard]] Value find_left_source() const;

  /// The left operand, in the dtype in which it is read.
  Value left_;
};

}  // namespace plait::schedule
