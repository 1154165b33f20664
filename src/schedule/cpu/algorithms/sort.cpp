// The kernels of `ir::Sort`. A long line is turned into keys in scratch memory, and those are
// selected or sorted. Short lines, and lines that are not the last axis, each take a lane instead,
// and are sorted by insertion without a branch.

#include <utility>

#include "schedule/cpu/algorithms/algorithms.hpp"
#include "schedule/cpu/algorithms/insertion_sort.hpp"
#include "schedule/cpu/algorithms/select_least.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/emit/sort_key.hpp"

namespace plait::schedule::cpu {
namespace {

struct SortedLines {
  explicit SortedLines(const KernelWriter& writer)
      : operand(writer.kernel.anchor.value().operand(0)),
        op(*writer.kernel.anchor.value().as<ir::Sort>()),
        lines(operand.shape()),
        length(std::exchange(lines[op.axis], 1)) {
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (lines[axis] != 1) across = axis;
    }
    if (across) lanes = lanes_for(lines[*across], writer.library.target().lanes(DType::f32));
  }

  /// 1 if a lane for each line is quicker, and otherwise 0. Costs are in halves of a cycle.
  [[nodiscard]] Expr goes_across() const {
    if (!across) return 0;
    const bool is_last = *across < op.axis;
    const Expr k = min(op.count, most_inserted);
    const Expr n = min(length, longest_inserted_line);
    const Expr for_vector = n * (5 * k + (is_last ? 2 * lanes : 4));
    const Expr for_line = 240 + n * (is_last ? 1 : 4) + min(100 * k, 8 * n);
    const Expr gain = min(lines[*across], lanes) * for_line - for_vector;
    return max(min(min(gain, 1), min(most_inserted - k, longest_inserted_line - n)), 0);
  }

  [[nodiscard]] Register key(KernelWriter& writer, const Strip& strip, const Index& index) const {
    const Register element = Evaluator(writer).within(strip).evaluate(operand, index);
    return writer.builder.splat(signed_sort_key(writer.builder, element, op.descending),
                                strip.lanes);
  }

  Value operand;
  ir::Sort op;
  Shape lines;
  Expr length;
  /// The last other axis that has several lines.
  std::optional<int> across;
  int lanes = 1;
};

/// Keys of a long line are first reduced to a minimum for each block of this many.
constexpr std::int64_t block_keys = 128;
/// That pays if there are this many blocks for each element that is wanted.
constexpr std::int64_t least_blocks_per_wanted = 8;

/// Selects from one line at a time. Its k least keys lie in the k blocks with the least minima, or
/// after the last whole block. So in a long line only those keys are ever stored.
class LineSelection {
 public:
  LineSelection(KernelWriter& writer, const SortedLines& sort, const Expr& tasks)
      : writer_(writer),
        builder_(writer.builder),
        sort_(sort),
        wanted_(sort.op.count),
        dtype_(sort_key_dtype(sort.operand.dtype())),
        keys_(scratch_for_task(writer, dtype_, with_spare_vector(sort.length), tasks)),
        order_(scratch_for_task(writer, DType::i64, room_to_select(dtype_, sort.length), tasks)),
        starts_(scratch_for_task(writer, DType::i64, wanted_ + 1, tasks)) {}

  /// Gives the positions of the least keys, in order.
  [[nodiscard]] loop::Buffer select(const Index& line) const {
    const auto from_all = [&] {
      store_keys(line, 0, sort_.length, 0);
      select_among(sort_.length);
    };
    builder_.when_less(sort_.length, least_blocks_per_wanted * block_keys * wanted_, from_all,
                       [&] { select_by_blocks(line); });
    return order_;
  }

 private:
  [[nodiscard]] Register key(Index line, const Expr& position, const Strip& strip) const {
    line[sort_.op.axis] = position;
    return sort_.key(writer_, strip, line);
  }

  void store_keys(const Index& line, const Expr& begin, const Expr& size, const Expr& slot) const {
    for_each_vector(builder_, size, key_lanes, [&](const Expr& at, const Strip& strip) {
      builder_.store({keys_, slot + at}, key(line, begin + at, strip));
    });
  }

  void select_among(const Expr& count) const {
    select_least(writer_.library, builder_, keys_, count, wanted_, order_);
  }

  void store_minima(const Index& line, const Expr& blocks) const {
    const Strip strip = {.lanes = key_lanes, .varying = {builder_.lanes(key_lanes)}};
    builder_.repeat(blocks, [&](const Expr& block) {
      const Expr first = block * block_keys + strip.varying.front();
      const Register least = builder_.variable(builder_.literal(traits(dtype_).highest, key_lanes));
      builder_.repeat(block_keys / (2 * key_lanes), [&](const Expr& pair) {
        const Expr at = first + pair * 2 * key_lanes;
        const Register low = key(line, at, strip);
        const Register both = builder_.binary(BinaryOp::min, low, key(line, at + key_lanes, strip));
        builder_.assign(least, builder_.binary(BinaryOp::min, least, both));
      });
      builder_.store({keys_, block}, builder_.reduce_lanes(BinaryOp::min, least));
    });
  }

  /// Leaves the starts of the best blocks in `starts_`, in rising order, so that ties keep their
  /// order.
  void choose_blocks(const Expr& blocks) const {
    select_among(blocks);
    builder_.repeat(wanted_, [&](const Expr& i) {
      builder_.store({keys_, i}, builder_.cast(builder_.load({order_, i}), dtype_));
    });
    if (wanted_ == 1) {
      builder_.store({order_, 0}, builder_.index(0));
    } else {
      argsort(writer_.library, builder_, keys_, wanted_, order_);
    }
    builder_.repeat(wanted_, [&](const Expr& i) {
      const Expr block = load_position(builder_, {keys_, load_position(builder_, {order_, i})});
      builder_.store({starts_, i}, builder_.index(block * block_keys));
    });
  }

  void select_by_blocks(const Index& line) const {
    const Expr blocks = builder_.let(floor_div(sort_.length, block_keys));
    const Expr rest = builder_.let(mod(sort_.length, block_keys));
    store_minima(line, blocks);
    choose_blocks(blocks);
    builder_.store({starts_, wanted_}, builder_.index(blocks * block_keys));
    builder_.repeat(wanted_ + 1, [&](const Expr& i) {
      const Expr size = builder_.let(min((wanted_ - i) * block_keys + rest, block_keys));
      store_keys(line, load_position(builder_, {starts_, i}), size, i * block_keys);
    });
    select_among(wanted_ * block_keys + rest);
    builder_.repeat(wanted_, [&](const Expr& i) {
      const Expr slot = load_position(builder_, {order_, i});
      const Expr start = load_position(builder_, {starts_, floor_div(slot, block_keys)});
      builder_.store({order_, i}, builder_.index(start + mod(slot, block_keys)));
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const SortedLines& sort_;
  Expr wanted_;
  DType dtype_;
  loop::Buffer keys_;
  loop::Buffer order_;
  loop::Buffer starts_;
};

}  // namespace

Expr emit_sort_along_lines(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const SortedLines sort(writer);
  const Expr is_chosen = 1 - sort.goes_across();
  if (is_chosen == 0) return 0;
  const Boxes boxes = share_out(writer, sort.lines, sort.length * 2 + 256);
  const LineSelection selection(writer, sort, boxes.tasks);
  builder.when_less(0, sort.op.count, [&] {
    for_each_point(builder, sort.lines, boxes.ranges, [&](Index index) {
      const loop::Buffer order = selection.select(index);
      const int lanes = lanes_for(sort.op.count, writer.library.target().lanes(DType::i64));
      for_each_vector(builder, sort.op.count, lanes, [&](const Expr& at, const Strip& strip) {
        index[sort.op.axis] = at;
        Evaluator(writer).within(strip).finish_anchor(index, builder.load({order, at}, lanes));
      });
    });
  });
  return boxes.tasks * writer.on_host(is_chosen);
}

Expr emit_sort_across_lines(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const SortedLines sort(writer);
  const Expr is_chosen = sort.goes_across();
  if (is_chosen == 0) return 0;
  const int across = sort.across.value();
  const int lanes = sort.lanes;
  const InsertionSort least(writer, sort_key_dtype(sort.operand.dtype()), sort.op.count, lanes);

  Shape grid = sort.lines;
  grid[across] = ceil_div(grid[across], lanes);
  const Boxes boxes = share_out(writer, grid, sort.length * lanes);
  for_each_point(builder, ir::first_of(grid, across), boxes.ranges, [&](Index index) {
    index.resize(grid.size(), 0);
    const auto sort_vector = [&](const Expr& line, const Strip& strip) {
      index[across] = line;
      least.sort(sort.length, [&](const Expr& position) {
        index[sort.op.axis] = position;
        return sort.key(writer, strip, index);
      });
      builder.repeat(sort.op.count, [&](const Expr& slot) {
        index[sort.op.axis] = slot;
        Evaluator(writer).within(strip).finish_anchor(index, least.position(slot));
      });
    };
    for_each_vector(builder, sort.lines[across], lanes, boxes.ranges[across], sort_vector);
  });
  return boxes.tasks * writer.on_host(is_chosen);
}

}  // namespace plait::schedule::cpu
