#pragma once

// The options that say how long a run is, and how large its steps are.

#include <plait/train.hpp>

#include <cstdint>

namespace plait::training {

/// Throws `Error` if a number of `options` is out of its range.
void require_valid(const TrainOptions& options);

/// The course of the learning rate, with the formulas of the transformers library.
struct Schedule {
  TrainOptions::Schedule kind = TrainOptions::Schedule::constant;
  std::int64_t warmup = 0;
  std::int64_t total_steps = 0;

  static Schedule of(const TrainOptions& options, std::int64_t steps_per_epoch);

  [[nodiscard]] bool falls() const { return kind != TrainOptions::Schedule::constant; }
  /// The factor of the rate after `steps_done`: with a warmup, that of the first step is 0. Throws
  /// `Error` beyond the end of a schedule that falls.
  [[nodiscard]] double factor(std::int64_t steps_done) const;
};

}  // namespace plait::training
