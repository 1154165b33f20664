// The order in which a task's rows make their passes:
//
//     one by one   Each row, or vector of rows, makes all its passes.
//     in turn      A few short rows make each pass in turn, so that none waits for its own sums.
//     in tiles     Very short rows are transposed, so that each is a lane.
//     in blocks    Rows that run down the columns of memory advance together, a few terms at a
//     time.

#include <algorithm>
#include <ranges>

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
    if (passes_.rows_in_turn() != 1) make_room_for_results(passes_.rows_in_turn());
    const Expr tasks = share({vector_count(rows_)}, passes_.work() * rows_.lanes,
                             [&](const Point& outer, const std::vector<Range>& box) {
                               passes_.rows_in_turn() != 1 ? in_turn(outer, box.front())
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
      for (const Pass& pass : passes_.all()) passes_.run(pass, row);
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
      recall_results(row, steps_done);
      body(row);
    });
  }

  void recall_results(Point& row, int steps_done) {
    for (int step = 0; step < steps_done; ++step) {
      row.evaluator.define(steps_[step].value, row.evaluator.load({results_[step], row.offset}));
    }
  }

  void keep_results(const Pass& pass, Point& row, const std::vector<Register>& values) {
    for (int step = pass.begin; step < pass.end; ++step) {
      row.evaluator.store({results_[step], row.offset}, values[step - pass.begin]);
    }
  }

  void run_in_turn(const Pass& pass, const Point& outer, const Range& vectors) {
    take_turn(outer, vectors, pass.begin,
              [&](Point row) { keep_results(pass, row, passes_.run(pass, row)); });
  }

  /// Steps without a reduction may take a lane for each row. A logarithm repays the trip through
  /// memory, and a root does not.
  [[nodiscard]] bool takes_logarithms() const {
    return std::ranges::any_of(writer_.kernel.nodes, [](const ir::NodePtr& node) {
      return node->as<ir::Unary>() != nullptr && node->as<ir::Unary>()->kind == UnaryOp::log;
    });
  }

  void run_together(const Pass& pass, const Point& outer, const Range& rows) {
    const Symbol lane = builder_.lanes(most_rows_in_turn);
    const Register number = builder_.index(lane, most_rows_in_turn);
    const Register is_row =
        builder_.compare(CompareOp::less, number, builder_.index(rows.end - rows.begin));
    Point all = outer.inside(rows_, rows.begin + lane, {most_rows_in_turn, {lane}, is_row});
    all.offset = lane;
    recall_results(all, pass.begin);
    keep_results(pass, all, passes_.run(pass, all));
  }

  void in_turn(const Point& outer, const Range& rows) {
    const Expr& most = passes_.rows_in_turn();
    builder_.repeat(ceil_div(rows.end - rows.begin, most), [&](const Expr& group) {
      const Expr first = builder_.let(rows.begin + group * most);
      const Range some = {first, builder_.let(min(first + most, rows.end))};
      for (const auto& [begin, reduced, end] : passes_.all()) {
        const int middle = takes_logarithms() ? reduced : end;
        if (begin < middle) run_in_turn({begin, reduced, middle}, outer, some);
        if (middle < end) run_together({middle, middle, end}, outer, some);
      }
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
    for (const RowStep& step : steps_) {
      totals_.push_back(step.domain ? writer_.scratch(dtype_of_long_total(step), most_block_columns)
                                    : loop::Buffer());
    }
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
        for (const Pass& pass : passes_.all()) {
          pass.reduced > pass.begin ? run_in_blocks(pass, outer, vectors)
                                    : run_in_turn(pass, outer, vectors);
        }
        outer.visit_all(passes_.order().domains.front(), [&](const Point& line) {
          take_turn(line, vectors, step_count(),
                    [&](Point point) { point.store_root(writer_.kernel.index); });
        });
      });
    });
  }

  void run_in_blocks(const Pass& pass, const Point& outer, const Range& vectors) {
    const auto reductions = std::views::iota(pass.begin, pass.reduced);
    const int lanes = rows_.lanes;
    const Expr lane = builder_.lanes(lanes);
    builder_.repeat(vectors.end - vectors.begin, [&](const Expr& vector) {
      for (const int step : reductions) {
        const Scalar identity = identity_of(op_of(steps_[step]), totals_[step].dtype);
        builder_.store({totals_[step], vector * lanes + lane}, builder_.literal(identity, lanes));
      }
    });

    const Nest& nest = passes_.nest_of(pass);
    const Expr length = nest.back().extent();
    outer.visit_all(without_last(nest), [&](const Point& line) {
      builder_.repeat(ceil_div(length, block_terms), [&](const Expr& block) {
        const Range terms = {block * block_terms,
                             builder_.let(min((block + 1) * block_terms, length))};
        take_turn(line, vectors, pass.begin, [&](const Point& row) {
          const RowPasses::Totals parts = passes_.reduce(pass, row, nest.size() - 1, terms);
          for (const int step : reductions) {
            const loop::Address total = {totals_[step], row.offset};
            const Register part = builder_.cast(parts[step - pass.begin], total.buffer.dtype);
            builder_.store(total,
                           builder_.binary(op_of(steps_[step]), builder_.load(total, lanes), part));
          }
        });
      });
    });
    take_turn(outer, vectors, pass.begin, [&](Point row) {
      RowPasses::Totals totals;
      for (const int step : reductions)
        totals.push_back(builder_.load({totals_[step], row.offset}, lanes));
      keep_results(pass, row, passes_.finish(pass, row, totals));
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const std::vector<RowStep>& steps_;
  RowPasses passes_;
  Nest outer_;
  /// The innermost loop over rows.
  Loop rows_;
  /// Each has a buffer for each step.
  std::vector<loop::Buffer> results_;
  std::vector<loop::Buffer> totals_;
};

}  // namespace

Expr emit_rows(KernelWriter& writer) { return RowsEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
