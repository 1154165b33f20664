#include "ir/windows.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

/// `axis`, with the padding after it that makes just `output` positions from `input`.
WindowAxis reaching(WindowAxis axis, const Expr& input, const Expr& output) {
  axis.after = axis.after + input_extent(axis, output) - input;
  return axis;
}

/// `weights` with an axis of groups before their features.
Value by_group(const Value& weights, std::int64_t groups) {
  Shape shape = weights.shape();
  shape.back() = groups;
  shape.push_back(floor_div(weights.shape().back(), groups));
  return reshape(weights, shape);
}

/// `x`, by way of a node that needs the kernels, strides and dilations of `window` to be positive,
/// if any may not be. A transposed convolution has no `Conv` with that window to see to it.
Value checked_for(const Window& window, const Value& x) {
  Effects effects;
  for (const WindowAxis& axis : window) {
    for (const auto& [what, size] : {std::pair{"kernel's extent", axis.kernel},
                                     {"stride", axis.stride},
                                     {"dilation", axis.dilation}}) {
      const Check check = {
          Check::Relation::less_equal, 1, size,
          fmt::format("{}conv_transpose: the {}", message_prefix(OriginScope::current()), what)};
      if (!check.is_proved()) effects.checks.push_back(check);
    }
  }
  if (effects.checks.empty()) return x;
  const std::vector<Value> same = {make(Parameter{x.type()})};
  return make(Composite{"checked", std::make_shared<const Function>(same, same, effects)}, {x});
}

/// A convolution of stride 1 with flipped weights, over `x` spread out by the strides.
Value transpose_by_interleaving(Value x, Value weights, const Conv& op, const Shape& extents) {
  const int count = static_cast<int>(op.window.size());
  Conv transposed = {{}, op.groups, op.compute};
  Shape shape;
  for (int i = 0; i < count; ++i) {
    const WindowAxis& axis = op.window[i];
    x = interleave_zeros(x, i + 1, axis.stride);
    weights = flip(weights, i);
    const Expr before = axis.dilation * (axis.kernel - 1) - axis.before;
    transposed.window.push_back(
        reaching({axis.kernel, 1, before, 0, axis.dilation}, x.shape()[i + 1], extents[i]));
    shape.push_back(weights.shape()[i]);
  }
  weights = by_group(weights, op.groups);
  shape = joined(shape, {weights.shape().back(), weights.shape()[count] * op.groups});
  weights = permute(weights, joined(axis_range(0, count), {count + 2, count + 1, count}));
  return make(transposed, {x, reshape(weights, shape)});
}

// Tap `j * stride + r` of a kernel reaches only the padded positions `q * stride + r`: its phase is
// `r`. So each phase is a small convolution of its own, with no zeros to multiply.

Expr steps_of(const WindowAxis& axis) { return ceil_div(axis.kernel, axis.stride); }
Expr phases_of(const WindowAxis& axis) { return min(axis.kernel, axis.stride); }

/// [steps..., features / groups, groups * phases... * channels / groups], with the steps flipped.
Value weights_by_phase(const Value& weights, const Conv& op) {
  const int count = static_cast<int>(op.window.size());
  Value grouped = by_group(weights, op.groups);
  const Shape tail = pick(grouped.shape(), axis_range(count, count + 3));
  Shape after(grouped.rank(), 0);
  Shape split;
  AxisList steps;
  AxisList phases;
  for (int i = 0; i < count; ++i) {
    const WindowAxis& axis = op.window[i];
    after[i] = steps_of(axis) * phases_of(axis) - axis.kernel;
    split = joined(split, {steps_of(axis), phases_of(axis)});
    steps.push_back(2 * i);
    phases.push_back(2 * i + 1);
  }
  grouped = pad(grouped, Shape(after.size(), 0), after, scalar(weights.dtype(), 0));
  grouped = reshape(grouped, joined(split, tail));
  for (const int axis : steps) grouped = flip(grouped, axis);
  const int channels = 2 * count;
  const AxisList order =
      joined(joined(steps, {channels + 2, channels + 1}), joined(phases, {channels}));
  const Expr features = op.groups * product(pick(split, phases)) * tail.front();
  return reshape(permute(grouped, order), joined(pick(split, steps), {tail.back(), features}));
}

/// [batch, q..., groups * phases... * width] to [batch, q * stride..., groups * width].
Value depth_to_space(const Value& x, const Conv& op, const Expr& width) {
  const int count = static_cast<int>(op.window.size());
  Shape split = x.shape();
  split.back() = op.groups;
  Shape merged = {x.shape().front()};
  AxisList order = {0};
  Shape after = {0};
  for (int i = 0; i < count; ++i) {
    const WindowAxis& axis = op.window[i];
    split.push_back(phases_of(axis));
    order = joined(order, {i + 1, count + 2 + i});
    after = joined(after, {0, axis.stride - phases_of(axis)});
    merged.push_back(x.shape()[i + 1] * axis.stride);
  }
  const Value spread =
      permute(reshape(x, joined(split, {width})), joined(order, {count + 1, 2 * count + 2}));
  const Value whole =
      pad(spread, Shape(spread.rank(), 0), joined(after, {0, 0}), scalar(x.dtype(), 0));
  return reshape(whole, joined(merged, {op.groups * width}));
}

Value transpose_by_phases(const Value& x, const Value& weights, const Conv& op,
                          const Shape& extents) {
  Conv transposed = {{}, op.groups, op.compute};
  Shape starts;
  for (std::size_t i = 0; i < op.window.size(); ++i) {
    const WindowAxis& axis = op.window[i];
    const Expr first = floor_div(axis.before, axis.stride);
    starts.push_back(mod(axis.before, axis.stride));
    transposed.window.push_back(reaching({steps_of(axis), 1, steps_of(axis) - 1 - first},
                                         x.shape()[i + 1],
                                         ceil_div(starts.back() + extents[i], axis.stride)));
  }
  const Value deep = make(transposed, {x, weights_by_phase(weights, op)});
  const Value spread = depth_to_space(deep, op, weights.shape()[op.window.size()]);
  return spatial_region(spread, starts, extents, scalar(spread.dtype(), 0));
}

}  // namespace

Value conv_transpose(const Value& x, const Value& weights, const Conv& op, const Shape& extents) {
  const auto require = [&](bool holds, const char* rule) {
    if (holds) return;
    fail("{}conv_transpose of {} and {}: {}", message_prefix(OriginScope::current()),
         to_string(x.type()), to_string(weights.type()), rule);
  };
  const std::size_t count = op.window.size();
  require(x.shape().size() == count + 2 && weights.rank() == x.rank() && extents.size() == count,
          "the operands must have the window's axes and two more");
  require(op.groups > 0 && !prove_different(mod(x.shape().back(), op.groups), 0),
          "the groups must divide the channels");
  require(!prove_different(x.shape().back(), weights.shape().back()),
          "the input's channels are not the weights'");
  for (std::size_t i = 0; i < count; ++i) {
    const WindowAxis& axis = op.window[i];
    require(!prove_less(min(min(axis.kernel, axis.stride), axis.dilation), 1),
            "kernels, strides and dilations must be positive");
    require(!prove_different(axis.kernel, weights.shape()[i]), "the weights have another kernel");
    require(!prove_different(axis.output_extent(extents[i]), x.shape()[i + 1]),
            "no convolution leads from the result's extents to the input's");
  }
  const auto is_strided = [](const WindowAxis& axis) { return axis.stride != 1; };
  const auto has_phases = [](const WindowAxis& axis) {
    return axis.kernel.constant() && axis.stride.constant() && axis.dilation == 1;
  };
  if (std::ranges::any_of(op.window, is_strided) && std::ranges::all_of(op.window, has_phases)) {
    return transpose_by_phases(x, weights, op, extents);
  }
  return transpose_by_interleaving(checked_for(op.window, x), weights, op, extents);
}

Expr input_extent(const WindowAxis& axis, const Expr& output) {
  return (output - 1) * axis.stride + axis.dilation * (axis.kernel - 1) + 1 - axis.before -
         axis.after;
}

Value conv_weight_transpose(const Value& x, const Value& cotangent, const Conv& op) {
  // The batch is summed as channels are, the cotangent is the kernel, and stride and dilation swap.
  const int count = static_cast<int>(op.window.size());
  Conv transposed = {{}, op.groups, op.compute};
  Shape taps;
  for (int i = 0; i < count; ++i) {
    const WindowAxis& axis = op.window[i];
    taps.push_back(max(cotangent.shape()[i + 1], 1));  // A kernel may not be empty.
    transposed.window.push_back(reaching({taps[i], axis.dilation, axis.before, 0, axis.stride},
                                         x.shape()[i + 1], axis.kernel));
  }
  const Value grouped = by_group(x, op.groups);
  const Value turned = permute(grouped, joined(joined({count + 2}, axis_range(1, count + 2)), {0}));
  Shape shape = x.shape();
  shape.front() = grouped.shape().back();
  shape.back() = op.groups * x.shape().front();
  const Value kernel = spatial_region(cotangent, Shape(count, 0), taps, scalar(x.dtype(), 0));
  return move_axis(make(transposed, {reshape(turned, shape), move_axis(kernel, 0, count)}), 0,
                   count);
}

Value patches(const Value& x, const Window& window, const Value& fill) {
  Shape starts;
  Shape extents;
  for (std::size_t i = 0; i < window.size(); ++i) {
    starts.push_back(-window[i].before);
    extents.push_back(window[i].before + x.shape()[i + 1] + window[i].after);
  }
  Value covered = spatial_region(x, starts, extents, fill);
  for (int i = static_cast<int>(window.size()); i-- > 0;) {
    const WindowAxis& axis = window[i];
    const Value corners = iota(axis.output_extent(x.shape()[i + 1])) * from_extent(axis.stride);
    const Value taps = iota(axis.kernel) * from_extent(axis.dilation);
    covered = take(covered, unsqueeze(corners, {1}) + taps, i + 1);
  }
  return covered;
}

Value spatial_region(const Value& x, const std::vector<Expr>& starts, const Shape& extents,
                     const Value& fill) {
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (std::size_t i = 0; i < extents.size(); ++i) {
    before[i + 1] = -starts[i];
    after[i + 1] = starts[i] + extents[i] - x.shape()[i + 1];
  }
  return pad_or_slice(x, before, after, fill);
}

Shape spatial_extents(const Shape& shape) { return {shape.begin() + 1, shape.end() - 1}; }

}  // namespace plait::ir
