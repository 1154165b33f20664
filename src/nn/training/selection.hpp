#pragma once

#include <plait/train.hpp>

#include <vector>

#include "formats/weight.hpp"

namespace plait::training {

struct Selection {
  std::vector<Weight> trained;
  std::vector<Weight> frozen;
};

/// Applies `only` and `freeze`. Throws `Error` for one that is malformed or matches nothing, and if
/// nothing is left to train.
Selection select_weights(const std::vector<Weight>& weights, const TrainOptions& options);

}  // namespace plait::training
