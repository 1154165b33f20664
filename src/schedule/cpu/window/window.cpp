// A tile is a span of outputs on each of a few neighbouring lines, for some of the channels. The
// weights and the inputs that its lines share stay in the level 1 cache, where whole lines of all
// channels would not fit.

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/memory.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/window/span_reducer.hpp"

namespace plait::schedule::cpu {
namespace {

/// More lines would share more inputs, and leave fewer tasks.
constexpr std::int64_t most_tile_lines = 16;
/// Pixels are often a power of two apart, so few channels would crowd into few sets of the cache.
constexpr std::int64_t most_tile_channels = 128;
constexpr std::int64_t least_tile_channels = 32;

class WindowEmitter {
 public:
  explicit WindowEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        anchor_(writer.kernel.anchor.value()),
        reducer_(writer),
        planes_(anchor_.shape().begin(), anchor_.shape().end() - 3),
        height_(anchor_.shape().end()[-3]),
        width_(anchor_.shape().end()[-2]),
        channels_(anchor_.shape().back()),
        spans_(ceil_div(width_, reducer_.length())),
        lanes_(lanes_for(channels_, writer.library.target().lanes(reducer_.form().dtype()))),
        tile_lines_(choose_tile_lines()),
        tile_channels_(choose_tile_channels()),
        rounding_(writer, reducer_.length() * tile_channels_) {}

  Expr emit() {
    const Expr tasks = writer_.band ? emit_band(*writer_.band) : emit_tasks();
    rounding_.flush();
    return tasks;
  }

 private:
  struct Tile {
    /// The position on the axes before the lines.
    Index plane;
    Range lines;
    Expr span;
    /// Counts tiles along the channels.
    Expr depth;
  };

  /// Threads share out the lines if they can, as those of the next product will.
  [[nodiscard]] Expr choose_tile_lines() const {
    if (reducer_.window().size() == 1) return 1;
    if (writer_.band) return most_tile_lines;
    const Expr height = max(height_, 1);
    const Expr sharers =
        writer_.on_host(max(ceil_div(writer_.library.threads(), max(product(planes_), 1)), 1));
    const Expr tiles = writer_.on_host(max(ceil_div(height, most_tile_lines), sharers));
    return writer_.on_host(max(ceil_div(height, tiles), 1));
  }

  [[nodiscard]] std::int64_t choose_tile_channels() const {
    if (const auto blocks = ir::Rounding::of(*writer_.kernel.root.node)) {
      return std::lcm(blocks->block_size, lanes_);
    }
    // For each line of the kernel, a span reads its weights and the pixels under its windows.
    const ir::Window& window = reducer_.window();
    const Expr& taps = window.back().kernel;
    Expr pixels = (reducer_.length() - 1) * window.back().stride + 2 * taps;
    for (std::size_t axis = 0; axis + 1 < window.size(); ++axis)
      pixels = pixels * window[axis].kernel;
    const std::int64_t bytes =
        std::max<std::int64_t>(likely(pixels) * byte_size(anchor_.dtype()), 1);
    const auto fitting = static_cast<std::uint64_t>(writer_.library.target().level1_bytes / bytes);
    return std::clamp(static_cast<std::int64_t>(std::bit_floor(fitting)), least_tile_channels,
                      most_tile_channels);
  }

  Expr emit_tasks() {
    const Shape grid = ir::joined(planes_, {writer_.on_host(ceil_div(height_, tile_lines_)), spans_,
                                            ceil_div(channels_, tile_channels_)});
    const Expr work = min(channels_, tile_channels_) * tile_lines_ * reducer_.length() *
                      reducer_.window().back().kernel;
    const Boxes boxes = share_out(writer_, grid, work);
    for_each_point(builder_, grid, boxes.ranges, [&](const Index& point) {
      const Expr first = point.end()[-3] * tile_lines_;
      emit_tile({{point.begin(), point.end() - 3},
                 {first, min(first + tile_lines_, height_)},
                 point.end()[-2],
                 point.back()});
    });
    return boxes.tasks;
  }

  Expr emit_band(const Band& band) {
    const Expr begin = builder_.let(floor_div(band.begin, max(width_, 1)));
    const Expr end = builder_.let(floor_div(band.end, max(width_, 1)));
    const Expr height = max(height_, 1);
    builder_.repeat(floor_div(begin, height), ceil_div(end, height), [&](const Expr& number) {
      const Index plane = position_in(builder_, planes_, number);
      const Expr top = builder_.let(max(begin - number * height, 0));
      const Expr bottom = builder_.let(min(end - number * height, height_));
      const Shape grid = {ceil_div(bottom - top, tile_lines_), spans_,
                          ceil_div(channels_, tile_channels_)};
      for_each_point(builder_, grid, [&](const Index& point) {
        const Expr first = builder_.let(top + point[0] * tile_lines_);
        emit_tile({plane, {first, min(first + tile_lines_, bottom)}, point[1], point[2]});
      });
    });
    return 1;
  }

  void emit_tile(const Tile& tile) {
    const std::int64_t step = tile_channels_ / lanes_;
    const Range vectors = {tile.depth * step,
                           min((tile.depth + 1) * step, ceil_div(channels_, lanes_))};
    const Expr first_channel = tile.depth * tile_channels_;
    const Expr first = tile.span * reducer_.length();
    builder_.repeat(tile.lines.begin, tile.lines.end, [&](const Expr& line) {
      const Index outer = ir::joined(tile.plane, {known_below(builder_, line, height_)});
      for_each_vector(builder_, channels_, lanes_, vectors,
                      [&](const Expr& channel, const Strip& strip) {
                        prefetch_next_tile(tile, {outer, first, channel}, strip);
                        emit_span({outer, first, channel}, strip, channel - first_channel);
                      });
      enqueue_for_rounding({outer, first, first_channel});
    });
  }

  /// `place` is that of its first output in the stage.
  void emit_span(const Span& span, const Strip& strip, const Expr& place) {
    const Evaluator evaluator = Evaluator(writer_).within(strip);
    const std::vector<Register> totals = reducer_.reduce(span, evaluator);
    for (int i = 0; i < std::ssize(totals); ++i) {
      builder_.when_less(span.first + i, width_, [&] {
        rounding_.staging(evaluator, place + i * tile_channels_)
            .finish_anchor(index_of(span, i),
                           reducer_.form().result(builder_, totals[i], anchor_.dtype()));
      });
    }
  }

  void enqueue_for_rounding(const Span& span) {
    if (!ir::Rounding::of(*writer_.kernel.root.node)) return;
    builder_.repeat(min(width_ - span.first, reducer_.length()), [&](const Expr& i) {
      rounding_.enqueue(i * tile_channels_, writer_.kernel.root_index(index_of(span, i)),
                        min(channels_ - span.channel, tile_channels_));
    });
    rounding_.advance(reducer_.length() * tile_channels_);
  }

  [[nodiscard]] static Index index_of(const Span& span, const Expr& output) {
    return ir::joined(span.outer, {span.first + output, span.channel});
  }

  /// A tile's pixels are too many streams for the hardware to follow. So each span asks for its
  /// share of what the same line of the next tile is the first to touch.
  void prefetch_next_tile(const Tile& tile, const Span& span, const Strip& strip) {
    const ir::Window& window = reducer_.window();
    const Value& input = anchor_.operand(0);
    const std::optional<std::int64_t> stride = window.back().stride.constant();
    const std::int64_t bytes = likely(input.type().elements()) * byte_size(input.dtype());
    if (window.size() != 2 || stride.value_or(3) > 2 || strip.lanes == 1 || strip.mask ||
        bytes <= writer_.library.target().level2_bytes) {
      return;
    }
    const Expr wraps = max(tile.span + 2 - spans_, 0);
    const Expr line = span.outer[1] + wraps * (tile.lines.end - tile.lines.begin);
    const Expr first = (tile.span + 1 - wraps * spans_) * reducer_.length();
    const Expr share = span.channel - strip.varying.front();
    const auto prefetch = [&](const loop::Address& start, std::int64_t pixels) {
      const auto step = static_cast<std::int64_t>(buffer_alignment / byte_size(start.buffer.dtype));
      const Expr offset = builder_.let(start.offset + share * pixels);
      for (std::int64_t i = 0; i < pixels * strip.lanes; i += step) {
        builder_.emit(loop::Prefetch{{start.buffer, offset + i}});
      }
    };
    for (std::int64_t back = 1; back <= stride.value_or(1); ++back) {
      const Index start = {span.outer[0], reducer_.input_position(0, line, window[0].kernel - back),
                           reducer_.input_position(1, first, window[1].kernel - stride.value_or(1)),
                           0};
      prefetch(writer_.address_of(input, start), reducer_.length() * stride.value_or(1));
    }
    if (writer_.band) return;
    for (const auto& start : writer_.streamed_by_epilogue({span.outer[0], line, first, 0})) {
      prefetch(start, reducer_.length());
    }
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  Value anchor_;
  SpanReducer reducer_;
  // The output's shape. With one spatial axis, the batch stands for the height.
  Shape planes_;
  Expr height_;
  Expr width_;
  Expr channels_;
  Expr spans_;  // Of a line.
  int lanes_;
  Expr tile_lines_;
  std::int64_t tile_channels_;
  RoundingEpilogue rounding_;
};

}  // namespace

Expr emit_window(KernelWriter& writer) { return WindowEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
