// Kernels that go along one axis in order. Each line along that axis belongs to one task and one
// lane, so no two ever touch the same element.

#include "schedule/cpu/in_order.hpp"

#include "loop/math.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// Longer lines count as this long, so that a task's lines span several cache lines.
constexpr std::int64_t max_line_weight = 256;

/// The lines along `axis` of a shape, shared among tasks, with vectors across the last axis.
class Lines {
 public:
  Lines(KernelWriter& writer, Shape shape, int axis) : writer_(writer), axis_(axis) {
    const Expr length = std::exchange(shape[axis], 1);
    across_ = shape.back();
    lanes_ = lanes_for(across_, writer.library.target().lanes(DType::f32));
    grid_ = shape;
    grid_.back() = ceil_div(across_, lanes_);
    boxes_ = share_out(writer, grid_, min(length, max_line_weight) * lanes_);
  }

  [[nodiscard]] const Expr& tasks() const { return boxes_.tasks; }

  /// Loops over the task's lines. The body gets their element at `position`.
  void for_each(const Expr& position,
                const std::function<void(const Index&, Evaluator)>& body) const {
    loop::Builder& builder = writer_.builder;
    const Shape outer(grid_.begin(), grid_.end() - 1);
    for_each_point(builder, outer, boxes_.ranges, [&](const Index& point) {
      for_each_vector(builder, across_, lanes_, boxes_.ranges.back(),
                      [&](const Expr& last, const Strip& strip) {
                        Index index = ir::joined(point, {last});
                        index[axis_] = position;
                        body(index, Evaluator(writer_).within(strip));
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

}  // namespace

Expr for_each_element(KernelWriter& writer, const Shape& shape, const ElementVisitor& visit) {
  const Lines lines(writer, ir::joined({1}, shape), 0);
  lines.for_each(0, [&](const Index& index, Evaluator evaluator) {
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
  writer.builder.repeat(result.operand(1).shape()[axis], [&](const Expr& position) {
    lines.for_each(position, [&](Index index, Evaluator evaluator) {
      Register element = evaluator.evaluate(result.operand(2), index);
      index[axis] = evaluator.addressed_position(*result.node, axis, index);
      const loop::Address address = writer.address_of(result, index);
      if (kind) element = emit_binary(writer.builder, *kind, evaluator.load(address), element);
      evaluator.store(address, element);
    });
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

  const Lines lines(writer, anchor.shape(), op.axis);
  lines.for_each(0, [&](Index index, const Evaluator& line) {
    const Register total =
        builder.variable(builder.literal(identity_of(op.kind, dtype), line.strip().lanes));
    builder.repeat(length, [&](const Expr& step) {
      Evaluator evaluator = line;
      index[op.axis] = op.reverse ? length - 1 - step : step;
      const Register element = builder.cast(evaluator.evaluate(anchor.operand(0), index), dtype);
      builder.assign(total, builder.binary(op.kind, total, element));
      evaluator.finish_anchor(index, builder.cast(total, anchor.dtype()));
    });
  });
  return lines.tasks();
}

}  // namespace plait::schedule::cpu
