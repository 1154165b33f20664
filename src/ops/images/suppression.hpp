#pragma once

#include <optional>

#include "ops/context.hpp"

namespace plait::ops {

/// The values have rank 0.
struct SuppressionOptions {
  /// An i64.
  Value most_per_class;
  /// The intersection over union above which the worse of two boxes is dropped; 0 by default.
  std::optional<Value> most_overlap = std::nullopt;
  /// Only the boxes that score more are candidates.
  std::optional<Value> score_threshold = std::nullopt;
  /// Whether a box is its center's x and y, its width and its height. Otherwise it is the y and x
  /// of two opposite corners.
  bool is_centered = false;
};

/// Keeps the best of the `boxes`, [batch, box, 4], that overlap, by their `scores`,
/// [batch, class, box]. Gives i64[kept, 3]: the batch, the class and the box, best first in each
/// class.
Value non_max_suppression(Context& context, const Value& boxes, const Value& scores,
                          const SuppressionOptions& options);

/// The operands of the composite, in order.
struct SuppressionOperands {
  /// [batch, box, 4]: the lower ends on two axes, and then the upper ones.
  Value ends;
  /// [batch, class, box]. Only the boxes that pass are candidates.
  Value scores;
  Value passes;
  /// Of rank 0.
  Value most_overlap;
  /// Lists whose extents are the most candidates that a class has, and the most that it may keep.
  Value ranks;
  Value slots;
};
SuppressionOperands suppression_operands(const Values& operands);

/// Gives i64[batch, class, slot]: the boxes that each class keeps, best first, and then -1.
Value suppression_composite(const Values& operands);

}  // namespace plait::ops
