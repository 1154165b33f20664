#pragma once

#include <plait/train.hpp>

#include <vector>

#include "formats/onnx/weights.hpp"

namespace plait::training {

struct Selection {
  std::vector<onnx::Weight> trained;
  std::vector<onnx::Weight> frozen;
};

/// Applies `only` and `freeze`. Throws `Error` for one that is malformed or matches nothing, and if
/// nothing is left to train.
Selection select_weights(const std::vector<onnx::Weight>& weights, const TrainOptions& options);

}  // namespace plait::training
