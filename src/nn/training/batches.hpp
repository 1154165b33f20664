#pragma once

#include <plait/train.hpp>

#include <cstdint>
#include <span>
#include <vector>

#include "nn/training/team.hpp"

namespace plait::training {

/// This rank's share of a batch.
struct Batch {
  std::vector<Array> arrays;
  /// The part of the whole batch's examples that these are.
  double share = 1;
  /// The factor from the mean over all their positions to their part of the batch's loss, which is
  /// the mean over the positions that are not skipped.
  double weight = 1;
  /// For random ops, such as dropout. It differs from step to step, and from share to share.
  std::uint64_t key = 0;
};

/// Deals arrays out along their first axis. A batch depends on the options and on the number of its
/// step alone, which is all that a checkpoint records; so the order can never change.
class Batches {
 public:
  /// The last of `examples` are the labels. With `skips`, some of those are `skipped_label`.
  Batches(std::vector<Array> examples, bool skips, const TrainOptions& options, Team team);

  [[nodiscard]] const std::vector<Array>& examples() const { return examples_; }
  [[nodiscard]] std::int64_t per_epoch() const { return (count_ - 1) / size_ + 1; }
  /// Steps count from 0, and run on through epochs.
  Batch at(std::int64_t step);
  /// The number of examples in `at(step)`.
  [[nodiscard]] std::int64_t size_at(std::int64_t step) const;

 private:
  void start_epoch(std::int64_t epoch);
  /// The examples of all ranks.
  [[nodiscard]] std::int64_t total_at(std::int64_t step) const;
  /// How many of the labels of these examples are not skipped, as a part of all of them.
  [[nodiscard]] double counted_part(std::span<const std::int64_t> rows) const;

  std::vector<Array> examples_;
  bool skips_;
  Team team_;
  std::int64_t count_;
  std::int64_t size_;
  bool shuffle_;
  std::uint64_t seed_;
  std::int64_t epoch_ = -1;
  std::vector<std::int64_t> order_;
};

}  // namespace plait::training
