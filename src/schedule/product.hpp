#pragma once

#include <optional>
#include <vector>

#include "ir/panels.hpp"
#include "schedule/index_map.hpp"

namespace plait::schedule {

/// A contraction or a convolution, seen as a batch of matrix products:
///
///     result[batch, row, column] = sum over depth of left[batch, row, depth] * right[batch, depth,
///     column]
///
/// A convolution's batch is its groups, its rows are the output's pixels, and its depth is the
/// window by the channels.
class Product {
 public:
  /// Absent unless `value` is a product. That must have its right operand in panels, and no
  /// padding.
  static std::optional<Product> of(const Value& value);

  /// Of the sums.
  DType dtype;
  Shape batch;
  Shape rows;
  Shape depth;
  Expr columns;

  /// The value in whose memory the left operand is read: the one beneath its views, if they keep
  /// each depth axis at a fixed stride, and otherwise the operand itself.
  Value left_source;
  /// The right operand, and its scales and zero points if it has any; see ir/panels.hpp.
  Value panels;
  std::vector<Value> tables;
  ir::PanelForm form = ir::PanelForm::plain;
  int width = 0;

  /// An element of the left operand, in `left_source`.
  [[nodiscard]] Element left(const Index& batch_index, const Index& row,
                             const Index& depth_index) const;
  [[nodiscard]] Index result_index(const Index& batch_index, const Index& row,
                                   const Expr& column) const;

 private:
  explicit Product(Value value);

  [[nodiscard]] Index left_index(const Index& batch_index, const Index& row,
                                 const Index& depth_index) const;
  [[nodiscard]] Value find_left_source() const;

  Value value_;
  /// The left operand, in the dtype in which it is read.
  Value left_;
};

}  // namespace plait::schedule
