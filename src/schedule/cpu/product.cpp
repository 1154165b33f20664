// A task is a block of rows by a block of panels. It goes through the depth in blocks, multiplying
// all its rows by one panel at a time, and then runs the epilogue over its sums while they are in
// cache. The order of each sum depends on the depth alone, so blocks may suit the thread count.

#include <algorithm>

#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/loops.hpp"
#include "schedule/cpu/panel.hpp"
#include "target/tile.hpp"

namespace plait::schedule::cpu {
namespace {

/// The multiply-adds that repay waking one more thread.
constexpr std::int64_t work_for_a_thread = 1 << 16;

/// The vector sums that keep two multiply-add units busy, at a latency of four cycles.
constexpr int independent_sums = 8;

/// The depth as `runs` runs of `length` steps, along which the left operand has one stride.
struct Depth {
  Shape run_axes;
  Expr length = 1;
  Expr stride = 1;

  [[nodiscard]] Expr runs() const { return product(run_axes); }
};

class ProductEmitter {
 public:
  ProductEmitter(KernelWriter& writer, const Product& product)
      : writer_(writer),
        builder_(writer.builder),
        product_(product),
        dtype_(product.panels.dtype()),
        lanes_(writer.library.target().lanes(dtype_)),
        width_(static_cast<int>(product.panels.shape().back().offset())),
        rows_(sym::product(product.rows)),
        total_depth_(sym::product(product.depth)),
        blocks_(choose_blocks(writer.library.target(), dtype_, width_, likely(total_depth_),
                              likely(product.columns))),
        depth_(find_runs()) {}

  Expr emit() {
    const Expr tasks = choose_task();
    const std::int64_t most_rows = std::min(blocks_.tiles * tile_rows, rows_.bounds().highest);
    sums_stride_ =
        std::min(blocks_.panels, ceil_div(product_.columns, width_).bounds().highest) * width_;
    sums_ = writer_.scratch(dtype_, most_rows * sums_stride_);
    row_offsets_ = writer_.scratch(DType::i64, most_rows);
    run_offsets_ = writer_.scratch(DType::i64, runs_in_a_block());

    for_each_row([&](const Expr& row, const Index& index) {
      builder_.store({row_offsets_, row},
                     builder_.index(left_address(batch_, index, zeros(product_.depth)).offset));
    });
    multiply();
    run_epilogue();
    return tasks;
  }

 private:
  /// Takes as many trailing depth axes into one run as the left operand lays out evenly.
  Depth find_runs() {
    const Index index = fresh_index(product_.depth);
    const Expr offset = left_address(zeros(product_.batch), zeros(product_.rows), index).offset;
    Depth depth = {.run_axes = product_.depth};
    for (std::size_t axis = index.size(); axis-- > 0; depth.run_axes.pop_back()) {
      const std::optional<Symbol> symbol = index[axis].symbol();
      if (!symbol) continue;
      const Expr stride = stride_of(offset, *symbol).value();
      if (depth.length == 1) depth.stride = stride;
      if (stride != depth.stride * depth.length) break;
      depth.length = depth.length * product_.depth[axis];
    }
    return depth;
  }

  /// Sets the running task's batch, rows and panels; gives the number of tasks.
  Expr choose_task() {
    const Expr batches = product(product_.batch);
    const Expr work =
        writer_.on_host(floor_div(rows_ * product_.columns * total_depth_, work_for_a_thread));
    const Expr sharers =
        writer_.on_host(max(min(ceil_div(writer_.library.threads(), max(batches, 1)), work), 1));
    const auto split = [&](const Expr& items, std::int64_t most, bool among_threads) {
      const Expr count = writer_.on_host(items);
      const Expr parts = ceil_div(count, most);
      return Split{
          count,
          writer_.on_host(among_threads ? min(ceil_div(parts, sharers) * sharers, count) : parts)};
    };
    const Range wanted =
        writer_.band ? Range{writer_.band->begin, writer_.band->end} : Range{0, rows_};
    // Threads divide the larger operand between them, so that each reads only its own part.
    const bool by_columns = likely(product_.columns) > likely(rows_);
    const Split tiles =
        split(ceil_div(wanted.end - wanted.begin, tile_rows), blocks_.tiles, !by_columns);
    const Split panels = split(ceil_div(product_.columns, width_), blocks_.panels, by_columns);

    const Shape grid = {batches, (by_columns ? panels : tiles).parts,
                        (by_columns ? tiles : panels).parts};
    const Index task = unflatten(grid, writer_.task());
    const Expr tile_part = builder_.let(task[by_columns ? 2 : 1]);
    const Expr panel_part = builder_.let(task[by_columns ? 1 : 2]);
    batch_ = position_in(builder_, product_.batch, task[0]);
    task_rows_ = {
        builder_.let(wanted.begin + tiles.start(tile_part) * tile_rows),
        builder_.let(min(wanted.begin + tiles.start(tile_part + 1) * tile_rows, wanted.end))};
    task_panels_ = {builder_.let(panels.start(panel_part)),
                    builder_.let(panels.start(panel_part + 1))};
    return product(grid);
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
    const Split pieces = split(depth_.length, blocks_.depth);
    builder_.repeat(groups.parts, [&](const Expr& group) {
      const Expr first_run = builder_.let(groups.start(group));
      const Expr runs = builder_.let(groups.start(group + 1) - first_run);
      builder_.repeat(runs, [&](const Expr& run) {
        builder_.store({run_offsets_, run}, builder_.index(run_offset(first_run + run)));
      });
      builder_.repeat(pieces.parts, [&](const Expr& piece) {
        const Expr first_step = builder_.let(pieces.start(piece));
        const Expr length = builder_.let(pieces.start(piece + 1) - first_step);
        multiply_block({first_run, first_run + runs}, {first_step, first_step + length},
                       group + piece);
      });
    });
  }

  void multiply_block(const Range& runs, const Range& steps, const Expr& earlier_blocks) {
    const Expr panel_size = total_depth_ * width_;
    const Expr start = (runs.begin * depth_.length + steps.begin) * width_;
    const Expr block_size = (runs.end - runs.begin) * (steps.end - steps.begin) * width_;
    const Index first_panel = ir::joined(batch_, Index(product_.depth.size() + 2, 0));
    const loop::Address panels = writer_.address_of(product_.panels, first_panel);
    const loop::Buffer left =
        left_address(batch_, zeros(product_.rows), zeros(product_.depth)).buffer;

    const auto call_for = [&](const Expr& panel, const Expr& ahead) {
      return PanelCall{.left = {left, steps.begin * depth_.stride},
                       .row_offsets = row_offsets_,
                       .run_offsets = run_offsets_,
                       .panel = {panels.buffer, panels.offset + panel * panel_size + start},
                       .sums = {sums_, (panel - task_panels_.begin) * width_},
                       .rows = task_rows_.end - task_rows_.begin,
                       .runs = runs.end - runs.begin,
                       .length = steps.end - steps.begin,
                       .stride = depth_.stride,
                       .sums_stride = sums_stride_,
                       .accumulate = earlier_blocks,
                       .ahead = ahead};
    };
    const Expr first =
        multiply_single_row([&](const Expr& panel) { return call_for(panel, panel_size); });
    builder_.repeat(first, task_panels_.end, [&](const Expr& panel) {
      // After the task's last panel comes its first again, one block deeper; after the last block,
      // the next task's first panel.
      const Register is_last_panel = is_at_least(panel + 1, task_panels_.end);
      const Register wrapped =
          builder_.select(is_at_least(start + block_size, panel_size), builder_.index(block_size),
                          builder_.index((task_panels_.begin - panel) * panel_size + block_size));
      const Symbol ahead =
          builder_.bind(builder_.select(is_last_panel, wrapped, builder_.index(panel_size)));
      multiply_one_panel(panel, call_for(panel, ahead));
    });
  }

  /// One row by one panel has too few sums to hide a multiply-add's latency, so a task of one row
  /// takes several panels at a time. Gives the first panel that is left.
  Expr multiply_single_row(const std::function<PanelCall(const Expr&)>& call_for) {
    const int together = independent_sums * lanes_ / width_;
    const Expr whole_panels = floor_div(product_.columns, width_);
    const bool is_often_single = rows_ == 1 || rows_.symbol();
    if (!is_often_single || prove_less(whole_panels, together)) return task_panels_.begin;
    const Expr count = max(min(task_panels_.end, whole_panels) - task_panels_.begin, 0);
    const Expr is_single = max(2 - (task_rows_.end - task_rows_.begin), 0);
    const Expr groups = builder_.let(floor_div(count, together) * is_single);
    builder_.repeat(groups, [&](const Expr& group) {
      multiply_panel(writer_, {dtype_, width_, together * width_, 1},
                     call_for(task_panels_.begin + group * together));
    });
    return task_panels_.begin + groups * together;
  }

  /// A last panel that is known to be short leaves out its empty vectors.
  void multiply_one_panel(const Expr& panel, const PanelCall& call) {
    const auto multiply_columns = [&](std::int64_t wanted) {
      const int height = rows_ == 1 ? 1 : tile_rows;
      multiply_panel(writer_, {dtype_, width_, static_cast<int>(wanted), height}, call);
    };
    const std::int64_t last =
        ceil_div(mod(product_.columns, width_), lanes_).constant().value_or(0) * lanes_;
    if (last == 0 || last == width_) {
      multiply_columns(width_);
    } else {
      builder_.when_less(
          panel, floor_div(product_.columns, width_), [&] { multiply_columns(width_); },
          [&] { multiply_columns(last); });
    }
  }

  void run_epilogue() {
    const int per_panel = width_ / lanes_;
    const Range vectors = {task_panels_.begin * per_panel,
                           min(task_panels_.end * per_panel, ceil_div(product_.columns, lanes_))};
    for_each_row([&](const Expr& row, const Index& index) {
      for_each_vector(
          builder_, product_.columns, lanes_, vectors, [&](const Expr& column, const Strip& strip) {
            const Expr place = row * sums_stride_ + column - task_panels_.begin * width_;
            const Register sum = builder_.load({sums_, place}, lanes_);
            Evaluator(writer_).within(strip).finish_anchor(
                product_.result_index(batch_, index, column), sum);
          });
    });
  }

  /// The body gets each of the task's rows, counted from its first, and that row's index.
  void for_each_row(const std::function<void(const Expr&, const Index&)>& body) {
    builder_.repeat(task_rows_.begin, task_rows_.end, [&](const Expr& row) {
      body(row - task_rows_.begin, unflatten(product_.rows, known_below(builder_, row, rows_)));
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
  DType dtype_;
  int lanes_;
  int width_;
  Expr rows_;
  Expr total_depth_;
  Blocks blocks_;
  Depth depth_;

  // The running task.
  Index batch_;
  Range task_rows_;
  Range task_panels_;
  loop::Buffer sums_;
  std::int64_t sums_stride_ = 0;
  loop::Buffer row_offsets_;
  loop::Buffer run_offsets_;
};

}  // namespace

Expr emit_product(KernelWriter& writer, const Product& product) {
  return ProductEmitter(writer, product).emit();
}

}  // namespace plait::schedule::cpu
