// The jvp rule of pooling. The first tap that holds a window's maximum passes its tangent.

#include <algorithm>
#include <limits>
#include <ranges>

#include "ir/windows.hpp"
#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// Each tap and each step becomes a few nodes; beyond these counts, gathering the patches is
/// better.
constexpr std::int64_t most_taps = 64;
constexpr std::int64_t most_steps = 27;

/// A window's span, cut into steps of one stride each.
Expr steps_of(const WindowAxis& axis) {
  return ceil_div(axis.dilation * (axis.kernel - 1) + 1, axis.stride);
}

template <class Count>
Shape counts_of(const Window& window, Count count) {
  Shape counts;
  for (const WindowAxis& axis : window) counts.push_back(std::invoke(count, axis));
  return counts;
}

bool is_at_most(const Shape& counts, std::int64_t limit) {
  return static_extents(counts) && product(counts).offset() <= limit;
}

/// Every position of a static shape, in row-major order.
std::vector<Shape> positions_in(const Shape& shape) {
  std::vector<Shape> all = {{}};
  for (const Expr& extent : shape) {
    std::vector<Shape> longer;
    for (const Shape& position : all) {
      for (std::int64_t i = 0; i < extent.offset(); ++i) longer.push_back(joined(position, {i}));
    }
    all = std::move(longer);
  }
  return all;
}

// A window's places are numbered in row-major order, with `extents[i]` of them on axis `i`. The
// tensors of this file that have two axes for each spatial one have the places on the second.

AxisList place_axes(std::size_t count) {
  AxisList axes;
  for (int axis = 2; axes.size() < count; axis += 2) axes.push_back(axis);
  return axes;
}

Value number_of(const Shape& place, const Shape& extents) {
  Expr number = 0;
  for (std::size_t i = 0; i < place.size(); ++i) number = number * extents[i] + place[i];
  return cast(from_extent(number), DType::i32);
}

/// The numbers of the first `counts` places.
Value numbers_of(const Shape& counts, const Shape& extents) {
  Value numbers = scalar(DType::i32, 0);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    Shape shape(2 * counts.size() + 2, 1);
    const int axis = place_axes(counts.size())[i];
    shape[axis] = counts[i];
    numbers =
        numbers * cast(from_extent(extents[i]), DType::i32) + positions(shape, axis, DType::i32);
  }
  return numbers;
}

/// As padding, it equals no maximum.
Value not_a_number(const Value& x) { return like(x, std::numeric_limits<double>::quiet_NaN()); }

/// The number of the winning place of each window.
Value winners(const Window& window, const Value& x, const Value& y, const Shape& extents) {
  const Shape outputs = spatial_extents(y.shape());
  Value winner = scalar(DType::i32, -1);
  const std::vector<Shape> taps = positions_in(counts_of(window, &WindowAxis::kernel));
  for (Shape place : taps | std::views::reverse) {
    Shape starts;
    Shape reach;
    for (std::size_t i = 0; i < window.size(); ++i) {
      place[i] = place[i] * window[i].dilation;
      starts.push_back(place[i] - window[i].before);
      reach.push_back(max((outputs[i] - 1) * window[i].stride + 1, 0));
    }
    Value tap = spatial_region(x, starts, reach, not_a_number(x));
    for (int i = 0; i < std::ssize(window); ++i) {
      tap = slice(tap, i + 1, 0, outputs[i], window[i].stride);
    }
    winner = select(compare(CompareOp::equal, tap, y), number_of(place, extents), winner);
  }
  return winner;
}

/// Reads the tangent in tiles of one stride, a step at a time. The transpose is one pass over the
/// input, which asks each window that covers a position whether it won there.
Value by_steps(const Window& window, const Value& x, const Value& y, const Value& d) {
  const Shape outputs = spatial_extents(y.shape());
  Shape starts;
  Shape reach;
  Shape extents;
  Shape tiled = {x.shape().front()};
  for (std::size_t i = 0; i < window.size(); ++i) {
    const Expr tiles = outputs[i] + steps_of(window[i]) - 1;
    starts.push_back(-window[i].before);
    reach.push_back(tiles * window[i].stride);
    extents.push_back(steps_of(window[i]) * window[i].stride);
    tiled = joined(tiled, {tiles, window[i].stride});
  }
  const AxisList axes = place_axes(window.size());
  const Value tiles =
      reshape(spatial_region(d, starts, reach, like(d, 0)), joined(tiled, {x.shape().back()}));
  const Value winner = unsqueeze(winners(window, x, y, extents), axes);
  const Value numbers = numbers_of(counts_of(window, &WindowAxis::stride), extents);
  Tangent passed;
  for (Shape step : positions_in(counts_of(window, steps_of))) {
    Value part = tiles;
    for (std::size_t i = 0; i < window.size(); ++i) {
      part = slice(part, axes[i] - 1, step[i], outputs[i]);
      step[i] = step[i] * window[i].stride;
    }
    const Value wins = compare(CompareOp::equal, winner, numbers + number_of(step, extents));
    passed = plus(passed, only_where(wins, part));
  }
  return reduce(BinaryOp::add, passed.value_or(tiles), axes);
}

Value by_patches(const Window& window, const Value& x, const Value& y, const Value& d) {
  const AxisList axes = place_axes(window.size());
  const Shape kernel = counts_of(window, &WindowAxis::kernel);
  const Value numbers = numbers_of(kernel, kernel);
  const Value holds =
      compare(CompareOp::equal, patches(x, window, not_a_number(x)), unsqueeze(y, axes));
  const Value none = constant(traits(DType::i32).highest);
  const Value winner = reduce(BinaryOp::min, select(holds, numbers, none), axes, true);
  const Value wins = compare(CompareOp::equal, winner, numbers);
  return reduce(BinaryOp::add, only_where(wins, patches(d, window, like(d, 0))), axes);
}

}  // namespace

Tangent jvp_rule(const Pool& op, const Perturbed& at) {
  const Value d = present(at.tangents).front();
  if (op.kind == BinaryOp::add) return make(op, {d});
  const bool is_small = is_at_most(counts_of(op.window, &WindowAxis::kernel), most_taps) &&
                        is_at_most(counts_of(op.window, steps_of), most_steps);
  // The maximum is one of the elements as the pool saw them.
  const Value x = cast(cast(at.operand(0), op.compute.value_or(d.dtype())), d.dtype());
  return (is_small ? by_steps : by_patches)(op.window, x, at.result(), d);
}

}  // namespace plait::transform
