// A task is a block of rows by a block of panels. It goes through the depth in blocks, multiplying
// all its rows by one panel at a time, and then runs the epilogue over its sums while they are in
// cache. The order of each sum depends on the depth alone, so blocks may suit the thread count.

#include <algorithm>
#include <utility>

#include "base/memory.hpp"
#include "schedule/cpu/gemm/gemm_task.hpp"
#include "schedule/cpu/gemm/microkernel.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// The vector sums that keep two multiply-add units busy, at a latency of four cycles.
constexpr int independent_sums = 8;

/// More would spill registers, and take longer to compile.
constexpr int most_epilogue_lanes = 32;

/// The depth as `runs` runs of `length` steps, along which the left operand has one stride.
/// A step covers as many positions as the coding of the panels puts together.
struct Depth {
  Shape run_axes;
  Expr length = 1;
  Expr stride = 1;

  [[nodiscard]] Expr runs() const { return product(run_axes); }
};

Coding coding_of(const Product& product) {
  const DType stored = product.panels.dtype();
  if (stored == product.dtype) return {};
  Coding coding = {.stored = stored, .tables = static_cast<int>(product.tables.size())};
  if (product.form == ir::PanelForm::nibbles) coding.group = 2;
  if (product.form == ir::PanelForm::interleaved) {
    coding.group = static_cast<int>(product.panels.shape().back().offset());
    coding.left = product.left_source.dtype();
    coding.has_overflow_flags = std::exchange(coding.tables, 0) > 0;
  }
  return coding;
}

class ProductEmitter {
 public:
  ProductEmitter(KernelWriter& writer, const Product& product)
      : writer_(writer),
        builder_(writer.builder),
        product_(product),
        coding_(coding_of(product)),
        lanes_(writer.library.target().lanes(product.dtype)),
        width_(product.width),
        rows_(sym::product(product.rows)),
        depth_(find_runs()),
        blocks_(choose_blocks(writer.library.target(), product.dtype, width_,
                              likely(depth_.runs() * depth_.length), likely(product.columns))) {
    if (!coding_.left) blocks_.depth /= coding_.group;
  }

  Expr emit() {
    const int together = panels_for_a_single_row();
    const Expr bundle = writer_.on_host(
        max(max(min(2 - rows_, 1), 0) * together, std::max(epilogue_lanes() / width_, 1)));
    task_ = choose_task(writer_, product_, blocks_, bundle);
    const std::int64_t most_rows = std::min(blocks_.tiles * tile_rows, rows_.bounds().highest);
    sums_stride_ = blocks_.panels * width_;
    sums_ = writer_.scratch(product_.dtype, most_rows * sums_stride_);
    row_offsets_ = writer_.scratch(DType::i64, most_rows);
    run_offsets_ = writer_.scratch(DType::i64, runs_in_a_block());
    if (coding_.tables > 0 && rows_ != 1) {
      wide_panel_ = writer_.scratch(product_.dtype, blocks_.depth * coding_.group * width_);
    }

    if (should_pack_left()) {
      packed_left_ = writer_.scratch(product_.dtype,
                                     sym::ceil_div(most_rows, line()) * line() * blocks_.depth);
    }

    for_each_row([&](const Expr& row, const Index& index) {
      const Expr offset = packed_left_
                              ? packed_offset(row)
                              : left_address(task_.batch, index, zeros(product_.depth)).offset;
      builder_.store({row_offsets_, row}, builder_.index(offset));
    });
    first_row_ = unflatten(product_.rows, task_.rows.begin);
    for (Expr& position : first_row_) position = builder_.bind(builder_.index(position));
    multiply();
    run_epilogue();
    return task_.count;
  }

 private:
  /// Takes as many trailing depth axes into one run as the left operand lays out evenly. A run has
  /// one row of scales, so with those it is just the last axis.
  Depth find_runs() {
    const Index index = fresh_index(product_.depth);
    const Expr offset = left_address(zeros(product_.batch), zeros(product_.rows), index).offset;
    Depth depth = {.run_axes = product_.depth};
    for (std::size_t axis = index.size(); axis-- > 0; depth.run_axes.pop_back()) {
      if (coding_.tables > 0 && axis + 1 < index.size()) break;
      const std::optional<Symbol> symbol = index[axis].symbol();
      if (!symbol) continue;
      const Expr stride = stride_of(offset, *symbol).value();
      if (depth.length == 1) depth.stride = stride;
      if (stride != depth.stride * depth.length) break;
      depth.length = depth.length * product_.depth[axis];
    }
    depth.length = floor_div(depth.length, coding_.group);
    return depth;
  }

  /// One row by one panel has too few sums to hide a multiply-add's latency, so a task of one row
  /// takes several panels at a time. 1 if such tasks are rare.
  [[nodiscard]] int panels_for_a_single_row() const {
    const int together = std::max(independent_sums * lanes_ / width_, 1);
    const bool has_enough = !prove_less(floor_div(product_.columns, width_), together);
    return has_enough && with_unit_symbols(rows_) == 1 ? together : 1;
  }

  /// Several vectors at a time hide each other's latency. Requantizing is the longest chain.
  [[nodiscard]] int epilogue_lanes() const {
    int lanes = std::min(lanes_ * (coding_.left ? 4 : 2), most_epilogue_lanes);
    while (lanes > lanes_ && mod(product_.columns, lanes) != 0) lanes /= 2;
    return lanes;
  }

  /// A block of the depth is several whole runs if they are short, and otherwise a piece of one.
  [[nodiscard]] std::int64_t runs_in_a_block() const {
    const std::int64_t longest = std::max<std::int64_t>(depth_.length.bounds().highest, 1);
    return std::max<std::int64_t>(blocks_.depth / longest, 1);
  }

  void multiply() {
    // An empty depth still takes one block, which clears the sums.
    const auto split = [&](const Expr& count, std::int64_t most) {
      return Split{count, writer_.on_host(max(ceil_div(count, most), 1))};
    };
    const Split groups = split(depth_.runs(), runs_in_a_block());
    const int unit = mod(depth_.length, unroll_factor) == 0 ? unroll_factor : 1;
    const Split pieces = split(floor_div(depth_.length, unit), blocks_.depth / unit);
    builder_.repeat(groups.parts, [&](const Expr& group) {
      const Expr first_run = builder_.let(groups.start(group));
      const Expr runs = builder_.let(groups.start(group + 1) - first_run);
      builder_.repeat(runs, [&](const Expr& run) {
        builder_.store({run_offsets_, run}, builder_.index(run_offset(first_run + run)));
      });
      builder_.repeat(pieces.parts, [&](const Expr& piece) {
        const Range units = pieces.range(builder_, piece);
        const Range steps = {units.begin * unit, units.end * unit};
        if (packed_left_) pack_left(steps);
        multiply_block({first_run, first_run + runs}, steps, group + piece);
      });
    });
  }

  /// A transposed left operand has each step far from the last, where neither the cache's sets nor
  /// its prefetcher serve it well. A copy pays if several panels read it.
  bool should_pack_left() {
    constexpr int least_readers = 4;
    if (coding_.stored || depth_.runs() != 1 || rows_ == 1 || likely(depth_.stride) <= 2 * line() ||
        likely(product_.columns) < least_readers * width_) {
      return false;
    }
    const Symbol row = Symbol::index("row", rows_);
    const Expr offset =
        left_address(zeros(product_.batch), unflatten(product_.rows, row), zeros(product_.depth))
            .offset;
    return stride_of(offset, row) == Expr(1);
  }

  /// The copy is [line of rows][step][row].
  [[nodiscard]] Expr packed_offset(const Expr& row) const {
    return floor_div(row, line()) * line() * blocks_.depth + mod(row, line());
  }

  void pack_left(const Range& steps) {
    const loop::Address start = left_address(task_.batch, first_row_, zeros(product_.depth));
    const Expr rows = task_.rows.end - task_.rows.begin;
    builder_.repeat(steps.begin, steps.end, [&](const Expr& step) {
      for_each_vector(builder_, rows, line(), [&](const Expr& row, const Strip& strip) {
        const Expr lane = strip.varying.front();
        const Register elements = Evaluator(writer_).within(strip).load(
            {start.buffer, start.offset + step * depth_.stride + row});
        builder_.store(
            {*packed_left_, (row - lane) * blocks_.depth + (step - steps.begin) * line() + lane},
            elements);
      });
    });
  }

  /// The elements of a cache line.
  [[nodiscard]] int line() const {
    return static_cast<int>(buffer_alignment / byte_size(product_.dtype));
  }

  void multiply_block(const Range& runs, const Range& steps, const Expr& earlier_blocks) {
    const int together = panels_for_a_single_row();
    const auto call_for = [&](const Expr& panel, int count) {
      PanelCall call = call_on(panel, count, runs, steps);
      call.accumulate = earlier_blocks;
      if (count == 1) call.hints = hints_for(panel);
      return call;
    };
    Expr first = task_.panels.begin;
    if (together > 1) {
      const Expr count = max(min(task_.panels.end, floor_div(product_.columns, width_)) - first, 0);
      const Expr is_single = max(2 - (task_.rows.end - task_.rows.begin), 0);
      const Expr bundles = builder_.let(floor_div(count, together) * is_single);
      builder_.repeat(bundles, [&](const Expr& bundle) {
        // The CPU's own prefetcher keeps up with floats, but not with what takes time to widen.
        const bool prefetches = coding_.stored.has_value();
        multiply_panel(writer_, {product_.dtype, width_, together * width_, 1, coding_, prefetches},
                       call_for(first + bundle * together, together));
      });
      first = first + bundles * together;
    }
    builder_.repeat(first, task_.panels.end,
                    [&](const Expr& panel) { multiply_one_panel(panel, call_for(panel, 1)); });
  }

  /// For a block of `count` panels, from `panel` on.
  PanelCall call_on(const Expr& panel, int count, const Range& runs, const Range& steps) {
    const int step_size = coding_.step_size(width_);
    const Expr panel_size = depth_.runs() * depth_.length * step_size;
    const Expr start = (runs.begin * depth_.length + steps.begin) * step_size;
    const Expr block_size = (runs.end - runs.begin) * (steps.end - steps.begin) * step_size;
    // After the task's last panel comes its first again, one block deeper; after the last block,
    // the next task's first panel.
    const Register wrapped = builder_.select(
        is_at_least(start + block_size, panel_size), builder_.index(panel_size * count - start),
        builder_.index((task_.panels.begin - panel) * panel_size + block_size));
    const Symbol ahead = builder_.bind(builder_.select(
        is_at_least(panel + count, task_.panels.end), wrapped, builder_.index(panel_size * count)));

    const loop::Buffer left =
        left_address(task_.batch, zeros(product_.rows), zeros(product_.depth)).buffer;
    const Expr table_row = coding_.has_overflow_flags ? depth_.length : width_;
    PanelCall call = {.left = {left, steps.begin * coding_.group * depth_.stride},
                      .row_offsets = row_offsets_,
                      .run_offsets = run_offsets_,
                      .panel = in_batch(product_.panels, panel * panel_size + start),
                      .sums = {sums_, (panel - task_.panels.begin) * width_},
                      .rows = task_.rows.end - task_.rows.begin,
                      .runs = runs.end - runs.begin,
                      .length = steps.end - steps.begin,
                      .stride = depth_.stride,
                      .sums_stride = sums_stride_,
                      .ahead = ahead,
                      .panel_stride = panel_size,
                      .table_stride = depth_.runs() * table_row};
    if (packed_left_) {
      call.left = {*packed_left_, 0};
      call.stride = line();
    }
    const Expr in_table = runs.begin * table_row + (coding_.has_overflow_flags ? steps.begin : 0);
    for (const Value& table : product_.tables) {
      call.tables.push_back(in_batch(table, panel * call.table_stride + in_table));
    }
    return call;
  }

  /// What the epilogue will touch for this panel, and a part of the next task's left operand.
  /// Neighbouring rows stand for all, which is wrong only at the ends of an image's lines.
  std::vector<RowHint> hints_for(const Expr& panel) {
    if (rows_ == 1) return {};
    const auto places_for = [&](const Index& row) {
      std::vector<loop::Address> places =
          writer_.streamed_by_epilogue(product_.result_index(task_.batch, row, panel * width_));
      places.resize(std::min(places.size(), most_row_hints - 1));
      places.push_back(left_address(task_.batch, row, zeros(product_.depth)));
      return places;
    };
    Index row = first_row_;
    const std::vector<loop::Address> starts = places_for(row);
    std::size_t moving = row.size() - 1;
    while (product_.rows[moving] == 1) --moving;
    row[moving] = row[moving] + 1;
    std::vector<RowHint> hints;
    for (const loop::Address& next : places_for(row)) {
      const loop::Address& start = starts[hints.size()];
      hints.push_back({start, next.offset - start.offset});
    }
    RowHint& left = hints.back();
    left.start.offset = left.start.offset + left.stride * (task_.rows.end - task_.rows.begin) +
                        (panel - task_.panels.begin) * width_;
    if (!blocks_.keeps_right || packed_left_) hints.pop_back();
    return hints;
  }

  /// A last panel that is known to be short leaves out its empty vectors.
  void multiply_one_panel(const Expr& panel, PanelCall call) {
    PanelKind kind = {product_.dtype, width_, width_, rows_ == 1 ? 1 : tile_rows, coding_};
    // A cast runs beside the multiply-adds, but scaling would compete with them in every tile.
    if (wide_panel_) {
      widen_panel(writer_, kind, call, *wide_panel_);
      kind.coding = {};
      call.panel = {*wide_panel_, 0};
      call.tables = {};
      call.length = call.length * coding_.group;
      call.ahead = 0;
    }
    const std::int64_t last =
        ceil_div(mod(product_.columns, width_), lanes_).constant().value_or(0) * lanes_;
    if (last == 0 || last == width_) {
      multiply_panel(writer_, kind, call);
      return;
    }
    PanelKind short_kind = kind;
    short_kind.wanted = static_cast<int>(last);
    builder_.when_less(
        panel, floor_div(product_.columns, width_), [&] { multiply_panel(writer_, kind, call); },
        [&] { multiply_panel(writer_, short_kind, call); });
  }

  void run_epilogue() {
    const int lanes = epilogue_lanes();
    const Range vectors = {
        floor_div(task_.panels.begin * width_, lanes),
        min(ceil_div(task_.panels.end * width_, lanes), ceil_div(product_.columns, lanes))};
    for_each_row([&](const Expr& row, const Index& index) {
      for_each_vector(
          builder_, product_.columns, lanes, vectors, [&](const Expr& column, const Strip& strip) {
            const Expr place = row * sums_stride_ + column - task_.panels.begin * width_;
            const Register sum = builder_.load({sums_, place}, lanes);
            Evaluator(writer_).within(strip).finish_anchor(
                product_.result_index(task_.batch, index, column), sum);
          });
    });
  }

  /// The body gets each of the task's rows, counted from its first, and that row's index.
  void for_each_row(const std::function<void(const Expr&, const Index&)>& body) {
    builder_.repeat(task_.rows.begin, task_.rows.end, [&](const Expr& row) {
      body(row - task_.rows.begin, unflatten(product_.rows, known_below(builder_, row, rows_)));
    });
  }

  Expr run_offset(const Expr& run) {
    Index index = unflatten(depth_.run_axes, run);
    index.resize(product_.depth.size(), 0);
    const auto offset_at = [&](const Index& depth) {
      return left_address(zeros(product_.batch), zeros(product_.rows), depth).offset;
    };
    return offset_at(index) - offset_at(zeros(product_.depth));
  }

  /// A place in the running task's batch of the panels or of a table.
  loop::Address in_batch(const Value& packed, const Expr& offset) {
    Index index = task_.batch;
    index.resize(packed.rank(), 0);
    const loop::Address start = writer_.address_of(packed, index);
    return {start.buffer, start.offset + offset};
  }

  loop::Address left_address(const Index& batch, const Index& row, const Index& depth) {
    const Element element = product_.left(batch, row, depth);
    return writer_.address_of(element.value, element.index);
  }

  Register is_at_least(const Expr& a, const Expr& b) {
    return builder_.compare(CompareOp::greater_equal, builder_.index(a), builder_.index(b));
  }

  static Index zeros(const Shape& shape) {
    Index index(shape.size());
    return index;
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Product& product_;
  Coding coding_;
  int lanes_;
  int width_;
  Expr rows_;
  Depth depth_;
  Blocks blocks_;

  ProductTask task_;
  Index first_row_;
  loop::Buffer sums_;
  std::int64_t sums_stride_ = 0;
  loop::Buffer row_offsets_;
  loop::Buffer run_offsets_;
  std::optional<loop::Buffer> wide_panel_;
  std::optional<loop::Buffer> packed_left_;
};

}  // namespace

Expr emit_product(KernelWriter& writer, const Product& product) {
  return ProductEmitter(writer, product).emit();
}

}  // namespace plait::schedule::cpu
