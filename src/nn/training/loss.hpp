#pragma once

#include <plait/train.hpp>

#include <cstdint>
#include <optional>

#include "ir/node.hpp"

namespace plait::training {

/// The label of a position that cross-entropy leaves out, as in PyTorch.
inline constexpr std::int64_t skipped_label = -100;

/// A loss, as the shapes of the model and the labels have settled it.
struct Objective {
  TrainOptions::Loss loss = TrainOptions::Loss::cross_entropy;
  /// Counts from the end, since a Squeeze may take the first axis from a batch of one.
  int class_axis = -1;
  /// Whether any label is `skipped_label`.
  bool skips = false;
};

/// The mean over all positions, in which a skipped one counts as 0. Cross-entropy takes i64 labels,
/// and the logits from before a final softmax.
ir::Value mean_loss(const ir::Value& output, const ir::Value& labels, const Objective& objective);

/// The axis of `output` that a final softmax or log-softmax has normalized, if there is just one.
std::optional<int> final_softmax_axis(const ir::Value& output);

/// How many of `count` i64 labels, from position `first` on, are not skipped.
std::int64_t count_unskipped(const Array& labels, std::int64_t first, std::int64_t count);

}  // namespace plait::training
