#pragma once

#include "schedule/index_map.hpp"

namespace plait::schedule {

/// A contraction or a convolution, seen as a batch of matrix products:
///
///     result[batch, row, column] = sum of left[batch, row, depth] * right[batch, depth, column]
///
/// A convolution's batch is its groups, its rows are the output's pixels, and its depth is the
/// window by the channels.
class ProductShape {
 public:
  explicit ProductShape(Value product);

  Value value;
  Shape batch;
  Shape rows;
  Shape depth;
  Shape column_axes;
  /// The product of those.
  Expr columns;

  /// For a convolution, it may lie in the padding.
  [[nodiscard]] Index left_index(const Index& batch_index, const Index& row,
                                 const Index& depth_index) const;
  [[nodiscard]] Index right_index(const Index& batch_index, const Index& column,
                                  const Index& depth_index) const;
  [[nodiscard]] Index result_index(const Index& batch_index, const Index& row,
                                   const Expr& column) const;
};

}  // namespace plait::schedule
