// Kernels that go along one axis in order. No two items touch the same element, so there are no
// atomics, and a result has the same bits on every run.

#include "schedule/gpu/in_order.hpp"

#include <utility>

#include "loop/math.hpp"
#include "schedule/gpu/generators.hpp"
#include "schedule/gpu/teams.hpp"

namespace plait::schedule::gpu {
namespace {

/// A shorter line is not worth the second pass that a team needs.
constexpr std::int64_t least_shared_line = 256;

Walk lines_along(Shape shape, int axis) {
  shape[axis] = 1;
  return Walk(std::move(shape));
}

/// Each item owns a stretch of one line. It looks at all the line's indices, which is cheap, and
/// applies the updates that fall to it.
Expr emit_updates(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value& result = writer.kernel.root;
  const ir::Scatter& op = *result.as<ir::Scatter>();
  const Walk lines = lines_along(result.shape(), op.axis);
  const Expr& length = result.shape()[op.axis];
  const Expr items = writer.library.target().gpu->busy_groups() * writer.group_size;
  const Expr owners = writer.on_host(max(min(floor_div(items, max(lines.count(), 1)), length), 1));
  const Expr stretch = writer.on_host(ceil_div(length, owners));

  return for_each_item(writer, owners * lines.count(), [&](const Expr& number) {
    const Index owned = position_in(builder, {owners, lines.count()}, number);
    const Index line = lines.at(builder, owned[1]);
    builder.repeat(result.operand(1).shape()[op.axis], [&](const Expr& position) {
      Evaluator evaluator(writer);
      Index source = line;
      Index target = line;
      source[op.axis] = position;
      target[op.axis] = evaluator.addressed_position(*result.node, op.axis, source);
      builder.when(is_within(builder, target[op.axis] - owned[0] * stretch, stretch), [&] {
        Register element = evaluator.evaluate(result.operand(2), source);
        const loop::Address address = writer.address_of(result, target);
        if (op.kind) element = emit_binary(builder, *op.kind, evaluator.load(address), element);
        evaluator.store(address, element);
      });
    });
  });
}

}  // namespace

Expr for_each_element(KernelWriter& writer, const Shape& shape, const ElementVisitor& visit) {
  Walk walk(shape);
  walk.try_vectors();
  return for_each_item(writer, walk.count(), [&](const Expr& number) {
    const Strip strip = new_strip(writer.builder, walk.lanes);
    visit(walk.at(writer.builder, number, lane_of(strip)), Evaluator(writer).within(strip));
  });
}

void add_scatter(Launcher& launcher) {
  if (launcher.kernel.root.as<ir::Scatter>() != nullptr)
    return launcher.add("scatter", emit_updates);
  launcher.add("scatter",
               [](KernelWriter& writer) { return emit_slice_update(writer, for_each_element); });
}

/// Each member of a team has a stretch of the line. It first reduces that, so that the members
/// after it know where to start.
Expr emit_cumulate(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value& anchor = writer.kernel.anchor.value();
  const ir::Cumulate& op = *anchor.as<ir::Cumulate>();
  const Expr& length = anchor.shape()[op.axis];
  const GpuTarget& target = writer.library.target().gpu.value();
  // A running sum cannot be blocked, so floats keep it in f64.
  const DType dtype =
      is_float(anchor.dtype()) && target.has_f64 ? DType::f64 : widened(anchor.dtype());

  const Walk lines = lines_along(anchor.shape(), op.axis);
  // The product of a stretch may overflow where the running product does not.
  const bool is_shared = op.kind != BinaryOp::mul && length.bounds().highest >= least_shared_line &&
                         likely(lines.count()) < target.busy_groups() * writer.group_size;
  Teams teams(writer, lines.count(), is_shared ? team_size(writer, length) : 1,
              Teams::Neighbours::lines);
  Index index = lines.at(builder, teams.line());
  const Expr stretch = writer.on_host(ceil_div(length, teams.size()));
  const Expr first = builder.let(teams.member() * stretch);

  const Register total = builder.variable(builder.literal(identity_of(op.kind, dtype)));
  const auto go_through_stretch = [&](bool stores) {
    builder.repeat(first, min(first + stretch, length), [&](const Expr& done) {
      const Expr step = known_below(builder, done, length);
      index[op.axis] = op.reverse ? length - 1 - step : step;
      Evaluator evaluator(writer);
      const Register element = builder.cast(evaluator.evaluate(anchor.operand(0), index), dtype);
      builder.assign(total, builder.binary(op.kind, total, element));
      if (stores) evaluator.finish_anchor(index, builder.cast(total, anchor.dtype()));
    });
  };
  if (teams.size() > 1) {
    go_through_stretch(false);
    builder.assign(total, teams.reduce_earlier(op.kind, total));
  }
  teams.if_needed([&] { go_through_stretch(true); });
  return teams.groups();
}

}  // namespace plait::schedule::gpu
