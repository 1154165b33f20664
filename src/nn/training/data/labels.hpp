#pragma once

#include <plait/train.hpp>

#include <optional>

#include "nn/training/data/dataset.hpp"
#include "nn/training/loss.hpp"

namespace plait::training {

/// Lines the labels of each part of `data` up with the first output of `model`, and checks their
/// values. `class_axis` is the user's, and `earlier_axis` one that is settled already. Throws
/// `Error` if the labels do not fit, or leave that axis open.
Objective checked_labels(const Model& model, Dataset& data, std::optional<int> class_axis,
                         std::optional<int> earlier_axis);

/// The most examples that one rank gets of a batch, from a part of `count`.
std::int64_t largest_share(std::int64_t count, const Intake& intake);

}  // namespace plait::training
