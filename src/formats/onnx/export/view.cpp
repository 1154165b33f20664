#include "formats/onnx/export/view.hpp"

#include <algorithm>

#include "formats/onnx/export/arithmetic.hpp"

namespace plait::onnx::writer {
namespace {

Var with_axes(const char* type, const Var& x, const AxisList& axes) {
  return axes.empty() ? x : operate(type, {x, x.graph->list(to_integers(axes))});
}

Var transposed(const Var& x, const AxisList& order) {
  if (std::ranges::is_sorted(order)) return x;
  return operate("Transpose", {x}, {{"perm", to_integers(order)}});
}

/// `wanted` has an axis of `x`, which has `rank`, or `no_axis` for each axis of the result.
Var rearranged(const Var& x, int rank, AxisList wanted) {
  AxisList kept = wanted;
  std::erase(kept, no_axis);
  const AxisList spare = ir::other_axes(rank, kept);
  if (std::ssize(wanted) == rank) {
    auto next = spare.begin();
    for (int& axis : wanted) axis = axis == no_axis ? *next++ : axis;
    return transposed(x, wanted);
  }
  for (int& axis : kept) {
    axis -= static_cast<int>(std::ranges::lower_bound(spare, axis) - spare.begin());
  }
  AxisList added;
  for (int i = 0; i < std::ssize(wanted); ++i) {
    if (wanted[i] == no_axis) added.push_back(i);
  }
  return with_axes("Unsqueeze", transposed(with_axes("Squeeze", x, spare), kept), added);
}

Var expanded(Extents& extents, const Var& x, const Shape& from, const Shape& to) {
  if (from == to) return x;
  // ONNX Runtime drops an `Expand` from 1 to a constant 0.
  if (product(to) == 0) return filled(extents, to, traits(x.dtype).zero);
  const DType inner = x.dtype == DType::bf16 ? DType::f32 : x.dtype;
  return convert(operate("Expand", {convert(x, inner), extents.list(to)}), x.dtype);
}

}  // namespace

Expr View::held(int axis) const {
  return axis == no_axis || sources[axis] == no_axis ? Expr(1) : stored[sources[axis]];
}

Shape View::held(const AxisList& axes) const {
  Shape extents;
  for (const int axis : axes) extents.push_back(held(axis));
  return extents;
}

View whole(const Var& var, const Shape& shape) {
  return {var, shape, ir::axis_range(0, static_cast<int>(shape.size())), shape};
}

View laid_out(const Var& var, const Shape& shape, const AxisList& order) {
  return {var, ir::pick(shape, order), ir::inverse_permutation(order), shape};
}

View repeated(const Var& scalar, const Shape& shape) {
  return {scalar, {}, AxisList(shape.size(), no_axis), shape};
}

View permuted(const View& x, const AxisList& order) {
  return {x.var, x.stored, ir::pick(x.sources, order), ir::pick(x.shape, order)};
}

std::optional<View> regrouped(const View& x, const Shape& shape) {
  View y = {x.var, x.stored, AxisList(shape.size(), no_axis), shape};
  for (int from = 0, to = 0; from < x.rank() || to < y.rank();) {
    if (from < x.rank() && to < y.rank() && x.shape[from] == shape[to]) {
      y.sources[to++] = x.sources[from++];
    } else if (from < x.rank() && x.shape[from] == 1) {
      ++from;
    } else if (to < y.rank() && shape[to] == 1) {
      ++to;
    } else if (product(x.stored) == 1) {
      std::ranges::fill(y.sources, no_axis);
      break;
    } else {
      return std::nullopt;
    }
  }
  return y;
}

Var compact(const View& x, const AxisList& order) {
  const Shape shape = x.held(order);
  AxisList wanted;
  AxisList long_axes;
  for (const int axis : order) {
    wanted.push_back(axis == no_axis ? no_axis : x.sources[axis]);
    if (x.held(axis) != 1) long_axes.push_back(wanted.back());
  }
  if (std::ranges::is_sorted(long_axes)) {
    if (shape == x.stored) return x.var;
    const std::optional<Integers> numbers = ir::static_extents(shape);
    if (numbers && product(shape) != 0) {
      return operate("Reshape", {x.var, x.var.graph->list(*numbers)});
    }
  }
  return rearranged(x.var, static_cast<int>(x.stored.size()), wanted);
}

Var dense(Extents& extents, const View& x, const AxisList& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(axis == no_axis ? Expr(1) : x.shape[axis]);
  return expanded(extents, compact(x, order), x.held(order), shape);
}

Var dense(Extents& extents, const View& x) {
  return dense(extents, x, ir::axis_range(0, x.rank()));
}

View spread(Extents& extents, const View& x, const AxisList& axes) {
  const auto is_full = [&](int axis) {
    return x.sources[axis] != no_axis && x.held(axis) == x.shape[axis];
  };
  if (std::ranges::all_of(axes, is_full)) return x;
  const AxisList all = ir::axis_range(0, x.rank());
  Shape stored = x.held(all);
  for (const int axis : axes) stored[axis] = x.shape[axis];
  return {expanded(extents, compact(x, all), x.held(all), stored), stored, all, x.shape};
}

Var reshaped(Extents& extents, const Var& x, const Shape& from, const Shape& to) {
  if (from == to) return x;
  const auto is_positive = [](const Expr& extent) { return extent.constant().value_or(0) > 0; };
  // The one extent that is not a number can be left to `Reshape`, if no other is 0.
  Shape stated = to;
  const auto open = std::ranges::find_if_not(stated, is_positive);
  if (open != stated.end() && !std::all_of(open + 1, stated.end(), is_positive)) {
    return operate("Reshape", {x, extents.list(to)}, {{"allowzero", 1}});
  }
  if (open != stated.end()) *open = -1;
  return operate("Reshape", {x, extents.list(stated)});
}

Var filled(Extents& extents, const Shape& shape, Scalar value) {
  Array one = Array::allocate(value.dtype(), {1});
  set_element(one, 0, value);
  const Var list = extents.list(shape);
  return list.graph->add("ConstantOfShape", value.dtype(), {list}, {{"value", one}});
}

Integers to_integers(const AxisList& axes) { return {axes.begin(), axes.end()}; }

}  // namespace plait::onnx::writer
