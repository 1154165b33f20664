// The order in which a task's rows make their passes:
//
//     one by one   Each row, or vector of rows, makes all its passes.
//     in turn      A few short rows make each pass in turn, so that none waits for its own sums.
//     in tiles     Very short rows are transposed, so that each is a lane.
//     in blocks    Rows that run down the columns of memory advance together, a few terms at a
//     time.

#include <algorithm>

#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/rows/row_passes.hpp"
#include "schedule/cpu/rows/tiles.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// The terms of a block. Each is a stream for the prefetcher; fewer load and store the totals more.
constexpr std::int64_t block_terms = 16;
/// The columns that advance together: their totals stay in the level 1 cache.
constexpr std::int64_t most_block_columns = 1024;

class RowsEmitter {
 public:
  explicit RowsEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        steps_(writer.kernel.steps),
        passes_(writer),
        outer_(without_last(passes_.order().rows)),
        rows_(passes_.order().rows.back()) {}

  Expr emit() {
    if (passes_.order().transposed) return in_tiles(*passes_.order().transposed);
    if (suits_blocks()) return in_blocks();
    if (passes_.rows_in_turn() > 1) make_room_for_results(passes_.rows_in_turn());
    const Expr tasks = share({vector_count(rows_)}, passes_.work() * rows_.lanes,
                             [&](const Point& outer, const std::vector<Range>& box) {
                               passes_.rows_in_turn() > 1 ? in_turn(outer, box.front())
                                                          : one_by_one(outer, box.front());
                             });
    passes_.flush();
    return tasks;
  }

 private:
  using Task = std::function<void(const Point&, const std::vector<Range>&)>;

  [[nodiscard]] int step_count() const { return static_cast<int>(steps_.size()); }

  /// Cuts the outer loops and `counts` into tasks. `task` gets its ranges of the latter.
  Expr share(const Shape& counts, const Expr& work, const Task& task) {
    const Boxes boxes = share_out(writer_, ir::joined(vector_counts(outer_), counts), work);
    Point(writer_).visit(outer_, boxes.ranges, [&](const Point& outer) {
      task(outer, ir::rest_of(boxes.ranges, outer_.size()));
    });
    return boxes.tasks;
  }

  void one_by_one(const Point& outer, const Range& vectors) {
    outer.visit(rows_, vectors, [&](Point row) {
      row.offset = 0;
      for (int step = 0; step < step_count(); ++step) passes_.run_step(step, row);
      passes_.store_results(row);
    });
  }

  Expr in_tiles(const Loop& row) {
    const Tiles tiles(writer_, passes_.streams(), rows_, row);
    return share(tiles.counts(), tiles.elements_of_one() * step_count(),
                 [&](const Point& outer, const std::vector<Range>& box) {
                   tiles.visit(outer, box,
                               [&](const Point& tile, const Range&, const Range& vectors) {
                                 one_by_one(tile, vectors);
                               });
                 });
  }

  // Rows that take turns leave the values of their steps in scratch memory.

  void make_room_for_results(const Expr& rows) {
    for (const RowStep& step : steps_)
      results_.push_back(writer_.scratch(step.value.dtype(), rows));
  }

  /// Visits the rows, which know the values of `steps_done`. Their `offset` counts from the first.
  void take_turn(const Point& outer, const Range& vectors, int steps_done,
                 const Point::Body& body) {
    outer.visit(rows_, vectors, [&](Point row) {
      row.offset = row.position - vectors.begin * rows_.lanes;
      for (int step = 0; step < steps_done; ++step) {
        row.evaluator.define(steps_[step].value, row.evaluator.load({results_[step], row.offset}));
      }
      body(row);
    });
  }

  /// A turn is a reduction, with the steps that follow from it.
  void for_each_turn(const std::function<void(int begin, int end)>& turn) const {
    for (int begin = 0, end = 1; begin < step_count(); begin = end++) {
      while (end < step_count() && !steps_[end].domain) ++end;
      turn(begin, end);
    }
  }

  void run_steps(int begin, int end, Point& row) {
    for (int step = begin; step < end; ++step) {
      row.evaluator.store({results_[step], row.offset}, passes_.run_step(step, row));
    }
  }

  void in_turn(const Point& outer, const Range& rows) {
    const std::int64_t most = passes_.rows_in_turn();
    builder_.repeat(ceil_div(rows.end - rows.begin, most), [&](const Expr& group) {
      const Expr first = builder_.let(rows.begin + group * most);
      const Range some = {first, builder_.let(min(first + most, rows.end))};
      for_each_turn([&](int begin, int end) {
        take_turn(outer, some, begin, [&](Point row) { run_steps(begin, end, row); });
      });
      take_turn(outer, some, step_count(), [&](const Point& row) { passes_.store_results(row); });
    });
  }

  /// Going down one vector's columns at a time would take a line from each of many pages.
  [[nodiscard]] bool suits_blocks() const {
    const auto is_long = [&](const RowStep& step) {
      if (!step.domain) return false;
      const Nest& nest = passes_.order().domains[*step.domain];
      return may_well_reach(product(vector_counts(nest)), 2 * block_terms);
    };
    return rows_.lanes > 1 && !passes_.keeps_values() && may_well_reach(vector_count(rows_), 2) &&
           std::ranges::any_of(steps_, is_long);
  }

  Expr in_blocks() {
    make_room_for_results(most_block_columns);
    const loop::Buffer totals = writer_.scratch(DType::f64, most_block_columns);
    // No sum depends on its neighbours, so the width may follow the number of threads.
    const Expr wanted = ceil_div(writer_.library.threads(), max(product(vector_counts(outer_)), 1));
    const Expr count = vector_count(rows_);
    const Split groups = {
        count, writer_.on_host(max(
                   ceil_div(count, most_block_columns / rows_.lanes),
                   min(wanted, floor_div(count * passes_.work() * rows_.lanes, task_elements))))};
    const Expr work = passes_.work() * min(rows_.extent(), most_block_columns);
    return share({groups.parts}, work, [&](const Point& outer, const std::vector<Range>& box) {
      builder_.repeat(box.front().begin, box.front().end, [&](const Expr& group) {
        const Range vectors = groups.range(builder_, group);
        for_each_turn([&](int begin, int end) {
          if (steps_[begin].domain) return reduce_in_blocks(outer, vectors, begin, end, totals);
          take_turn(outer, vectors, begin, [&](Point row) { run_steps(begin, end, row); });
        });
        outer.visit_all(passes_.order().domains.front(), [&](const Point& line) {
          take_turn(line, vectors, step_count(),
                    [&](Point point) { point.store_root(writer_.kernel.index); });
        });
      });
    });
  }

  void reduce_in_blocks(const Point& outer, const Range& vectors, int step, int end,
                        const loop::Buffer& room) {
    const Value& reduction = steps_[step].value;
    const BinaryOp op = reduction.as<ir::Reduce>()->kind;
    const DType dtype = may_drift(reduction) ? DType::f64 : widened(reduction.dtype());
    const loop::Buffer totals = builder_.alias(dtype, {room, 0});
    const int lanes = rows_.lanes;
    const Expr lane = builder_.lanes(lanes);
    builder_.repeat(vectors.end - vectors.begin, [&](const Expr& vector) {
      builder_.store({totals, vector * lanes + lane},
                     builder_.literal(identity_of(op, dtype), lanes));
    });

    const Nest& nest = passes_.order().domains[steps_[step].domain.value()];
    const Expr length = nest.back().extent();
    outer.visit_all(without_last(nest), [&](const Point& line) {
      builder_.repeat(ceil_div(length, block_terms), [&](const Expr& block) {
        const Range terms = {block * block_terms,
                             builder_.let(min((block + 1) * block_terms, length))};
        take_turn(line, vectors, step, [&](const Point& row) {
          const Register part =
              builder_.cast(passes_.reduce(step, row, nest.size() - 1, terms), dtype);
          const loop::Address total = {totals, row.offset};
          builder_.store(total, builder_.binary(op, builder_.load(total, lanes), part));
        });
      });
    });
    take_turn(outer, vectors, step, [&](Point row) {
      const Register total = builder_.load({totals, row.offset}, lanes);
      row.evaluator.store({results_[step], row.offset}, passes_.finish_reduction(step, row, total));
      run_steps(step + 1, end, row);
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const std::vector<RowStep>& steps_;
  RowPasses passes_;
  Nest outer_;
  /// The innermost loop over rows.
  Loop rows_;
  std::vector<loop::Buffer> results_;
};

}  // namespace

Expr emit_rows(KernelWriter& writer) { return RowsEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
