// The kernel of `combine_taps`. For a block of points it plans the taps, and then combines each
// point's pixels with vectors along the channels. If the root has its channels first, a block's
// results are transposed in scratch memory on their way to the epilogue.

#include <algorithm>
#include <bit>

#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/sampling/tap_plan.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/transposition.hpp"
#include "schedule/cpu/window/totals.hpp"

namespace plait::schedule::cpu {
namespace {

/// Their plan and their results stay in the level 1 cache.
constexpr std::int64_t most_block_points = 128;
/// Of channels, which share a tap's offset, test and weight.
constexpr std::int64_t most_group_vectors = 4;
/// Of a task. Fewer would make more tasks, each of which plans the same taps.
constexpr std::int64_t most_task_groups = 8;
/// The smallest square that is transposed with shuffles.
constexpr int least_square = 4;

/// Whether neighbouring channels of the anchor are neighbours in the root.
bool stores_channels_last(const Kernel& kernel) {
  const Index index = fresh_index(kernel.anchor.value().shape());
  const std::optional<Symbol> channel = index.back().symbol();
  return channel &&
         stride_of(flatten(kernel.root.shape(), kernel.root_index(index)), *channel) == Expr(1);
}

/// No more than there are channels, if those are known: a last vector then overlaps the one before
/// it, and needs no mask.
int lanes_for_channels(const Expr& channels, int lanes) {
  if (!channels.constant()) return lanes;
  const auto count =
      static_cast<std::uint64_t>(std::clamp<std::int64_t>(channels.offset(), 1, lanes));
  return static_cast<int>(std::bit_floor(count));
}

class TapsEmitter {
 public:
  explicit TapsEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        anchor_(writer.kernel.anchor.value()),
        shape_(anchor_.shape()),
        channels_(shape_.back()),
        widest_(writer.library.target().lanes(anchor_.dtype())),
        lanes_(lanes_for_channels(channels_, widest_)),
        group_(lanes_ * even_part(ceil_div(channels_, lanes_), most_group_vectors)),
        is_channels_last_(stores_channels_last(writer.kernel)),
        plan_(writer, ops::as_combined_taps(*anchor_.node).value(), most_block_points),
        results_(writer.scratch(anchor_.dtype(), (most_block_points + widest_) * group_)),
        planes_(writer.scratch(anchor_.dtype(), is_transposed() ? plane_pitch() * group_ : 0)) {}

  Expr emit() {
    const Expr columns = writer_.on_host(min(max(shape_[3], 1), most_block_points));
    const Expr rows = writer_.on_host(floor_div(most_block_points, columns));
    const Expr groups = ceil_div(channels_, group_);
    const Shape grid = {shape_[0], shape_[1], ceil_div(groups, most_task_groups),
                        writer_.on_host(ceil_div(shape_[2], rows)),
                        writer_.on_host(ceil_div(shape_[3], most_block_points))};
    const Expr points = min(rows, shape_[2]) * columns;
    const Boxes boxes =
        share_out(writer_, grid, points * min(groups, most_task_groups) * widest_ * 4);
    for_each_point(builder_, grid, boxes.ranges, [&](const Index& at) {
      const Expr top = builder_.let(at[3] * rows);
      const Expr left = at[4] * most_block_points;
      const PointBlock block = {at[0], at[1],
                                top,   builder_.let(min(shape_[2] - top, rows)),
                                left,  builder_.let(min(shape_[3] - left, most_block_points))};
      plan_.fill(block);
      const Range own = {at[2] * most_task_groups, min((at[2] + 1) * most_task_groups, groups)};
      is_channels_last_ ? emit_by_points(block, own) : emit_by_planes(block, own);
    });
    return boxes.tasks;
  }

 private:
  [[nodiscard]] bool is_transposed() const {
    return !is_channels_last_ && std::min<std::int64_t>(group_, widest_) >= least_square;
  }
  [[nodiscard]] std::int64_t plane_pitch() const { return most_block_points + widest_; }

  /// The first channel that a group computes. The last overlaps the one before it.
  Expr start_of(const Expr& group) {
    return builder_.let(max(min(group * group_, channels_ - group_), 0));
  }

  /// Leaves a point's results for the group of channels from `start` on at `place`.
  void combine(const PointBlock& block, const Expr& point, const Expr& start, const Expr& place) {
    Strip strip = {.lanes = lanes_};
    const Expr lane = lanes_ > 1 ? Expr(strip.varying.emplace_back(builder_.lanes(lanes_))) : 0;
    if (!prove_less_equal(lanes_, channels_)) {
      strip.mask = builder_.compare(CompareOp::less, builder_.index(lane, lanes_),
                                    builder_.index(channels_));
    }
    std::vector<Expr> channels;
    for (std::int64_t first = 0; first < group_; first += lanes_) {
      channels.push_back(start + min(first, max(channels_ - lanes_, 0)) + lane);
    }
    const std::vector<Register> totals = plan_.combine(block, point, channels, strip);
    for (std::size_t i = 0; i < totals.size(); ++i) {
      builder_.store({results_, place + channels[i] - start}, totals[i]);
    }
  }

  void emit_by_points(const PointBlock& block, const Range& groups) {
    const Expr origin = start_of(groups.begin);
    const int lanes = lanes_for(channels_, lanes_);
    const Range vectors = {groups.begin * (group_ / lanes),
                           min(groups.end * (group_ / lanes), ceil_div(channels_, lanes))};
    for_each_point(builder_, {block.rows, block.columns}, [&](const Index& at) {
      builder_.repeat(groups.begin, groups.end, [&](const Expr& group) {
        const Expr start = start_of(group);
        combine(block, at[0] * block.columns + at[1], start, start - origin);
      });
      const Index point = {block.batch, block.region,
                           known_below(builder_, block.top + at[0], shape_[2]),
                           known_below(builder_, block.left + at[1], shape_[3])};
      for_each_vector(builder_, channels_, lanes, vectors,
                      [&](const Expr& channel, const Strip& strip) {
                        finish(ir::joined(point, {channel}), strip, {results_, channel - origin});
                      });
    });
  }

  void emit_by_planes(const PointBlock& block, const Range& groups) {
    const Expr points = builder_.let(block.rows * block.columns);
    builder_.repeat(groups.begin, groups.end, [&](const Expr& group) {
      const Expr start = start_of(group);
      builder_.repeat(points,
                      [&](const Expr& point) { combine(block, point, start, point * group_); });
      if (is_transposed()) {
        transpose(writer_, std::max(lanes_, least_square), {{results_, 0}, group_}, points, group_,
                  {{planes_, 0}, plane_pitch()});
      }
      builder_.repeat(
          group * group_, min((group + 1) * group_, channels_), [&](const Expr& channel) {
            finish_plane(block, known_below(builder_, channel, channels_), channel - start);
          });
    });
  }

  /// `place` is that of `channel` in its group.
  void finish_plane(const PointBlock& block, const Expr& channel, const Expr& place) {
    const int lanes = lanes_for(shape_[3], widest_);
    const Range vectors = {floor_div(block.left, lanes),
                           ceil_div(block.left + block.columns, lanes)};
    builder_.repeat(block.rows, [&](const Expr& row) {
      const Index line = {block.batch, block.region,
                          known_below(builder_, block.top + row, shape_[2])};
      for_each_vector(
          builder_, shape_[3], lanes, vectors, [&](const Expr& column, const Strip& strip) {
            const Expr point = row * block.columns + column - block.left;
            finish(ir::joined(line, {column, channel}), strip,
                   is_transposed() ? loop::Address{planes_, place * plane_pitch() + point}
                                   : loop::Address{results_, point * group_ + place});
          });
    });
  }

  void finish(const Index& index, const Strip& strip, const loop::Address& result) {
    Evaluator(writer_).within(strip).finish_anchor(index, builder_.load(result, strip.lanes));
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  Value anchor_;
  Shape shape_;
  Expr channels_;
  int widest_;
  // Along the channels: the lanes of a vector, and the channels of a group of those.
  int lanes_;
  std::int64_t group_;
  bool is_channels_last_;
  TapPlan plan_;
  loop::Buffer results_;  // [point][channel]
  loop::Buffer planes_;   // [channel][point]
};

}  // namespace

Expr emit_taps(KernelWriter& writer) { return TapsEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
