// A tile is a span of outputs on each of a few neighbouring lines, for some channels. One vector of
// channels goes down all its lines before the next vector starts, so that the weights and the
// inputs that the lines share come from the level 1 cache. Whole lines of all channels would not
// fit there.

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
/// A tile that is rounded waits in the cache for its last channels.
constexpr std::int64_t most_rounded_tile_lines = 8;
/// Pixels that lie a multiple of these bytes apart crowd into a few sets of the cache.
constexpr std::int64_t crowding_bytes = 1024;
constexpr std::int64_t most_crowded_tile_lines = 4;
constexpr std::int64_t usual_tile_channels = 128;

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
        lanes_(lanes_for(channels_, writer.library.target().lanes(reducer_.dtype()))),
        tile_lines_(choose_tile_lines()),
        tile_channels_(choose_tile_channels()),
        rounding_(writer, tile_lines_ * reducer_.length() * tile_channels_) {}

  Expr emit() { return writer_.band ? emit_band(*writer_.band) : emit_tasks(); }

 private:
  struct Tile {
    /// The position on the axes before the lines.
    Index plane;
    Range lines;
    Expr span;
    /// Counts tiles along the channels.
    Expr depth;
  };

  [[nodiscard]] std::optional<ir::Rounding> rounding() const {
    return ir::Rounding::of(*writer_.kernel.root.node);
  }

  [[nodiscard]] std::int64_t choose_tile_lines() const {
    if (reducer_.window().size() == 1) return 1;
    std::int64_t most = rounding() ? most_rounded_tile_lines : most_tile_lines;
    if (mod(channels_ * byte_size(anchor_.dtype()), crowding_bytes) == 0) {
      most = most_crowded_tile_lines;
    }
    const Expr height = max(height_, 1);
    return ceil_div(height, ceil_div(height, most)).constant().value_or(most);
  }

  [[nodiscard]] std::int64_t choose_tile_channels() const {
    const std::optional<ir::Rounding> blocks = rounding();
    return blocks ? std::lcm(blocks->block_size, lanes_) : usual_tile_channels;
  }

  Expr emit_tasks() {
    const Shape grid = ir::joined(
        planes_, {ceil_div(height_, tile_lines_), spans_, ceil_div(channels_, tile_channels_)});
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
    const auto emit_vector = [&](const Expr& channel, const Strip& strip) {
      for_each_line(tile, channel, [&](const Span& span) {
        const Evaluator evaluator = Evaluator(writer_).within(strip);
        prefetch_next_tile(tile, span, strip);
        const std::vector<Register> totals = reducer_.reduce(span, evaluator);
        for (int i = 0; i < std::ssize(totals); ++i) {
          builder_.when_less(span.first + i, width_, [&] {
            rounding_.staging(evaluator, place_in_stage(tile, span, i))
                .finish_anchor(index_of(span, i), builder_.cast(totals[i], anchor_.dtype()));
          });
        }
      });
    };
    for_each_vector(builder_, channels_, lanes_, vectors, emit_vector);
    if (!rounding()) return;

    const Expr first_channel = tile.depth * tile_channels_;
    const Expr count = builder_.let(min(channels_ - first_channel, tile_channels_));
    for_each_line(tile, first_channel, [&](const Span& span) {
      builder_.repeat(min(width_ - span.first, reducer_.length()), [&](const Expr& i) {
        rounding_.enqueue(place_in_stage(tile, span, i),
                          writer_.kernel.root_index(index_of(span, i)), count);
      });
    });
    rounding_.flush();
  }

  void for_each_line(const Tile& tile, const Expr& channel,
                     const std::function<void(const Span&)>& body) {
    builder_.repeat(tile.lines.begin, tile.lines.end, [&](const Expr& line) {
      const Index outer = ir::joined(tile.plane, {known_below(builder_, line, height_)});
      body({outer, tile.span * reducer_.length(), channel});
    });
  }

  [[nodiscard]] static Index index_of(const Span& span, const Expr& output) {
    return ir::joined(span.outer, {span.first + output, span.channel});
  }

  [[nodiscard]] Expr place_in_stage(const Tile& tile, const Span& span, const Expr& output) const {
    const Expr pixel = (span.outer.back() - tile.lines.begin) * reducer_.length() + output;
    return (pixel - tile.depth) * tile_channels_ + span.channel;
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
  std::int64_t tile_lines_;
  std::int64_t tile_channels_;
  RoundingEpilogue rounding_;
};

}  // namespace

Expr emit_window(KernelWriter& writer) { return WindowEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
