#pragma once

#include <optional>
#include <vector>

#include "schedule/cpu/window/totals.hpp"

namespace plait::schedule::cpu {

/// Neighbouring outputs along the last spatial axis, for one vector of channels.
struct Span {
  /// The batch, and the spatial axes before the last.
  Index outer;
  Expr first;
  Expr channel;
};

/// Emits the windows of a span of a pool or a depthwise convolution. They overlap, so each input is
/// loaded once for all of them.
class SpanReducer {
 public:
  explicit SpanReducer(KernelWriter& writer);

  [[nodiscard]] const ir::Window& window() const { return window_; }
  [[nodiscard]] const TotalForm& form() const { return form_; }
  /// The outputs of a span. Those of a line's last span may lie beyond its end.
  [[nodiscard]] int length() const { return length_; }
  [[nodiscard]] Expr input_position(std::size_t axis, const Expr& output, const Expr& tap) const;

  /// Gives a total for each output. `evaluator` has the lanes of the channels.
  std::vector<Register> reduce(const Span& span, const Evaluator& evaluator);

 private:
  struct Sums {
    Span span;
    /// Every output exists, and no window leaves the input along the last spatial axis.
    bool is_interior;
    Evaluator evaluator;
    std::vector<Register> totals;
  };

  /// One line of a window: its taps on the axes before the last, and the input's line if they hit
  /// it.
  struct Line {
    Index taps;
    std::optional<Index> input;
  };

  /// Above 0 unless the span that starts at `first` is interior.
  [[nodiscard]] Expr overhang_at(const Expr& first) const;
  /// Whether the sizes are known, and all spans of a line but its first and last are interior.
  [[nodiscard]] bool has_fixed_borders() const;
  [[nodiscard]] Expr last_start() const;

  void add_line_or_padding(const Sums& sums, const Index& taps);
  /// Branches on where in the line the span is.
  void add_line_by_position(const Sums& sums, const Line& line);
  void add_line(Sums sums, const Line& line);
  void add_taps(Sums& sums, const Line& line, const std::vector<Expr>& taps);
  Register read_input(Sums& sums, const Line& line, const Expr& position);

  KernelWriter& writer_;
  loop::Builder& builder_;
  Value anchor_;
  Value input_;
  const ir::Pool* pool_;  // Null for a convolution.
  ir::Window window_;
  TotalForm form_;
  Expr width_;  // Of the output's last spatial axis.
  int length_;
};

}  // namespace plait::schedule::cpu
