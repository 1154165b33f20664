#pragma once

#include <plait/train.hpp>

#include <optional>
#include <vector>

#include "nn/training/loss.hpp"

namespace plait::training {

struct Labels {
  Objective objective;
  /// For cross-entropy, classes as i64.
  Array values;
};

/// Lines the last of `examples` up with the model's first output for a batch of `count`.
/// `earlier_axis` is the axis of classes of the run that is resumed. Throws `Error` if the labels
/// do not fit, or leave that axis open.
Labels checked_labels(const Model& model, const std::vector<Array>& examples, std::int64_t count,
                      const TrainOptions& options, std::optional<int> earlier_axis);

}  // namespace plait::training
