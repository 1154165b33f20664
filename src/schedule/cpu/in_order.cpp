// Kernels that go along one axis in order. Each line along that axis belongs to one task and one
// lane, so no two ever touch the same element.

#include "schedule/cpu/in_order.hpp"

#include "loop/math.hpp"
#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// The most that a line counts for among others beside it, so that a task's lines span several
/// cache lines. Fewer threads need fewer tasks, whose wider rows stream better.
Expr most_line_weight(const Expr& threads) { return min((threads - 1) * 64 + 8, 256); }

/// The lines along `axis` of a shape, shared among tasks, with vectors across the last axis.
class Lines {
 public:
  Lines(KernelWriter& writer, Shape shape, int axis) : writer_(writer), axis_(axis) {
    const Expr length = std::exchange(shape[axis], 1);
    across_ = shape.back();
    lanes_ = lanes_for(across_, writer.library.target().lanes(DType::f32));
    grid_ = shape;
    grid_.back() = ceil_div(across_, lanes_);
    const Expr weight = min(length, most_line_weight(writer.library.threads()));
    boxes_ = share_out(writer, grid_, (vectors_in_sheet() == 1 ? length : weight) * lanes_);
  }

  [[nodiscard]] const Expr& tasks() const { return boxes_.tasks; }
  [[nodiscard]] int lanes() const { return lanes_; }
  /// A sheet is the lines that share their position on the axes before the lines' own.
  [[nodiscard]] Expr vectors_in_sheet() const { return product(ir::rest_of(grid_, axis_ + 1)); }

  /// Loops over the task's sheets.
  void for_each_sheet(const std::function<void(const Index&)>& body) const {
    for_each_point(writer_.builder, ir::first_of(grid_, axis_), boxes_.ranges, body);
  }

  /// Loops over the task's lines in a `sheet`. The body gets their element at `position`. Memory is
  /// read in order if the loop over positions lies between these two.
  void for_each(const Index& sheet, const Expr& position,
                const std::function<void(const Index&, Evaluator)>& body) const {
    loop::Builder& builder = writer_.builder;
    const Index start = ir::joined(sheet, {position});
    if (start.size() == grid_.size()) return body(start, Evaluator(writer_));
    const Shape middle(grid_.begin() + axis_ + 1, grid_.end() - 1);
    for_each_point(builder, middle, ir::rest_of(boxes_.ranges, axis_ + 1), [&](const Index& point) {
      for_each_vector(builder, across_, lanes_, boxes_.ranges.back(),
                      [&](const Expr& last, const Strip& strip) {
                        body(ir::joined(ir::joined(start, point), {last}),
                             Evaluator(writer_).within(strip));
                      });
    });
  }

 private:
  KernelWriter& writer_;
  int axis_;
  Expr across_;
  int lanes_;
  Shape grid_;
  Boxes boxes_;
};

/// The running sums of the lanes of `x`, by doubling; with `reverse`, from the last lane.
Register prefix_sums(loop::Builder& builder, Register x, bool reverse) {
  // Adding this changes nothing, not even the sign of a zero.
  const Register nothing = builder.literal(x, -0.0);
  for (int gap = 1; gap < x.lanes; gap *= 2) {
    const auto source = [&](int lane) {
      const int earlier = reverse ? lane + gap : lane - gap;
      return earlier >= 0 && earlier < x.lanes ? x.lanes + earlier : 0;
    };
    x = builder.binary(BinaryOp::add, x, pick_lanes(builder, nothing, x, x.lanes, source));
  }
  return x;
}

/// A running sum of one line, with vectors along it, so that it waits for one addition a vector.
void sum_along_line(KernelWriter& writer, Index index, DType dtype, int lanes) {
  loop::Builder& builder = writer.builder;
  const Value& anchor = writer.kernel.anchor.value();
  const ir::Cumulate& op = *anchor.as<ir::Cumulate>();
  const Expr& length = anchor.shape()[op.axis];
  const Register total =
      builder.variable(builder.literal(identity_of(BinaryOp::add, dtype), lanes));
  for_each_vector(builder, length, lanes, [&](const Expr& at, Strip strip) {
    index[op.axis] = at;
    if (op.reverse) {
      // The vectors start from the end, but their lanes still rise.
      index[op.axis] = length - lanes - at + 2 * Expr(strip.varying.front());
      if (strip.mask) {
        const Register position = builder.index(index[op.axis], lanes);
        strip.mask = builder.compare(CompareOp::greater_equal, position, builder.index(0));
      }
    }
    Evaluator evaluator = Evaluator(writer).within(strip);
    const Register terms = builder.cast(evaluator.evaluate(anchor.operand(0), index), dtype);
    const Register own = prefix_sums(builder, builder.splat(terms, lanes), op.reverse);
    const Register sums = builder.binary(BinaryOp::add, total, own);
    evaluator.finish_anchor(index, builder.cast(sums, anchor.dtype()));
    const Register last =
        pick_lanes(builder, own, own, lanes, [&](int) { return op.reverse ? 0 : lanes - 1; });
    builder.assign(total, builder.binary(BinaryOp::add, total, last));
  });
}

}  // namespace

Expr for_each_element(KernelWriter& writer, const Shape& shape, const ElementVisitor& visit) {
  const Lines lines(writer, ir::joined({1}, shape), 0);
  lines.for_each({}, 0, [&](const Index& index, Evaluator evaluator) {
    visit(ir::rest_of(index, 1), std::move(evaluator));
  });
  return lines.tasks();
}

Expr emit_scatter(KernelWriter& writer) {
  const Value& result = writer.kernel.root;
  if (result.as<ir::UpdateSlice>() != nullptr) return emit_slice_update(writer, for_each_element);
  const int axis = result.as<ir::Scatter>()->axis;
  const std::optional<BinaryOp> kind = result.as<ir::Scatter>()->kind;
  const Lines lines(writer, result.shape(), axis);
  const auto update = [&](Index index, Evaluator evaluator) {
    Register element = evaluator.evaluate(result.operand(2), index);
    index[axis] = evaluator.addressed_position(*result.node, axis, index);
    const loop::Address address = writer.address_of(result, index);
    if (kind) element = emit_binary(writer.builder, *kind, evaluator.load(address), element);
    evaluator.store(address, element);
  };
  lines.for_each_sheet([&](const Index& sheet) {
    writer.builder.repeat(result.operand(1).shape()[axis],
                          [&](const Expr& position) { lines.for_each(sheet, position, update); });
  });
  return lines.tasks();
}

Expr emit_cumulate(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value& anchor = writer.kernel.anchor.value();
  const ir::Cumulate& op = *anchor.as<ir::Cumulate>();
  const Expr length = anchor.shape()[op.axis];
  // A running sum cannot be blocked, so floats keep it in f64.
  const DType dtype = is_float(anchor.dtype()) ? DType::f64 : anchor.dtype();

  const Scalar identity = identity_of(op.kind, dtype);
  const Lines lines(writer, anchor.shape(), op.axis);
  const auto position_at = [&](const Expr& step) { return op.reverse ? length - 1 - step : step; };
  const auto accumulate = [&](Register total, const Index& index, Evaluator evaluator) {
    const Register element = builder.cast(evaluator.evaluate(anchor.operand(0), index), dtype);
    const Register next = builder.binary(op.kind, total, element);
    evaluator.finish_anchor(index, builder.cast(next, anchor.dtype()));
    return next;
  };

  // Adding in another order changes no integer, and hardly ever a float narrower than f64.
  const int lanes_along = lanes_for(length, writer.library.target().lanes(dtype));
  if (op.kind == BinaryOp::add && anchor.dtype() != DType::f64 && lanes_along > 2 &&
      lines.vectors_in_sheet() * lines.lanes() == 1) {
    lines.for_each_sheet([&](Index index) {
      index.resize(anchor.rank(), 0);
      sum_along_line(writer, std::move(index), dtype, lanes_along);
    });
    return lines.tasks();
  }

  // Where a sheet has one vector of lines, their totals stay in a register.
  if (prove_less_equal(lines.vectors_in_sheet(), 1)) {
    lines.for_each_sheet([&](const Index& sheet) {
      lines.for_each(sheet, 0, [&](Index index, const Evaluator& line) {
        const Register total = builder.variable(builder.literal(identity, line.strip().lanes));
        builder.repeat(length, [&](const Expr& step) {
          index[op.axis] = position_at(step);
          builder.assign(total, accumulate(total, index, line));
        });
      });
    });
    return lines.tasks();
  }

  const int lanes = lines.lanes();
  const loop::Buffer totals =
      scratch_for_task(writer, dtype, lines.vectors_in_sheet() * lanes, lines.tasks());
  const Expr lane = builder.lanes(lanes);
  lines.for_each_sheet([&](const Index& sheet) {
    const auto for_each_total = [&](const Expr& position, const auto& next_total) {
      const Counter vector(builder, 0);
      lines.for_each(sheet, position, [&](const Index& index, const Evaluator& evaluator) {
        const loop::Address total = {totals, vector.value() * lanes + lane};
        builder.store(total, next_total(total, index, evaluator));
        vector.set(vector.value() + 1);
      });
    };
    for_each_total(0, [&](const auto&...) { return builder.literal(identity); });
    builder.repeat(length, [&](const Expr& step) {
      for_each_total(position_at(step), [&](const loop::Address& total, const auto&... place) {
        return accumulate(builder.load(total, lanes), place...);
      });
    });
  });
  return lines.tasks();
}

}  // namespace plait::schedule::cpu
