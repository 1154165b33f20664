// Resize and Upsample. Each axis is resampled in turn, by gathers at computed positions.

#include "formats/onnx/ops/formula.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

/// How one axis changes. It is scaled by `grow / shrink`, two floats that are kept apart so that a
/// ratio of sizes is not rounded before it is used.
struct Stretch {
  int axis;
  Expr extent;
  Value grow;
  Value shrink;
};

struct Method {
  std::string_view mode;
  std::string_view coordinates;
  std::string_view rounding;
  double cubic_coefficient;
  bool exclude_outside;
};

Method method_of(Call& call) {
  if (call.flag("antialias")) fail("antialias is not supported");
  call.ignore("extrapolation_value");  // It concerns tf_crop_and_resize, which is refused.
  Method method = {
      call.choice("mode", {"nearest", "linear", "cubic"}),
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn"}),
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      call.real("cubic_coeff_a", -0.75), call.flag("exclude_outside")};
  if (call.opset() < 11) {
    method.coordinates = "asymmetric";
    method.rounding = "by_direction";
  }
  return method;
}

/// Where each position of the result lies among the `source` positions of the input.
Value source_coordinates(std::string_view mode, const Stretch& stretch, const Expr& source) {
  const auto& [axis, extent, grow, shrink] = stretch;
  const Value position = cast(ir::iota(extent), grow.dtype());
  const Value from = cast(ir::from_extent(source), grow.dtype());
  const Value to = cast(ir::from_extent(extent), grow.dtype());
  if (mode == "asymmetric") return position * shrink / grow;
  if (mode == "align_corners") {
    return select(to > 1, position * (from - 1) / (to - 1), like(to, 0));
  }
  Value center = (position + 0.5) * shrink / grow;
  if (mode == "tf_half_pixel_for_nn") return center;
  if (mode == "pytorch_half_pixel") return select(to > 1, center - 0.5, like(to, 0));
  if (mode == "half_pixel_symmetric") center = center + (from - to * shrink / grow) * 0.5;
  return center - 0.5;
}

Value nearest(std::string_view rounding, const Stretch& stretch, const Value& coordinate) {
  if (rounding == "floor") return floor(coordinate);
  if (rounding == "ceil") return ceil(coordinate);
  if (rounding == "round_prefer_floor") return ceil(coordinate - 0.5);
  if (rounding == "round_prefer_ceil") return floor(coordinate + 0.5);
  return select(stretch.grow < stretch.shrink, ceil(coordinate), floor(coordinate));
}

/// The weight of a sample at `distance`, which is at most 1 for linear and 2 for cubic.
Value weight_at(const Method& method, const Value& distance) {
  if (method.mode == "linear") return 1 - distance;
  const double a = method.cubic_coefficient;
  const Value& d = distance;
  return select(d > 1, (((d - 5) * d + 8) * d - 4) * a, (d * (a + 2) - (a + 3)) * d * d + 1);
}

Value resample(const Method& method, const Value& x, const Stretch& stretch) {
  const Expr& source = x.shape()[stretch.axis];
  const Value coordinate = source_coordinates(method.coordinates, stretch, source);
  const Value last = ir::from_extent(source - 1);
  const auto sample = [&](const Value& position) {
    return take(x, max(min(cast(position, DType::i64), last), 0), stretch.axis);
  };
  if (method.mode == "nearest") return sample(nearest(method.rounding, stretch, coordinate));

  const int radius = method.mode == "linear" ? 1 : 2;
  std::optional<Value> blend;
  Value total_weight = like(x, 0);
  for (int offset = 1 - radius; offset <= radius; ++offset) {
    const Value position = floor(coordinate) + offset;
    Value weight = weight_at(method, abs(coordinate - position));
    if (method.exclude_outside) {
      const Value is_outside = (position < 0) | (position > cast(last, position.dtype()));
      weight = select(is_outside, like(weight, 0), weight);
    }
    weight = along(cast(weight, x.dtype()), stretch.axis, x.rank());
    blend = blend ? *blend + sample(position) * weight : sample(position) * weight;
    total_weight = total_weight + weight;
  }
  return method.exclude_outside ? blend.value_or(x) / total_weight : blend.value_or(x);
}

std::vector<Stretch> from_scales(Call& call, const AxisList& axes, const Value& list) {
  const Values scales = Call::items(cast(list, DType::f32), "scales");
  require_length(scales.size(), axes.size(), "scales");
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (call.known_extent(equal(scales[i], 1)) == 1) continue;
    call.extent(scales[i] > 0, "scale > 0", 1);
    const Value source = cast(call.extent_value(call.input(0).shape()[axes[i]]), DType::f32);
    const Expr extent = call.extent(cast(source * scales[i], DType::i64), "size");
    stretches.push_back({axes[i], extent, scales[i], like(source, 1)});
  }
  return stretches;
}

/// Scales every axis by the smallest or the largest of the ratios.
void keep_aspect_ratio(Call& call, bool smallest, std::vector<Stretch>& stretches) {
  Value ratio = ir::scalar(DType::f64, smallest ? infinity : 0);
  for (const Stretch& stretch : stretches) {
    ratio = binary(smallest ? BinaryOp::min : BinaryOp::max, ratio, stretch.grow / stretch.shrink);
  }
  for (Stretch& stretch : stretches) {
    const Expr extent = call.extent(cast(stretch.shrink * ratio + 0.5, DType::i64), "size");
    stretch = {stretch.axis, extent, ratio, like(ratio, 1)};
  }
}

std::vector<Stretch> from_sizes(Call& call, const AxisList& axes, const Value& list) {
  const Shape sizes = call.extents(list, "sizes");
  require_length(sizes.size(), axes.size(), "sizes");
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Expr& source = call.input(0).shape()[axes[i]];
    if (sizes[i] == source && policy == "stretch") continue;
    stretches.push_back({axes[i], sizes[i], cast(ir::from_extent(sizes[i]), DType::f64),
                         cast(ir::from_extent(source), DType::f64)});
  }
  if (policy != "stretch") keep_aspect_ratio(call, policy == "not_larger", stretches);
  return stretches;
}

std::vector<Stretch> stretches_of(Call& call) {
  const int rank = call.input(0).rank();
  const AxisList axes =
      call.has("axes") ? settle_axes(call.integers("axes"), rank) : ir::axis_range(0, rank);
  if (call.opset() < 9) {
    const std::vector<float> scales = call.reals("scales");
    return from_scales(call, axes, ir::constant(Array::from(scales, {std::ssize(scales)})));
  }
  if (call.opset() < 11) return from_scales(call, axes, call.input(1));

  call.optional_input(1);                   // The region concerns tf_crop_and_resize.
  call.ignore("keep_aspect_ratio_policy");  // It concerns sizes alone.
  const auto is_given = [&](std::size_t position) {
    const std::optional<Value> list = call.optional_input(position);
    return list && list->type().elements() != 0;
  };
  if (is_given(2) == is_given(3)) fail("it takes either scales or sizes");
  return is_given(2) ? from_scales(call, axes, call.input(2))
                     : from_sizes(call, axes, call.input(3));
}

Value resize(Call& call) {
  const Method method = method_of(call);
  Value x = method.mode == "nearest" ? call.input(0) : widen(call.float_input(0));
  for (const Stretch& stretch : stretches_of(call)) x = resample(method, x, stretch);
  return cast(x, call.input(0).dtype());
}

}  // namespace

OpRows resizing_ops() { return {{"Resize", resize}, {"Upsample", resize}}; }

}  // namespace plait::onnx
