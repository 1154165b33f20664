// Ops that combine the elements along some axes.

#include "ops/math/reduction.hpp"

#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

void require_reducible(const Site& site, BinaryOp op, const Tensor& x) {
  site.require_assigned({"the operand", x});
  if (row_of(op).takes(x.dtype())) return;
  site.fail("the operand {} is bool; cast() it to a number first", shape_text(x));
}

Tensor reduce_with(const Site& site, BinaryOp op, const Tensor& x, const Axes& axes) {
  require_reducible(site, op, x);
  const AxisList positions = site.positions(x, axes);
  return make_tensor({x}, names_left(x, positions), site.where,
                     [&](const Values& v) { return ir::reduce(op, v[0], positions); });
}

BinaryOp op_of(Reducer reducer) {
  switch (reducer) {
    case Reducer::sum: return BinaryOp::add;
    case Reducer::prod: return BinaryOp::mul;
    case Reducer::max: return BinaryOp::max;
    default: return BinaryOp::min;
  }
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, Where where) {
  return reduce_with({"sum", where}, BinaryOp::add, x, axes);
}

Tensor prod(const Tensor& x, const Axes& axes, Where where) {
  return reduce_with({"prod", where}, BinaryOp::mul, x, axes);
}

Tensor max(const Tensor& x, const Axes& axes, Where where) {
  return reduce_with({"max", where}, BinaryOp::max, x, axes);
}

Tensor min(const Tensor& x, const Axes& axes, Where where) {
  return reduce_with({"min", where}, BinaryOp::min, x, axes);
}

Tensor mean(const Tensor& x, const Axes& axes, Where where) {
  const Site site = {"mean", where};
  site.require_float({"the operand", x});
  const AxisList positions = site.positions(x, axes);
  return make_tensor({x}, names_left(x, positions), where,
                     [&](const Values& v) { return ir::mean(v[0], positions); });
}

Tensor sum(const Tensor& x, Where where) { return sum(x, all_axes(x), where); }
Tensor prod(const Tensor& x, Where where) { return prod(x, all_axes(x), where); }
Tensor max(const Tensor& x, Where where) { return max(x, all_axes(x), where); }
Tensor min(const Tensor& x, Where where) { return min(x, all_axes(x), where); }
Tensor mean(const Tensor& x, Where where) { return mean(x, all_axes(x), where); }

Tensor reduce(const Tensor& x, const Axes& axes, const Operand& initial, Reducer reducer) {
  const Site site = {"reduce", initial.where()};
  const BinaryOp op = op_of(reducer);
  const Tensor start = initial.to_tensor(x.dtype());
  require_reducible(site, op, x);
  site.require_scalar({"the initial value", start});
  site.require_one_dtype({"the operand", x}, {"the initial value", start});
  const AxisList positions = site.positions(x, axes);
  return make_tensor({x, start}, names_left(x, positions), site.where, [&](const Values& v) {
    const DType wide = widened(x.dtype());
    return cast(binary(op, cast(v[1], wide), ir::reduce(op, cast(v[0], wide), positions)),
                x.dtype());
  });
}

Tensor argmax(const Tensor& x, AxisRef axis, Where where) {
  const Site site = {"argmax", where};
  const int position = site.position(x, axis);
  if (type_of(x).shape[position] == 0) {
    site.mismatch("{} of {} is empty", axis_text(x, position), shape_text(x));
  }
  return make_tensor({x}, names_left(x, {position}), where,
                     [&](const Values& v) { return ops::argmax(v[0], position); });
}

Tensor cumsum(const Tensor& x, AxisRef axis, Where where) {
  const Site site = {"cumsum", where};
  require_reducible(site, BinaryOp::add, x);
  const int position = site.position(x, axis);
  return make_tensor({x}, x.axes(), where,
                     [&](const Values& v) { return cumulate(BinaryOp::add, v[0], position); });
}

}  // namespace plait
