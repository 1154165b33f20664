// Works on a span of neighbouring outputs along the last spatial axis, for one vector of channels:
// their windows overlap, so each input is loaded once for all of them.

#include <algorithm>
#include <numeric>

#include "base/memory.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// Eight independent sums hide a multiply-add's latency, and leave registers for the weights.
constexpr std::int64_t max_span = 8;
/// How far prefetches run ahead.
constexpr std::int64_t spans_ahead = 1;
/// A wider kernel is a loop, and shares no loads.
constexpr std::int64_t max_unrolled_taps = 7;
/// A larger window is summed in f64, at half the speed, since f32 would drift.
constexpr std::int64_t max_narrow_taps = 1024;

/// The longest span up to `max_span` that divides `width` about evenly.
int span_for(const Expr& width) {
  if (!width.constant()) return max_span / 2;
  return static_cast<int>(ceil_div(width, ceil_div(width, max_span)).offset());
}

DType dtype_of_totals(DType result, const ir::Window& window, BinaryOp op) {
  Expr taps = 1;
  for (const ir::WindowAxis& axis : window) taps = taps * axis.kernel;
  const bool may_drift =
      op == BinaryOp::add && is_float(result) && taps.bounds().highest > max_narrow_taps;
  return may_drift ? DType::f64 : widened(result);
}

class WindowEmitter {
 public:
  explicit WindowEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        anchor_(writer.kernel.anchor.value()),
        input_(anchor_.operand(0)),
        pool_(anchor_.as<ir::Pool>()),
        window_(pool_ != nullptr ? pool_->window : anchor_.as<ir::Conv>()->window),
        dtype_(dtype_of_totals(anchor_.dtype(), window_,
                               pool_ == nullptr ? BinaryOp::add : pool_->kind)),
        width_(anchor_.shape()[window_.size()]),
        span_(span_for(width_)) {}

  Expr emit() {
    Shape grid(anchor_.shape().begin(), anchor_.shape().end() - 1);
    grid.back() = ceil_div(width_, span_);
    const auto at_point = [&](const Index& point) { emit_point(point); };
    if (!writer_.band) {
      const Expr work = anchor_.shape().back() * span_ * window_.back().kernel;
      const Boxes boxes = share_out(writer_, grid, work);
      for_each_point(builder_, grid, boxes.ranges, at_point);
      return boxes.tasks;
    }
    const Range lines = {floor_div(writer_.band->begin, max(width_, 1)),
                         floor_div(writer_.band->end, max(width_, 1))};
    builder_.repeat(lines.begin, lines.end, [&](const Expr& line) {
      const Index outer = position_in(builder_, {grid.begin(), grid.end() - 1}, line);
      builder_.repeat(grid.back(), [&](const Expr& span) { at_point(ir::joined(outer, {span})); });
    });
    return 1;
  }

 private:
  struct Span {
    /// The batch, and the spatial axes before the last.
    Index outer;
    Expr first;
    Expr channel;
    /// Every output exists, and no window leaves the input along the last spatial axis.
    bool is_interior;
    Evaluator evaluator;
    std::vector<Register> totals = {};
  };

  /// One line of a window: its taps on the axes before the last, and the input's line if they hit
  /// it.
  struct Line {
    Index taps;
    std::optional<Index> input;
  };

  /// `point` ends with the number of a span.
  void emit_point(const Index& point) {
    const Expr& channels = anchor_.shape().back();
    const int lanes = lanes_for(channels, writer_.library.target().lanes(dtype_));
    const Index outer(point.begin(), point.end() - 1);
    const Expr first = point.back() * span_;
    for_each_vector(builder_, channels, lanes, [&](const Expr& channel, const Strip& strip) {
      Span span = {outer, first, channel, false, Evaluator(writer_).within(strip)};
      prefetch_ahead(span);
      emit_span(span);
    });
  }

  /// A span's pixels are too many streams for the hardware to follow. So each vector of channels
  /// asks for its share of what a later span is the first to touch.
  void prefetch_ahead(const Span& span) {
    const Strip& strip = span.evaluator.strip();
    const std::optional<std::int64_t> stride = window_.back().stride.constant();
    const std::int64_t bytes = likely(input_.type().elements()) * byte_size(input_.dtype());
    if (window_.size() != 2 || stride.value_or(3) > 2 || strip.lanes == 1 || strip.mask ||
        bytes <= writer_.library.target().level2_bytes) {
      return;
    }
    const Expr share = span.channel - strip.varying.front() + anchor_.shape().back() * spans_ahead;
    const auto prefetch = [&](const loop::Address& start, std::int64_t pixels) {
      const auto line = static_cast<std::int64_t>(buffer_alignment / byte_size(start.buffer.dtype));
      for (std::int64_t i = 0; i < pixels * strip.lanes; i += line) {
        builder_.emit(loop::Prefetch{{start.buffer, start.offset + share * pixels + i}});
      }
    };
    for (std::int64_t line = 1; line <= stride.value_or(1); ++line) {
      const Index start = {span.outer[0],
                           input_position(0, span.outer[1], window_[0].kernel - line),
                           input_position(1, span.first, 0), 0};
      prefetch(writer_.address_of(input_, start), span_ * stride.value_or(1));
    }
    if (writer_.band) return;
    for (const auto& start :
         writer_.streamed_by_epilogue(ir::joined(span.outer, {span.first, 0}))) {
      prefetch(start, span_);
    }
  }

  void emit_span(Span& span) {
    const Register identity = builder_.literal(padding(), span.evaluator.strip().lanes);
    for (int i = 0; i < span_; ++i) span.totals.push_back(builder_.variable(identity));

    Shape outer_taps;
    for (std::size_t axis = 0; axis + 1 < window_.size(); ++axis) {
      outer_taps.push_back(window_[axis].kernel);
    }
    const auto emit_lines = [&](bool is_interior) {
      span.is_interior = is_interior;
      for_each_point(builder_, outer_taps,
                     [&](const Index& taps) { emit_line_or_padding(span, taps); });
    };
    builder_.when_less(0, overhang_of(span), [&] { emit_lines(false); }, [&] { emit_lines(true); });

    for (int i = 0; i < span_; ++i) {
      const auto finish = [&] {
        const Index index = ir::joined(span.outer, {span.first + i, span.channel});
        span.evaluator.finish_anchor(index, builder_.cast(span.totals[i], anchor_.dtype()));
      };
      builder_.when_less(span.first + i, width_, finish);
    }
  }

  /// Above 0 unless the span is interior.
  [[nodiscard]] Expr overhang_of(const Span& span) const {
    const std::size_t axis = window_.size() - 1;
    const Expr last = span.first + span_ - 1;
    const Expr reach = input_position(axis, last, window_.back().kernel - 1);
    return max(max(-input_position(axis, span.first, 0), last + 1 - width_),
               reach + 1 - input_.shape()[axis + 1]);
  }

  void emit_line_or_padding(Span& span, const Index& taps) {
    Index input = {span.outer.front()};
    Expr overhang = 0;
    for (std::size_t axis = 0; axis < taps.size(); ++axis) {
      input.push_back(input_position(axis, span.outer[axis + 1], taps[axis]));
      overhang = max(overhang, max(-input.back(), input.back() + 1 - input_.shape()[axis + 1]));
    }
    // A convolution multiplies its padding: that matters if a weight is not finite.
    const auto emit_padding = [&] {
      if (pool_ == nullptr) emit_line(span, {taps, std::nullopt});
    };
    builder_.when_less(0, overhang, emit_padding, [&] { emit_line(span, {taps, input}); });
  }

  void emit_line(Span& span, const Line& line) {
    const Expr& kernel = window_.back().kernel;
    if (!kernel.constant() || kernel.offset() > max_unrolled_taps) {
      builder_.repeat(kernel, [&](const Expr& tap) { emit_taps(span, line, {tap}); });
      return;
    }
    std::vector<Expr> taps(kernel.offset());
    std::iota(taps.begin(), taps.end(), 0);
    emit_taps(span, line, taps);
  }

  void emit_taps(Span& span, const Line& line, const std::vector<Expr>& taps) {
    std::vector<Register> weights;
    for (std::size_t i = 0; pool_ == nullptr && i < taps.size(); ++i) {
      const Index index = ir::joined(line.taps, {taps[i], 0, span.channel});
      weights.push_back(builder_.cast(
          span.evaluator.load(writer_.address_of(anchor_.operand(1), index)), dtype_));
    }
    if (!line.input) {
      Register nothing = builder_.literal(padding());
      for (const Register& weight : weights)
        nothing = builder_.multiply_add(builder_.literal(weight, 0), weight, nothing);
      for (const Register& total : span.totals)
        builder_.assign(total, builder_.binary(BinaryOp::add, total, nothing));
      return;
    }
    std::vector<std::pair<Expr, Register>> loaded;
    for (int output = 0; output < span_; ++output) {
      const Register total = span.totals[output];
      for (std::size_t i = 0; i < taps.size(); ++i) {
        const Expr position = input_position(window_.size() - 1, span.first + output, taps[i]);
        auto found = std::ranges::find(loaded, position, &std::pair<Expr, Register>::first);
        if (found == loaded.end()) {
          found = loaded.emplace(found, position, read_input(span, line, position));
        }
        builder_.assign(total, pool_ != nullptr
                                   ? builder_.binary(pool_->kind, total, found->second)
                                   : builder_.multiply_add(found->second, weights[i], total));
      }
    }
  }

  Register read_input(Span& span, const Line& line, const Expr& position) {
    const Expr& width = input_.shape()[window_.size()];
    if (prove_less(position, 0) || prove_less_equal(width, position)) {
      return builder_.literal(padding());
    }

    const Expr multiplier = floor_div(anchor_.shape().back(), input_.shape().back());
    const Expr channel = pool_ != nullptr ? span.channel : floor_div(span.channel, multiplier);
    const loop::Address address =
        writer_.address_of(input_, ir::joined(*line.input, {position, channel}));
    if (span.is_interior || (prove_less_equal(0, position) && prove_less(position, width))) {
      return builder_.cast(span.evaluator.load(address), dtype_);
    }
    const Register inside = is_within(builder_, position, width);
    const Register element = builder_.cast(span.evaluator.load(address, inside), dtype_);
    return padding().bits() == 0 ? element
                                 : builder_.select(inside, element, builder_.literal(padding()));
  }

  [[nodiscard]] Expr input_position(std::size_t axis, const Expr& output, const Expr& tap) const {
    return output * window_[axis].stride + tap * window_[axis].dilation - window_[axis].before;
  }

  [[nodiscard]] Scalar padding() const {
    return identity_of(pool_ != nullptr ? pool_->kind : BinaryOp::add, dtype_);
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  Value anchor_;
  Value input_;
  const ir::Pool* pool_;  // Null for a convolution.
  ir::Window window_;
  DType dtype_;  // Of the totals.
  Expr width_;   // Of the output's last spatial axis.
  int span_;
};

}  // namespace

Expr emit_window(KernelWriter& writer) { return WindowEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
