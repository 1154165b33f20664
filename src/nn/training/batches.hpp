#pragma once

#include <plait/train.hpp>

#include <cstdint>
#include <vector>

#include "nn/training/team.hpp"

namespace plait::training {

/// This rank's share of a batch.
struct Batch {
  std::vector<Array> arrays;
  double weight = 1;
};

/// Deals arrays out along their first axis. A batch depends on the options and on the number of its
/// step alone, which is all that a checkpoint records; so the order can never change.
class Batches {
 public:
  Batches(std::vector<Array> examples, const TrainOptions& options, Team team);

  [[nodiscard]] std::int64_t per_epoch() const { return (count_ - 1) / size_ + 1; }
  /// Steps count from 0, and run on through epochs.
  Batch at(std::int64_t step);

 private:
  void start_epoch(std::int64_t epoch);

  std::vector<Array> examples_;
  Team team_;
  std::int64_t count_;
  std::int64_t size_;
  bool shuffle_;
  std::uint64_t seed_;
  std::int64_t epoch_ = -1;
  std::vector<std::int64_t> order_;
};

}  // namespace plait::training
