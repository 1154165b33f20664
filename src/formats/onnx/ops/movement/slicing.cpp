// Ops that cut tensors, join them or extend them.

#include <cstdlib>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/movement/concat.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/sequences/split.hpp"
#include "ops/movement/padding.hpp"
#include "ops/movement/reshaping.hpp"

namespace plait::onnx {
namespace {

/// No extent is this large, and sums of a few such numbers do not overflow.
constexpr std::int64_t beyond_any_extent = std::int64_t{1} << 48;

/// Exporters write "to the end" as INT64_MAX, as INT32_MAX or as this.
constexpr std::int64_t meant_as_infinite = 1'000'000'000;

/// The axes that `list` gives, or the first `count`.
AxisList axes_or_first(Call& call, const std::optional<Value>& list, std::size_t count, int rank) {
  const AxisList first = ir::axis_range(0, static_cast<int>(count));
  return settle_axes(list ? call.constants(*list, "axes") : Integers(first.begin(), first.end()),
                     rank);
}

/// `x` as an i64 that arithmetic cannot overflow.
Value tamed(Call& call, const Value& x) {
  const std::optional<Expr> known = call.known_extent(x);
  if (known && !known->constant()) return ir::from_extent(*known);
  return clamp(cast(x, DType::i64), -beyond_any_extent, beyond_any_extent);
}

/// A slice's start or end as a position from 0, which may lie outside the axis.
Value position_on(Call& call, const Expr& extent, const Value& stated) {
  const Value bound = tamed(call, stated);
  const std::int64_t number = call.known_extent(bound).value_or(0).constant().value_or(0);
  // Taking it as infinite keeps the number out of the result's extent.
  const bool is_infinite =
      !extent.constant() && std::abs(number) >= meant_as_infinite &&
      (std::abs(number) >= beyond_any_extent ||
       call.assumes(Relation::less_equal, extent + 1, std::abs(number), "the extent to slice"));
  if (!is_infinite) return select(bound < 0, bound + call.extent_value(extent), bound);
  return number < 0 ? ir::from_extent(-1) : call.extent_value(extent);
}

Value slice_axis(Call& call, const Value& x, int axis, const Value& stated_start,
                 const Value& stated_end, const Value& step) {
  const Value size = call.extent_value(x.shape()[axis]);
  const Value first = position_on(call, x.shape()[axis], stated_start);
  const Value end = position_on(call, x.shape()[axis], stated_end);
  const Value backward = step < 0;
  call.extent(abs(step), "step size", 1);

  const Value start = select(backward, min(max(first, 0), size - 1), max(first, 0));
  // This is min(end, size) - start, with the differences taken first so that symbols cancel.
  const Value ahead = min(min(end - first, size - first), min(end, size));
  const Value span = max(select(backward, start - max(end, -1), ahead), 0);
  const Expr count = call.extent(ceil_quotient(span, abs(step)), "count");
  return slice(x, axis, call.extent(start, "start", std::nullopt), count,
               call.extent(step, "step", std::nullopt));
}

/// `since` is the opset from which the lists are inputs.
template <int since>
Value slice_op(Call& call) {
  Value x = call.input(0);
  const Values starts = call.items(call.list("starts", 1, since), "starts");
  const Values ends = call.items(call.list("ends", 2, since), "ends");
  const AxisList axes =
      axes_or_first(call, call.optional_list("axes", 3, since), starts.size(), x.rank());
  Values steps(starts.size(), ir::from_extent(1));
  if (const auto list = call.optional_input(4)) steps = call.items(*list, "steps");
  require_length(ends.size(), starts.size(), "ends");
  require_length(axes.size(), starts.size(), "axes");
  require_length(steps.size(), starts.size(), "steps");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    x = slice_axis(call, x, axes[i], starts[i], ends[i], tamed(call, steps[i]));
  }
  return x;
}

Values split(Call& call) {
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const auto count = static_cast<std::int64_t>(call.output_count());
  if (count == 0 || call.integer("num_outputs", count) != count) {
    fail("num_outputs must be the number of outputs, and positive");
  }
  if (const auto list = call.optional_list("split", 1, 13)) {
    require_rank(*list, 0, 1);
    call.require(Relation::equal, list->type().elements(), count,
                 "the length of split and the number of outputs");
    return split_into(call, x, axis, reshape(*list, {count}), count);
  }
  const Expr& total = x.shape()[axis];
  Shape extents(count, ceil_div(total, count));
  if (call.opset() >= 18) extents.back() = total - extents.back() * (count - 1);
  return ops::split(call, x, axis, extents);
}

Value concat_op(Call& call) { return concat_parts(call, call.all_inputs(), call.integer("axis")); }

Value pad_op(Call& call) {
  const Value& x = call.input(0);
  const Shape counts = call.extents(call.list("pads", 1, 11), "pads", std::nullopt);
  const AxisList axes = axes_or_first(call, call.optional_input(3), x.rank(), x.rank());
  require_length(counts.size(), 2 * axes.size(), "pads");
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = counts[i];
    after[axes[i]] = counts[axes.size() + i];
  }
  const Value fill = call.opset() < 11 ? like(x, call.real("value", 0))
                                       : call.optional_input(2).value_or(like(x, 0));
  using enum ops::Repeat;
  const auto repeat = call.option<std::optional<ops::Repeat>>(
      "mode", {{"constant", std::nullopt}, {"reflect", reflect}, {"edge", edge}, {"wrap", wrap}});
  return repeat ? ops::pad_by_repeating(x, before, after, *repeat)
                : pad(x, before, after, single(fill));
}

Value center_crop_pad(Call& call) {
  const Value& x = call.input(0);
  const Shape wanted = call.extents(call.input(1), "shape");
  const AxisList axes =
      call.has("axes") ? settle_axes(call.integers("axes"), x.rank()) : ir::axis_range(0, x.rank());
  require_length(wanted.size(), axes.size(), "shape");
  Shape shape = x.shape();
  for (std::size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = wanted[i];
  return ops::center_crop_or_pad(x, shape);
}

}  // namespace

OpRows slicing_ops() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", concat_op},
      {"DynamicSlice", slice_op<1>},
      {"Pad", pad_op},
      {"Slice", slice_op<10>},
      {"Split", split},
  };
}

}  // namespace plait::onnx
