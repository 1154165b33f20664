#pragma once

#include <plait/train.hpp>

#include <cstdint>
#include <string_view>

#include "ir/node.hpp"

namespace plait::training {

/// The label of a position that a cross-entropy leaves out, as in PyTorch.
inline constexpr std::int64_t skipped_label = -100;

/// As the command spells it.
std::string_view name_of(TrainOptions::Loss loss);

/// A loss, as the shapes of the model and the labels have settled it.
struct Objective {
  TrainOptions::Loss loss = TrainOptions::Loss::cross_entropy;
  /// Counts from the end, since a Squeeze may take the first axis from a batch of one.
  int class_axis = -1;
  /// Whether any label is `skipped_label`.
  bool skips = false;
  /// In which a batch has its labels: i64 for classes, and otherwise the output's, widened.
  DType label_dtype = DType::i64;
};

/// The mean over all positions, in which a skipped one counts as 0. A cross-entropy takes the
/// logits from before a final softmax, or the binary one from before a final sigmoid.
ir::Value mean_loss(const ir::Value& output, const ir::Value& labels, const Objective& objective);

/// For a cross-entropy, two i64 scalars.
struct Score {
  /// The positions whose likeliest class is that of their label.
  ir::Value right;
  /// Those that are not skipped.
  ir::Value counted;
};
Score score_of(const ir::Value& output, const ir::Value& labels, const Objective& objective);

}  // namespace plait::training
