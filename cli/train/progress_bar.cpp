#include "train/progress_bar.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "platform/terminal.hpp"

namespace plait::cli {
namespace {

constexpr std::chrono::milliseconds terminal_interval(100);
constexpr std::chrono::milliseconds plain_interval(5000);
constexpr std::size_t bar_width = 20;

/// "1:05" or "2:01:05".
std::string duration_text(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::min(seconds + 0.5, 1e15));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// The longest line that does not wrap, and so can be redrawn.
std::size_t room_on_terminal() {
  const std::optional<std::size_t> width = platform::terminal_width();
  return width ? *width - 1 : std::string::npos;
}

}  // namespace

ProgressBar::ProgressBar(std::int64_t last_step)
    : last_step_(last_step), is_terminal_(platform::errors_go_to_terminal()) {}

ProgressBar::~ProgressBar() {
  if (is_terminal_ && (steps_ > 0 || !validation_text_.empty())) std::fputc('\n', stderr);
}

void ProgressBar::record(std::int64_t step, double loss, double seconds) {
  if (steps_++ > 0) seconds_ += seconds;
  ++undrawn_steps_;
  undrawn_loss_ += loss;
  // A run that validates does so after its last step too, and that draws the last line.
  if (step < last_step_ ? Clock::now() < next_drawing_ : !validation_text_.empty()) return;
  draw(step);
}

void ProgressBar::record(std::int64_t step, const Trainer::Validation& validation) {
  validation_text_ = fmt::format("  validation loss {:.4g}", validation.loss);
  if (validation.accuracy)
    validation_text_ += fmt::format("  accuracy {:.4g}", *validation.accuracy);
  draw(step);
}

void ProgressBar::draw(std::int64_t step) {
  if (undrawn_steps_ > 0) {
    loss_text_ = fmt::format("  loss {:.4g}", undrawn_loss_ / static_cast<double>(undrawn_steps_));
  }
  undrawn_steps_ = 0;
  undrawn_loss_ = 0;
  next_drawing_ = Clock::now() + (is_terminal_ ? terminal_interval : plain_interval);
  std::string line = fmt::format("step {}/{}{}{}", step, last_step_, loss_text_, validation_text_);
  if (seconds_ > 0) {
    const double rate = static_cast<double>(steps_ - 1) / seconds_;
    line += fmt::format("  {:.{}f} steps/s  {} left", rate, rate < 10 ? 2 : 0,
                        duration_text(static_cast<double>(last_step_ - step) / rate));
  }
  if (!is_terminal_) {
    std::fputs((line + '\n').c_str(), stderr);
    return;
  }
  // The figures matter more than the bar.
  const std::size_t room = room_on_terminal();
  if (line.size() + bar_width + 3 <= room) {
    const double share =
        last_step_ == 0 ? 1 : static_cast<double>(step) / static_cast<double>(last_step_);
    const std::string filled(static_cast<std::size_t>(share * bar_width), '=');
    line = fmt::format("[{:{}}] {}", filled, bar_width, line);
  }
  line = line.substr(0, room);
  std::fputs(fmt::format("\r{}\x1b[K", line).c_str(), stderr);
}

}  // namespace plait::cli
