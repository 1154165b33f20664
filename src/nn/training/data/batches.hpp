#pragma once

#include <plait/train.hpp>

#include <cstdint>
#include <span>
#include <vector>

#include "nn/training/data/dataset.hpp"
#include "nn/training/loss.hpp"
#include "nn/training/team.hpp"

namespace plait::training {

/// This rank's share of a batch.
struct Batch {
  std::vector<Array> arrays;
  /// The part of the whole batch's examples that these are.
  double share = 1;
  /// The factor from the mean over all their positions to their part of the step's loss, which is
  /// the mean over the positions of all its batches that are not skipped.
  double weight = 1;
  /// For random ops, such as dropout. It differs from batch to batch, and from share to share.
  std::uint64_t key = 0;
  /// The labels of the whole batch, and those of them that are not skipped.
  std::int64_t labels = 0;
  std::int64_t counted = 0;
};

/// How the examples are dealt out.
struct Dealing {
  std::int64_t batch = 1;
  std::int64_t accumulate = 1;
  bool shuffle = false;
  std::uint64_t seed = 0;
};

/// An epoch takes the parts of the data one after another, and cuts each into batches. Shuffling
/// changes the order of the parts, and that of the examples in each. A step's batches depend on its
/// number alone, which is all that a checkpoint records; so the order can never change.
class Batches {
 public:
  /// Every part of `data` must have been opened.
  Batches(Dataset data, const Objective& objective, const Dealing& dealing, Team team);

  [[nodiscard]] std::int64_t steps_per_epoch() const {
    return (per_epoch_ - 1) / dealing_.accumulate + 1;
  }
  /// Steps count from 0, and run on through epochs. An epoch's last one may have fewer batches.
  std::vector<Batch> at(std::int64_t step);
  /// Each set of shapes that a batch can have on this rank, once. The usual one is the first.
  [[nodiscard]] std::vector<Shapes> shapes() const;
  /// Frees the archive that is in memory.
  void close() { data_.close(); }

 private:
  [[nodiscard]] std::int64_t batches_in(std::size_t part) const {
    return (data_.count(part) - 1) / dealing_.batch + 1;
  }
  /// `count` positions. Each `stream` of an epoch has an order of its own.
  [[nodiscard]] std::vector<std::int64_t> order_of(std::int64_t count, std::int64_t epoch,
                                                   std::uint64_t stream) const;
  /// All but its weight.
  Batch batch_at(std::int64_t epoch, std::int64_t position);

  Dataset data_;
  Objective objective_;
  Dealing dealing_;
  Team team_;
  std::int64_t per_epoch_ = 0;
  /// The order of the examples, for the epoch and the part of `ordered_`.
  std::vector<std::int64_t> order_;
  std::pair<std::int64_t, std::int64_t> ordered_ = {-1, -1};
};

}  // namespace plait::training
