#include "ops/layers/window.hpp"

#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {

Value channels_last(const Value& x) {
  require_rank(x, 3);
  return move_axis(x, 1, x.rank() - 1);
}

Value channels_first(const Value& x) { return move_axis(x, x.rank() - 1, 1); }

Value kernel_first(const Value& weights) {
  return permute(weights, joined(axis_range(2, weights.rank()), {1, 0}));
}

Expr span_of(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

WindowAxis with_padding(WindowAxis axis, const Expr& total, Surplus surplus) {
  axis.before = floor_div(max(total, 0) + (surplus == Surplus::before ? 1 : 0), 2);
  axis.after = total - axis.before;
  return axis;
}

WindowAxis with_same_padding(const WindowAxis& axis, const Expr& extent, Surplus surplus) {
  // A negative total crops what no window reaches, and keeps the result's extent a plain form.
  const Expr total = (ceil_div(extent, axis.stride) - 1) * axis.stride + span_of(axis) - extent;
  return with_padding(axis, total, surplus);
}

Window with_overhang(Window window) {
  for (WindowAxis& axis : window) axis.after = min(axis.after + axis.stride - 1, span_of(axis) - 1);
  return window;
}

}  // namespace plait::ops
