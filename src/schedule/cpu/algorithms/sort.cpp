// The kernels of `ir::Sort`. A long line is turned into keys in scratch memory, and those are
// selected or sorted. Short lines, and lines that are not the last axis, each take a lane instead,
// and are sorted by insertion without a branch.

#include <utility>

#include "schedule/cpu/algorithms/algorithms.hpp"
#include "schedule/cpu/algorithms/select_least.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/emit/sort_key.hpp"

namespace plait::schedule::cpu {
namespace {

/// Insertion is quadratic, so it takes no more than these. Its positions then fit an i32.
constexpr std::int64_t most_inserted = 256;
constexpr std::int64_t longest_inserted_line = 1 << 24;

/// Up to this many of a line's least are kept in registers.
constexpr std::int64_t most_in_registers = 6;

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

/// The least keys of a vector of lines so far, in order, with their positions. Keys must come from
/// the last position to the first, as each goes before its equals.
class InsertionSort {
 public:
  InsertionSort(KernelWriter& writer, DType keys, const Expr& count, int lanes)
      : builder_(writer.builder),
        count_(count),
        lanes_(lanes),
        lane_(builder_.lanes(lanes)),
        // One more slot takes what falls off the end.
        slots_((min(count, most_inserted) + 1) * lanes),
        keys_(writer.scratch(keys, slots_)),
        positions_(writer.scratch(DType::i32, slots_)) {}

  void sort(const Expr& length, const std::function<Register(const Expr&)>& key_at) const {
    const bool fits = count_.constant() && count_.offset() <= most_in_registers;
    std::vector<Entry> held;
    for (int slot = 0; fits && slot < count_.offset(); ++slot) {
      held.push_back(variables({builder_.literal(traits(keys_.dtype).highest, lanes_),
                                builder_.literal(traits(DType::i32).zero, lanes_)}));
    }
    builder_.repeat(length, [&](const Expr& step) {
      const Expr position = known_below(builder_, length - 1 - step, length);
      const Register key = key_at(position);
      const Register narrow = builder_.cast(builder_.index(position), DType::i32);
      const Entry moving = variables({key, builder_.splat(narrow, lanes_)});
      for (const Entry& entry : held) assign(entry, exchange(key, moving, entry));
      if (fits) return;
      const Expr filled = builder_.let(min(step, count_));
      builder_.repeat(filled,
                      [&](const Expr& slot) { store(slot, exchange(key, moving, load(slot))); });
      store(filled, moving);
    });
    for (int slot = 0; slot < std::ssize(held); ++slot) store(slot, held[slot]);
  }

  [[nodiscard]] Register position(const Expr& slot) const {
    return builder_.cast(load(slot).position, DType::i64);
  }

 private:
  struct Entry {
    Register key;
    Register position;
  };

  [[nodiscard]] Entry variables(const Entry& first) const {
    return {builder_.variable(first.key), builder_.variable(first.position)};
  }

  void assign(const Entry& to, const Entry& from) const {
    builder_.assign(to.key, from.key);
    builder_.assign(to.position, from.position);
  }

  [[nodiscard]] Entry load(const Expr& slot) const {
    const Expr place = slot * lanes_ + lane_;
    return {builder_.load({keys_, place}, lanes_), builder_.load({positions_, place}, lanes_)};
  }

  void store(const Expr& slot, const Entry& entry) const {
    builder_.store({keys_, slot * lanes_ + lane_}, entry.key);
    builder_.store({positions_, slot * lanes_ + lane_}, entry.position);
  }

  /// What a slot holds next. From the new `key`'s place on, each slot takes what is `moving`, and
  /// its own entry moves on.
  [[nodiscard]] Entry exchange(Register key, const Entry& moving, const Entry& own) const {
    const Register yields = builder_.compare(CompareOp::less_equal, key, own.key);
    const Entry next = {builder_.binary(BinaryOp::min, moving.key, own.key),
                        builder_.select(yields, moving.position, own.position)};
    assign(moving, {builder_.binary(BinaryOp::max, moving.key, own.key),
                    builder_.select(yields, own.position, moving.position)});
    return next;
  }

  loop::Builder& builder_;
  Expr count_;
  int lanes_;
  Expr lane_;
  Expr slots_;
  loop::Buffer keys_;
  loop::Buffer positions_;
};

}  // namespace

Expr emit_sort_along_lines(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const SortedLines sort(writer);
  const Expr is_chosen = 1 - sort.goes_across();
  if (is_chosen == 0) return 0;
  const Boxes boxes = share_out(writer, sort.lines, sort.length * 2 + 256);
  const DType dtype = sort_key_dtype(sort.operand.dtype());
  const loop::Buffer keys =
      scratch_for_task(writer, dtype, with_spare_vector(sort.length), boxes.tasks);
  const loop::Buffer order =
      scratch_for_task(writer, DType::i64, room_to_select(dtype, sort.length), boxes.tasks);

  builder.when_less(0, sort.op.count, [&] {
    for_each_point(builder, sort.lines, boxes.ranges, [&](Index index) {
      for_each_vector(builder, sort.length, key_lanes, [&](const Expr& at, const Strip& strip) {
        index[sort.op.axis] = at;
        builder.store({keys, at}, sort.key(writer, strip, index));
      });
      select_least(writer.library, builder, keys, sort.length, sort.op.count, order);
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
