#include "schedule/gpu/items.hpp"

namespace plait::schedule::gpu {
namespace {

/// The terms that an item adds before its sum moves on. Longer runs drift.
constexpr std::int64_t sum_block = 256;

}  // namespace

Expr group_number(KernelWriter& writer, const Expr& groups) {
  return known_below(writer.builder, writer.task(), groups);
}

Expr item_number(KernelWriter& writer) {
  return known_below(writer.builder, writer.worker(), writer.group_size);
}

Expr for_each_item(KernelWriter& writer, const Expr& count, const Visit& body) {
  Expr groups = ceil_div(count, writer.group_size);
  if (count == 0) return groups;
  const Expr first = group_number(writer, groups) * writer.group_size;
  const Expr number = first + item_number(writer);
  writer.builder.when_less(number, count,
                           [&] { body(known_below(writer.builder, number, count)); });
  return groups;
}

Strip new_strip(loop::Builder& builder, int lanes) {
  return lanes == 1 ? Strip{} : Strip{lanes, {builder.lanes(lanes)}};
}

Expr lane_of(const Strip& strip) { return strip.lanes == 1 ? Expr(0) : strip.varying.front(); }

Walk::Walk(Shape box)
    : extents(std::move(box)), order(ir::axis_range(0, static_cast<int>(extents.size()))) {}

void Walk::make_innermost(int axis) {
  std::erase(order, axis);
  order.push_back(axis);
}

void Walk::try_vectors() {
  if (!order.empty() && mod(extents[order.back()], vector_lanes) == 0) lanes = vector_lanes;
}

Expr Walk::count() const { return floor_div(product(extents), lanes); }

Index Walk::at(loop::Builder& builder, const Expr& number, const Expr& lane) const {
  if (extents.empty()) return {};
  Shape shape = ir::pick(extents, order);
  shape.back() = floor_div(shape.back(), lanes);
  Index index = position_in(builder, shape, number);
  index.back() = index.back() * lanes + lane;
  return ir::pick(index, ir::inverse_permutation(order));
}

Register fold(KernelWriter& writer, BinaryOp op, Register identity, const Expr& count,
              const std::function<Register(const Expr&)>& element) {
  loop::Builder& builder = writer.builder;
  const auto fold_range = [&](const Expr& begin, const Expr& end) {
    const Register total = builder.variable(identity);
    builder.repeat(begin, end, [&](const Expr& position) {
      const Register next = element(known_below(builder, position, count));
      builder.assign(total, builder.binary(op, total, next));
    });
    return total;
  };
  if (op != BinaryOp::add || !is_float(identity.dtype) || count.bounds().highest <= sum_block) {
    return fold_range(0, count);
  }
  const DType dtype = writer.library.target().gpu->has_f64 ? DType::f64 : identity.dtype;
  const Register total = builder.variable(builder.cast(identity, dtype));
  builder.repeat(ceil_div(count, sum_block), [&](const Expr& block) {
    const Register part = fold_range(block * sum_block, min((block + 1) * sum_block, count));
    builder.assign(total, builder.binary(op, total, builder.cast(part, dtype)));
  });
  return builder.cast(total, identity.dtype);
}

std::optional<Register> is_inside(loop::Builder& builder, const Index& index, const Shape& shape) {
  std::optional<Register> all;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (prove_less_equal(0, index[axis]) && prove_less(index[axis], shape[axis])) continue;
    const Register inside = is_within(builder, index[axis], shape[axis]);
    all = all ? builder.binary(BinaryOp::bit_and, *all, inside) : inside;
  }
  return all;
}

Register where(loop::Builder& builder, std::optional<Register> condition, Register outside,
               const std::function<Register()>& element) {
  if (!condition) return element();
  const Register result = builder.variable(outside);
  builder.when(*condition, [&] { builder.assign(result, element()); });
  return result;
}

}  // namespace plait::schedule::gpu
