#pragma once

#include <plait/train.hpp>

#include <chrono>
#include <cstdint>
#include <string>

namespace plait::cli {

/// Shows on standard error how far training has come: one line that is redrawn on a terminal, and
/// elsewhere a plain line now and then.
class ProgressBar {
 public:
  explicit ProgressBar(std::int64_t last_step);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Ends the line, so that what is printed next has one of its own.
  ~ProgressBar();

  void record(std::int64_t step, double loss, double seconds);
  /// It is shown until the next one.
  void record(std::int64_t step, const Trainer::Validation& validation);

 private:
  using Clock = std::chrono::steady_clock;

  void draw(std::int64_t step);

  std::int64_t last_step_;
  bool is_terminal_;
  /// This run's steps. The first compiles, and so is left out of `seconds_`.
  std::int64_t steps_ = 0;
  double seconds_ = 0;
  /// The steps since the last drawing, which shows their mean loss.
  std::int64_t undrawn_steps_ = 0;
  double undrawn_loss_ = 0;
  Clock::time_point next_drawing_;
  /// Parts of the line, each empty until it is known.
  std::string loss_text_;
  std::string validation_text_;
};

}  // namespace plait::cli
