// Resize and Upsample. Each axis is resampled in turn, by gathers at computed positions.

#include <algorithm>
#include <utility>

#include "formats/onnx/ops/layers/interpolation.hpp"
#include "formats/onnx/ops/math/formula.hpp"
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
  /// Whether the scale is known to be 1.
  bool keeps_scale = false;
};

struct Method {
  std::string_view coordinates;
  std::string_view rounding;
  /// None for the nearest pixel.
  std::optional<Filter> filter;
  bool exclude_outside;
  bool antialias;

  [[nodiscard]] bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

Method method_of(Call& call) {
  Method method = {
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      Filter{call.real("cubic_coeff_a", -0.75)}, call.flag("exclude_outside"),
      call.flag("antialias")};
  const std::string_view mode = call.choice("mode", {"nearest", "linear", "cubic"});
  if (mode == "nearest") method.filter = std::nullopt;
  if (mode == "linear") method.filter = Filter{};
  if (call.opset() < 11) method.coordinates = "asymmetric";
  // To ONNX Runtime, an empty `nearest_mode` is the rule of the opsets that have none.
  if (call.opset() < 11 || (call.has("nearest_mode") && call.text("nearest_mode").empty())) {
    method.rounding = "by_direction";
  }
  return method;
}

AxisList resized_axes(Call& call) {
  const int rank = call.input(0).rank();
  return call.has("axes") ? settle_axes(call.integers("axes"), rank) : ir::axis_range(0, rank);
}

/// Where the region of interest starts and ends on `axis`, as shares of it.
std::pair<Value, Value> region_on(Call& call, int axis) {
  const AxisList axes = resized_axes(call);
  const Values bounds = call.items(widen(call.float_input(1)), "roi");
  require_length(bounds.size(), 2 * axes.size(), "roi");
  const auto i = static_cast<std::size_t>(std::ranges::find(axes, axis) - axes.begin());
  return {bounds[i], bounds[axes.size() + i]};
}

bool changes_nothing(Call& call, const Method& method, const Stretch& stretch) {
  if (!stretch.keeps_scale) return false;
  if (!method.crops()) return true;
  const auto [start, end] = region_on(call, stretch.axis);
  return call.known_extent(equal(start, 0) & equal(end, 1)) == 1;
}

/// Where each position of the result lies among those of the input.
Value source_coordinates(Call& call, const Method& method, const Stretch& stretch) {
  const std::string_view mode = method.coordinates;
  const Value& grow = stretch.grow;
  const Value& shrink = stretch.shrink;
  const Value position = cast(ir::iota(stretch.extent), grow.dtype());
  const Value from = cast(ir::from_extent(call.input(0).shape()[stretch.axis]), grow.dtype());
  const Value to = cast(ir::from_extent(stretch.extent), grow.dtype());
  if (mode == "asymmetric") return position * shrink / grow;
  if (mode == "align_corners") return position * (from - 1) / max(to - 1, 1);
  if (method.crops()) {
    const auto [start, end] = region_on(call, stretch.axis);
    const Value first = cast(start, from.dtype()) * (from - 1);
    const Value last = cast(end, from.dtype()) * (from - 1);
    // The last position must not pass the edge by a rounding, and so be extrapolated.
    const Value spread =
        select(position < to - 1, first + position * (last - first) / (to - 1), last);
    return select(to > 1, spread, (first + last) * 0.5);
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

/// [tap, position]. To antialias, the filter is widened as much as the axis shrinks.
Taps resizing_taps(Call& call, const Method& method, const Filter& filter, const Stretch& stretch,
                   const Value& coordinates) {
  const Value last = ir::from_extent(call.input(0).shape()[stretch.axis] - 1);
  Expr radius = filter.radius();
  std::optional<Value> sharpness;
  if (method.antialias) {
    const Value spread = max(stretch.shrink / stretch.grow, 1);
    const Value reach = cast(ceil(spread * filter.radius()), DType::i64);
    radius = call.extent(select(ir::from_extent(stretch.extent) > 0, reach, like(reach, 1)),
                         "filter radius", 1);
    sharpness = 1 / spread;
  }
  auto [positions, weights] =
      taps_around(unsqueeze(coordinates, {0}), 0, filter, radius, sharpness);
  if (method.exclude_outside) {
    weights = select((positions < 0) | (positions > last), like(weights, 0), weights);
  }
  if (method.exclude_outside || method.antialias) {
    weights = weights / reduce(BinaryOp::add, weights, {0}, true);
  }
  return {positions, weights};
}

Value resample(Call& call, const Method& method, const Value& x, const Stretch& stretch,
               const Value& coordinates) {
  const int axis = stretch.axis;
  const auto pixels = [&](const Value& positions) {
    return take(x, max(min(positions, ir::from_extent(x.shape()[axis] - 1)), 0), axis);
  };
  if (!method.filter) {
    return pixels(cast(nearest(method.rounding, stretch, coordinates), DType::i64));
  }
  // A pixel with no weight may be infinite, and even of another image if the scale turns out 1.
  const auto weighted = [&](const Value& positions, const Value& weights) {
    const int rank = x.rank() + weights.rank() - 1;
    const Value factor =
        unsqueeze(cast(weights, x.dtype()), ir::axis_range(weights.rank(), rank - axis));
    return select(equal(factor, 0), like(x, 0), pixels(positions) * factor);
  };
  const Taps taps = resizing_taps(call, method, *method.filter, stretch, coordinates);
  if (method.antialias) {
    return reduce(BinaryOp::add, weighted(taps.positions, taps.weights), {axis});
  }
  // Written out, a few taps fuse with whatever reads the result.
  const auto term = [&](int i) {
    return weighted(at(taps.positions, 0, i), at(taps.weights, 0, i));
  };
  Value blend = term(0);
  for (int i = 1; i < 2 * method.filter->radius(); ++i) blend = blend + term(i);
  return blend;
}

/// Scales are f32, and so are the sizes that follow from them, as in ONNX Runtime.
std::vector<Stretch> from_scales(Call& call, const AxisList& axes, const Value& list) {
  const Values scales = call.items(cast(list, DType::f32), "scales");
  require_length(scales.size(), axes.size(), "scales");
  const DType dtype = call.input(0).dtype() == DType::f64 ? DType::f64 : DType::f32;
  std::vector<Stretch> stretches;
  stretches.reserve(axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const bool keeps_scale = call.known_extent(equal(scales[i], 1)) == 1;
    Expr extent = call.input(0).shape()[axes[i]];
    if (!keeps_scale) {
      call.extent(scales[i] > 0, "scale > 0", 1);
      const Value source = cast(call.extent_value(extent), DType::f32);
      extent = call.extent(cast(source * scales[i], DType::i64), "size");
    }
    stretches.push_back(
        {axes[i], extent, cast(scales[i], dtype), ir::scalar(dtype, 1), keeps_scale});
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
  stretches.reserve(axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Expr& source = call.input(0).shape()[axes[i]];
    stretches.push_back({axes[i], sizes[i], cast(ir::from_extent(sizes[i]), DType::f64),
                         cast(ir::from_extent(source), DType::f64), sizes[i] == source});
  }
  if (policy != "stretch") keep_aspect_ratio(call, policy == "not_larger", stretches);
  return stretches;
}

std::vector<Stretch> stretches_of(Call& call) {
  const AxisList axes = resized_axes(call);
  if (call.opset() < 9) return from_scales(call, axes, list_constant(call.reals("scales")));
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
  const Value& input = call.input(0);
  Value x = method.filter ? cast(input, blending_dtype(input.dtype())) : input;
  std::optional<Value> is_outside;
  for (const Stretch& stretch : stretches_of(call)) {
    if (changes_nothing(call, method, stretch)) continue;
    const Value coordinates = source_coordinates(call, method, stretch);
    x = resample(call, method, x, stretch, coordinates);
    if (!method.crops()) continue;
    const Value last = cast(ir::from_extent(input.shape()[stretch.axis] - 1), coordinates.dtype());
    const Value here = along((coordinates < 0) | (coordinates > last), stretch.axis, x.rank());
    is_outside = is_outside ? *is_outside | here : here;
  }
  const double fill = call.real("extrapolation_value", 0);
  if (is_outside) x = select(*is_outside, like(x, fill), x);
  return cast(x.dtype() != input.dtype() && !is_float(input.dtype()) ? unary(UnaryOp::round, x) : x,
              input.dtype());
}

}  // namespace

OpRows resizing_ops() { return {{"Resize", resize}, {"Upsample", resize}}; }

}  // namespace plait::onnx
