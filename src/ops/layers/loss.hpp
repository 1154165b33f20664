#pragma once

// Losses over classes, which lie along `axis` of the first operand. The targets are integers, with
// its shape less that axis. One that is negative or too large is a run-time error.

#include <cstdint>
#include <optional>

#include "ops/types.hpp"

namespace plait::ops {

/// `-log_softmax(logits)` at each target.
Value sparse_cross_entropy(const Value& logits, const Value& targets, int axis);

/// `targets`, checked to be classes of `logits`, with `axis` put back with extent 1.
Value checked_targets(const Value& logits, const Value& targets, int axis);

enum class LossReduction : std::uint8_t { none, sum, mean };

struct LikelihoodOptions {
  /// A weight for each class. A mean divides by the sum of the targets' weights.
  std::optional<Value> class_weights = std::nullopt;
  /// A target that has no loss and no weight. It need not be a class.
  std::optional<std::int64_t> ignored = std::nullopt;
  LossReduction reduction = LossReduction::mean;
};

/// `-log_probabilities` at each target.
Value negative_log_likelihood(const Value& log_probabilities, const Value& targets, int axis,
                              const LikelihoodOptions& options = {});

}  // namespace plait::ops
