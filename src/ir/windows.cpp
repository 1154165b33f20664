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

/// Neighbouring phases of one axis that have as many taps and read the same inputs, so that they
/// can be the features of one convolution.
struct PhaseClass {
  Expr first;
  Expr count;
  Expr steps;
  /// The `q` of its first output.
  Expr shift;
};

/// The phases of an axis, in the order in which the result has them from `start` on.
struct AxisPhases {
  std::vector<PhaseClass> classes;
  Expr start;
};

/// Where the stride does not divide the kernel, the later phases have a tap less. To give them a
/// zero instead would waste work, and turn an infinite input into NaN where it does not reach.
AxisPhases classify_phases(const WindowAxis& axis) {
  const Expr shift = floor_div(axis.before, axis.stride);
  const Expr start = mod(axis.before, axis.stride);
  const std::int64_t stride = axis.stride.offset();
  const std::int64_t longer = axis.kernel.offset() % stride;
  if (longer == 0 || axis.kernel.offset() < stride) {
    return {{{0, phases_of(axis), steps_of(axis), shift}}, start};
  }
  // Beginning with the phase of the result's first position leaves nothing to crop there.
  const std::int64_t turn = start.constant().value_or(0);
  AxisPhases phases = {{}, start - turn};
  for (std::int64_t position = turn; position < turn + stride; ++position) {
    const std::int64_t phase = position % stride;
    if (position == turn || phase == 0 || phase == longer) {
      phases.classes.push_back(
          {phase, 0, steps_of(axis) - (phase < longer ? 0 : 1), shift + position / stride});
    }
    phases.classes.back().count = phases.classes.back().count + 1;
  }
  return phases;
}

/// [steps..., features / groups, groups * phases... * channels / groups], with the steps flipped,
/// for one class of each axis.
Value weights_by_phase(const Value& weights, const Conv& op,
                       const std::vector<PhaseClass>& chosen) {
  const int count = static_cast<int>(op.window.size());
  Value grouped = by_group(weights, op.groups);
  const Shape tail = pick(grouped.shape(), axis_range(count, count + 3));
  Shape split;
  AxisList steps;
  AxisList phases;
  for (int i = 0; i < count; ++i) {
    const PhaseClass& own = chosen[i];
    if (own.count != phases_of(op.window[i])) {
      const Expr& stride = op.window[i].stride;
      std::vector<Value> taps;
      taps.reserve(own.steps.offset());
      for (std::int64_t step = 0; step < own.steps.offset(); ++step) {
        taps.push_back(slice(grouped, i, stride * step + own.first, own.count));
      }
      grouped = concat(taps, i);
    }
    split = joined(split, {own.steps, own.count});
    steps.push_back(2 * i);
    phases.push_back(2 * i + 1);
  }
  grouped = reshape(grouped, joined(split, tail));
  for (const int axis : steps) grouped = flip(grouped, axis);
  const int channels = 2 * count;
  const AxisList order =
      joined(joined(steps, {channels + 2, channels + 1}), joined(phases, {channels}));
  const Expr features = op.groups * product(pick(split, phases)) * tail.front();
  return reshape(permute(grouped, order), joined(pick(split, steps), {tail.back(), features}));
}

class PhaseConvolver {
 public:
  PhaseConvolver(const Value& x, const Value& weights, const Conv& op, const Shape& extents)
      : x_(x),
        weights_(weights),
        op_(op),
        extents_(extents),
        width_(weights.shape()[op.window.size()]) {
    for (const WindowAxis& axis : op.window) axes_.push_back(classify_phases(axis));
  }

  [[nodiscard]] Value result() const {
    const Value spread = all_classes({});
    Shape merged = {x_.shape().front()};
    Shape after = {0};
    Shape starts;
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const WindowAxis& axis = op_.window[i];
      after = joined(after, {0, axis.stride - phases_of(axis)});
      merged.push_back(spread.shape()[2 * i + 1] * axis.stride);
      starts.push_back(axes_[i].start);
    }
    const Value whole =
        pad(spread, Shape(spread.rank(), 0), joined(after, {0, 0}), scalar(spread.dtype(), 0));
    return spatial_region(reshape(whole, joined(merged, {op_.groups * width_})), starts, extents_,
                          scalar(spread.dtype(), 0));
  }

 private:
  // These give [batch, q, phase, q, phase, ..., groups, width].

  /// Those of the axes that are not yet `chosen`.
  [[nodiscard]] Value all_classes(const std::vector<PhaseClass>& chosen) const {
    const int axis = static_cast<int>(chosen.size());
    if (axis == std::ssize(axes_)) return one_class(chosen);
    std::vector<Value> parts;
    for (const PhaseClass& next : axes_[axis].classes) {
      parts.push_back(all_classes(joined(chosen, {next})));
    }
    return concat(parts, 2 * axis + 2);
  }

  [[nodiscard]] Value one_class(const std::vector<PhaseClass>& chosen) const {
    const int count = static_cast<int>(chosen.size());
    Conv transposed = {{}, op_.groups, op_.compute};
    Shape tail = {op_.groups};
    AxisList order = {0};
    for (int i = 0; i < count; ++i) {
      const PhaseClass& own = chosen[i];
      transposed.window.push_back(
          reaching({own.steps, 1, own.steps - 1 - own.shift}, x_.shape()[i + 1],
                   ceil_div(axes_[i].start + extents_[i], op_.window[i].stride)));
      tail.push_back(own.count);
      order = joined(order, {i + 1, count + 2 + i});
    }
    const Value deep = make(transposed, {x_, weights_by_phase(weights_, op_, chosen)});
    const Shape split = joined(joined(first_of(deep.shape(), count + 1), tail), {width_});
    order = joined(order, {count + 1, 2 * count + 2});
    // A permute would sink through the concat, and leave the phases apart in memory.
    const auto is_single = [](const PhaseClass& own) { return own.count == 1; };
    if (std::ranges::all_of(chosen, is_single)) return reshape(deep, pick(split, order));
    return permute(reshape(deep, split), order);
  }

  const Value& x_;
  const Value& weights_;
  const Conv& op_;
  const Shape& extents_;
  Expr width_;
  std::vector<AxisPhases> axes_;
};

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
    return PhaseConvolver(x, weights, op, extents).result();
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

DType total_dtype(BinaryOp op, const Window& window, DType result) {
  constexpr std::int64_t most_narrow_taps = 1024;
  Expr taps = 1;
  for (const WindowAxis& axis : window) taps = taps * axis.kernel;
  const bool may_drift =
      op == BinaryOp::add && is_float(result) && taps.bounds().highest > most_narrow_taps;
  return may_drift ? DType::f64 : widened(result);
}

AxisList to_channels_first(int rank) { return joined({0, rank - 1}, axis_range(1, rank - 1)); }

AxisList to_channels_last(int rank) { return inverse_permutation(to_channels_first(rank)); }

}  // namespace plait::ir
