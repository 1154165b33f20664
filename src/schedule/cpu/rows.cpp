#include "schedule/fusion/rows.hpp"

#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/loop_order.hpp"
#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// The terms that a lane adds in f32 before its sum moves to f64. Longer runs drift.
constexpr std::int64_t sum_block = 256;

/// A pass over a short row mostly waits for the sum of the pass before. So up to this many rows
/// make each pass in turn, as long as they stay in the level 1 cache.
constexpr std::int64_t most_rows_in_turn = 8;

/// A place in the loops: the positions on the axes so far, and the code that holds there.
struct Point {
  sym::Substitution positions;
  Evaluator evaluator;
  /// Within a pass over a row: the count of elements before this one.
  Expr offset;

  [[nodiscard]] Point inside(const Loop& loop, const Expr& position, const Strip& strip) const {
    Point point = {positions, evaluator.within(strip), offset * loop.extent() + position};
    loop.place(position, point.positions);
    return point;
  }

  Register evaluate(const Value& value, const Index& index) {
    return evaluator.evaluate(value, substitute(index, positions));
  }
};

Expr vector_count(const Loop& loop) { return ceil_div(loop.extent(), loop.lanes); }

/// Leaves out a kept value less a row's value, which is cheaper to subtract again than to store.
std::vector<KeptValue> worth_keeping(const KernelWriter& writer) {
  const Kernel& kernel = writer.kernel;
  const auto is_at_hand = [&](Value x) {
    if (std::ranges::count(kernel.kept, x, &KeptValue::value) > 0) return true;
    for (; std::ranges::count(kernel.steps, x, &RowStep::value) == 0; x = Value(x.operand(0))) {
      if (!is_view(x.node->op())) return false;
    }
    return true;
  };
  std::vector<KeptValue> kept = kernel.kept;
  std::erase_if(kept, [&](const KeptValue& each) {
    const auto* op = each.value.as<ir::Binary>();
    return op != nullptr && op->kind == BinaryOp::sub && !writer.is_output(each.value) &&
           std::ranges::all_of(each.value.node->operands(), is_at_hand);
  });
  return kept;
}

class RowsEmitter {
 public:
  explicit RowsEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        kernel_(writer.kernel),
        order_(choose_loops(writer.kernel, writer.library.target())),
        row_lanes_(order_.rows.back().lanes),
        kept_(worth_keeping(writer)),
        rows_in_turn_(choose_rows_in_turn()),
        rounding_(writer, order_.domains.front().back().extent()) {}

  Expr emit() {
    Expr work = length_of(0);
    for (const RowStep& step : kernel_.steps) {
      work = work + (step.domain ? length_of(*step.domain) : 0);
    }
    for (const KeptValue& kept : kept_) {
      kept_rows_.push_back(writer_.scratch(
          kept.value.dtype(), length_of(domain_of(kept)) * row_lanes_ * rows_in_turn_));
    }
    for (std::size_t i = 0; rows_in_turn_ > 1 && i < kernel_.steps.size(); ++i) {
      step_results_.push_back(writer_.scratch(kernel_.steps[i].value.dtype(), rows_in_turn_));
    }
    Shape counts;
    for (const Loop& loop : order_.rows) counts.push_back(vector_count(loop));
    const Boxes boxes = share_out(writer_, counts, work * row_lanes_);

    const Nest outer = ir::first_of(order_.rows, order_.rows.size() - 1);
    visit(outer, boxes.ranges, {{}, Evaluator(writer_), 0}, [&](const Point& point) {
      if (rows_in_turn_ > 1) return run_in_turn(point, boxes.ranges.back());
      visit_loop(order_.rows.back(), boxes.ranges.back(), point, [&](Point row) {
        row.offset = 0;
        for (int step = 0; step < step_count(); ++step) run_step(step, row);
        store_results(row);
      });
    });
    rounding_.flush();
    return boxes.tasks;
  }

 private:
  using Body = std::function<void(Point)>;

  [[nodiscard]] int step_count() const { return static_cast<int>(kernel_.steps.size()); }

  [[nodiscard]] std::int64_t choose_rows_in_turn() const {
    if (row_lanes_ > 1 || kernel_.steps.empty() || order_.rows.back().extent() == 1) return 1;
    Expr elements = 0;
    for (int domain = 0; domain < std::ssize(kernel_.domains); ++domain) {
      elements = elements + length_of(domain);
    }
    for (const KeptValue& kept : kept_) elements = elements + length_of(domain_of(kept));
    if (!elements.constant()) return 1;
    const std::int64_t room = writer_.library.target().level1_bytes * 3 / 4 / byte_size(DType::f32);
    return std::clamp<std::int64_t>(room / std::max<std::int64_t>(elements.offset(), 1), 1,
                                    most_rows_in_turn);
  }

  /// A turn is a reduction with the steps that follow from it, or else the storing of the results.
  void run_in_turn(const Point& outer, const Range& rows) {
    builder_.repeat(ceil_div(rows.end - rows.begin, rows_in_turn_), [&](const Expr& group) {
      const Expr first = builder_.let(rows.begin + group * rows_in_turn_);
      const auto take_turn = [&](int steps_done, const std::function<void(Point&)>& body) {
        const Loop& loop = order_.rows.back();
        builder_.repeat(min(rows.end - first, rows_in_turn_), [&](const Expr& slot) {
          Point row = outer.inside(loop, known_below(builder_, first + slot, loop.extent()), {});
          row.offset = slot;
          for (int step = 0; step < steps_done; ++step) {
            row.evaluator.define(kernel_.steps[step].value,
                                 builder_.load({step_results_[step], slot}));
          }
          body(row);
        });
      };
      for (int begin = 0, end = 1; begin < step_count(); begin = end++) {
        while (end < step_count() && !kernel_.steps[end].domain) ++end;
        take_turn(begin, [&](Point& row) {
          for (int step = begin; step < end; ++step) {
            builder_.store({step_results_[step], row.offset}, run_step(step, row));
          }
        });
      }
      take_turn(step_count(), [&](Point& row) { store_results(row); });
    });
  }

  /// Loops over `box`, which is in vectors, from the loop at `level` inward.
  void visit(const Nest& nest, const std::vector<Range>& box, const Point& outer, const Body& body,
             std::size_t level = 0) {
    if (level == nest.size()) {
      body(outer);
      return;
    }
    visit_loop(nest[level], box[level], outer,
               [&](const Point& inner) { visit(nest, box, inner, body, level + 1); });
  }

  void visit_loop(const Loop& loop, const Range& vectors, const Point& outer, const Body& body) {
    for_each_vector(builder_, loop.extent(), loop.lanes, vectors,
                    [&](const Expr& position, const Strip& strip) {
                      body(outer.inside(loop, position, strip));
                    });
  }

  void store_results(const Point& row) {
    Nest outer = order_.domains.front();
    const Loop last = outer.back();
    outer.pop_back();
    std::vector<Range> box;
    for (const Loop& loop : outer) box.push_back({0, vector_count(loop)});
    visit(outer, box, row, [&](Point line) {
      const auto store = [&](const Expr& position, const Strip& strip) {
        Point point = line.inside(last, position, strip);
        point.evaluator = rounding_.staging(std::move(point.evaluator), position);
        exchange_kept_values(step_count(), 0, point);
        point.evaluator.store_root(substitute(kernel_.index, point.positions));
      };
      for_each_vector(builder_, last.extent(), last.lanes, store);
      last.place(0, line.positions);
      rounding_.enqueue(0, substitute(kernel_.index, line.positions), last.extent());
      rounding_.advance(last.extent());
    });
  }

  Register run_step(int step, Point& row) {
    const auto& [value, index, domain] = kernel_.steps[step];
    if (const auto* op = value.as<ir::Reduce>()) {
      Register total = reduce(step, domain.value(), row, 0);
      if (total.lanes > row_lanes_) total = builder_.reduce_lanes(op->kind, total);
      const Index kept_axes = ir::pick(index, ir::other_axes(value.operand(0).rank(), op->axes));
      row.evaluator.produce(value, substitute(kept_axes, row.positions),
                            builder_.cast(total, value.dtype()));
    } else {
      row.evaluator.define(value, row.evaluate(value, index));
    }
    row.evaluator.store_outputs();
    return row.evaluate(value, index);
  }

  /// Reduces the loops from `level` inward, lane by lane. Each loop has an accumulator of its own.
  Register reduce(int step, int domain, Point point, std::size_t level) {
    const RowStep& reduction = kernel_.steps[step];
    const Nest& nest = order_.domains[domain];
    const BinaryOp op = reduction.value.as<ir::Reduce>()->kind;
    const DType dtype = widened(reduction.value.dtype());
    const int lanes = std::max(nest.back().lanes, row_lanes_);
    const Register identity = builder_.literal(identity_of(op, dtype), lanes);

    if (level == nest.size()) {
      exchange_kept_values(step, domain, point);
      const Register element =
          builder_.cast(point.evaluate(reduction.value.operand(0), reduction.index), dtype);
      point.evaluator.store_outputs();
      const std::optional<Register>& mask = point.evaluator.strip().mask;
      return mask && row_lanes_ == 1 ? builder_.select(*mask, element, identity) : element;
    }
    const auto reduce_range = [&](const Range& vectors) {
      const Register total = builder_.variable(identity);
      visit_loop(nest[level], vectors, point, [&](const Point& inner) {
        builder_.assign(total, builder_.binary(op, total, reduce(step, domain, inner, level + 1)));
      });
      return total;
    };
    const Expr count = vector_count(nest[level]);
    const bool may_drift =
        op == BinaryOp::add && is_float(dtype) && count.bounds().highest > sum_block;
    return may_drift ? sum_in_blocks(count, identity, reduce_range) : reduce_range({0, count});
  }

  Register sum_in_blocks(const Expr& count, Register zero,
                         const std::function<Register(const Range&)>& sum_range) {
    const Register total = builder_.variable(builder_.cast(zero, DType::f64));
    builder_.repeat(ceil_div(count, sum_block), [&](const Expr& block) {
      const Register part = sum_range({block * sum_block, min((block + 1) * sum_block, count)});
      builder_.assign(total,
                      builder_.binary(BinaryOp::add, total, builder_.cast(part, DType::f64)));
    });
    return builder_.cast(total, zero.dtype);
  }

  /// Fetches the values that earlier passes kept, and keeps those that this one is first to need.
  void exchange_kept_values(int step, int domain, Point& point) {
    const Strip& strip = point.evaluator.strip();
    const Expr offset =
        row_lanes_ == 1 ? point.offset : point.offset * row_lanes_ + strip.varying.front();
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      const KeptValue& kept = kept_[i];
      if (domain_of(kept) != domain || kept.step > step) continue;
      if (kept.step < step) {
        point.evaluator.define(kept.value, point.evaluator.load({kept_rows_[i], offset}));
      } else {
        point.evaluator.store({kept_rows_[i], offset}, point.evaluate(kept.value, kept.index));
      }
    }
  }

  [[nodiscard]] int domain_of(const KeptValue& kept) const {
    return kernel_.steps[kept.step].domain.value();
  }

  [[nodiscard]] Expr length_of(int domain) const {
    return product(extents_of(kernel_.domains[domain]));
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Kernel& kernel_;
  LoopOrder order_;
  /// The rows that are worked on at once.
  int row_lanes_;
  std::vector<KeptValue> kept_;
  std::int64_t rows_in_turn_;
  RoundingEpilogue rounding_;
  std::vector<loop::Buffer> kept_rows_;
  /// For rows that take turns: each step's value for each of them.
  std::vector<loop::Buffer> step_results_;
};

}  // namespace

Expr emit_rows(KernelWriter& writer) { return RowsEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
