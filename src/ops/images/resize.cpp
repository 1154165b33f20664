#include "ops/images/resize.hpp"

#include "ops/formula.hpp"
#include "ops/images/resample.hpp"
#include "ops/movement/reshaping.hpp"

namespace plait::ops {
namespace {

bool changes_nothing(Context& context, const ResizeOptions& options, const Stretch& stretch) {
  if (!stretch.keeps_scale) return false;
  if (options.coordinates != Coordinates::crop) return true;
  const auto& [start, end] = stretch.crop.value();
  return context.known_extent(equal(start, 0) & equal(end, 1)) == 1;
}

/// Where each position of the result lies among those of `x`.
Value source_coordinates(Coordinates mode, const Value& x, const Stretch& stretch) {
  const Value& grow = stretch.grow;
  const Value& shrink = stretch.shrink;
  const Value position = cast(iota(stretch.extent), grow.dtype());
  const Value from = cast(from_extent(x.shape()[stretch.axis]), grow.dtype());
  const Value to = cast(from_extent(stretch.extent), grow.dtype());
  if (mode == Coordinates::asymmetric) return position * shrink / grow;
  if (mode == Coordinates::align_corners) return position * (from - 1) / max(to - 1, 1);
  if (mode == Coordinates::crop) {
    const auto& [start, end] = stretch.crop.value();
    const Value first = cast(start, from.dtype()) * (from - 1);
    const Value last = cast(end, from.dtype()) * (from - 1);
    // The last position must not pass the edge by a rounding, and so be extrapolated.
    const Value spread =
        select(position < to - 1, first + position * (last - first) / (to - 1), last);
    return select(to > 1, spread, (first + last) * 0.5);
  }
  Value center = (position + 0.5) * shrink / grow;
  if (mode == Coordinates::pixel_center) return center;
  if (mode == Coordinates::half_pixel_or_first) return select(to > 1, center - 0.5, like(to, 0));
  if (mode == Coordinates::half_pixel_symmetric)
    center = center + (from - to * shrink / grow) * 0.5;
  return center - 0.5;
}

Value nearest(Rounding rounding, const Stretch& stretch, const Value& coordinate) {
  switch (rounding) {
    case Rounding::half_down: return ceil(coordinate - 0.5);
    case Rounding::half_up: return floor(coordinate + 0.5);
    case Rounding::floor: return floor(coordinate);
    case Rounding::ceil: return ceil(coordinate);
    default: return select(stretch.grow < stretch.shrink, ceil(coordinate), floor(coordinate));
  }
}

/// [tap, position], for an axis whose positions end at `last`.
Taps resizing_taps(Context& context, const ResizeOptions& options, const Stretch& stretch,
                   const Value& coordinates, const Expr& last) {
  const Filter& filter = options.filter.value();
  Expr radius = filter.radius();
  std::optional<Value> sharpness;
  if (options.antialias) {
    const Value spread = max(stretch.shrink / stretch.grow, 1);
    const Value reach = cast(ceil(spread * filter.radius()), DType::i64);
    radius = context.extent(select(from_extent(stretch.extent) > 0, reach, like(reach, 1)),
                            "filter radius", 1);
    sharpness = 1 / spread;
  }
  auto [places, weights] = taps_around(unsqueeze(coordinates, {0}), 0, filter, radius, sharpness);
  if (options.excludes_outside) {
    weights = select((places < 0) | (places > from_extent(last)), like(weights, 0), weights);
  }
  if (options.excludes_outside || options.antialias) {
    weights = weights / reduce(BinaryOp::add, weights, {0}, true);
  }
  return {places, weights};
}

/// The whole number by which `stretch` repeats each pixel, if that is all it does.
std::optional<std::int64_t> repetitions(Context& context, const ResizeOptions& options,
                                        const Value& x, const Stretch& stretch) {
  using enum Coordinates;
  const Coordinates mode = options.coordinates;
  const bool rounds_down =
      options.rounding == Rounding::floor || options.rounding == Rounding::by_direction;
  const bool rounds_to_closest =
      options.rounding == Rounding::half_down || options.rounding == Rounding::half_up;
  const bool is_centered =
      mode == half_pixel || mode == half_pixel_symmetric || mode == half_pixel_or_first;
  if (options.filter ||
      !(is_centered ? rounds_to_closest
                    : rounds_down && (mode == asymmetric || mode == pixel_center))) {
    return std::nullopt;
  }
  const Expr& source = x.shape()[stretch.axis];
  const std::int64_t factor = likely(stretch.extent) / std::max<std::int64_t>(likely(source), 1);
  if (factor < 2 || stretch.extent != source * factor) return std::nullopt;
  const Value is_whole = equal(stretch.grow, stretch.shrink * static_cast<double>(factor));
  if (!stretch.is_ratio_of_extents && context.known_extent(is_whole) != 1) return std::nullopt;
  return factor;
}

/// A filter's coordinates follow from a scale in f32, as in ONNX Runtime, PyTorch and OpenVINO. On
/// a large image that rounding shows, and a model has been trained with it.
Stretch with_rounded_scale(Stretch stretch) {
  stretch.grow = cast(stretch.grow, DType::f32) / cast(stretch.shrink, DType::f32);
  stretch.shrink = like(stretch.grow, 1);
  return stretch;
}

Resampling resampling_of(Context& context, const ResizeOptions& options, const Value& x,
                         const Stretch& stretch, const Value& coordinates) {
  const Expr last = x.shape()[stretch.axis] - 1;
  const auto clamped = [&](const Value& places) { return max(min(places, from_extent(last)), 0); };
  if (!options.filter) {
    const Value closest = cast(nearest(options.rounding, stretch, coordinates), DType::i64);
    return {stretch.axis, unsqueeze(clamped(closest), {0})};
  }
  const Taps taps = resizing_taps(context, options, stretch, coordinates, last);
  return {stretch.axis, clamped(taps.positions), cast(taps.weights, blending_dtype(x.dtype()))};
}

}  // namespace

Stretch stretch_to(const Value& x, int axis, const Expr& extent) {
  const Expr& source = x.shape()[axis];
  return {axis,
          extent,
          cast(from_extent(extent), DType::f64),
          cast(from_extent(source), DType::f64),
          extent == source,
          std::nullopt,
          true};
}

Stretch stretch_between_corners(const Value& x, int axis, const Expr& extent) {
  Stretch stretch = stretch_to(x, axis, extent);
  stretch.shrink = select(stretch.grow > 1, stretch.shrink - 1, like(stretch.shrink, 0));
  stretch.grow = max(stretch.grow - 1, 1);
  stretch.is_ratio_of_extents = false;
  return stretch;
}

Stretch stretch_by(Context& context, const Value& x, int axis, const Value& scale) {
  const bool keeps_scale = context.known_extent(equal(scale, 1)) == 1;
  Expr extent = x.shape()[axis];
  if (!keeps_scale) {
    context.extent(scale > 0, "scale > 0", 1);
    const Value source = cast(context.extent_value(extent), DType::f32);
    extent = context.extent(cast(source * scale, DType::i64), "size");
  }
  const DType dtype = x.dtype() == DType::f64 ? DType::f64 : DType::f32;
  return {axis, extent, cast(scale, dtype), scalar(dtype, 1), keeps_scale};
}

void keep_aspect_ratio(Context& context, AspectFit fit, std::vector<Stretch>& stretches) {
  const bool smallest = fit == AspectFit::not_larger;
  Value ratio = scalar(DType::f64, smallest ? infinity : 0);
  for (const Stretch& stretch : stretches) {
    ratio = binary(smallest ? BinaryOp::min : BinaryOp::max, ratio, stretch.grow / stretch.shrink);
  }
  for (Stretch& stretch : stretches) {
    const Expr extent = context.extent(cast(stretch.shrink * ratio + 0.5, DType::i64), "size");
    stretch = {stretch.axis, extent, ratio, like(ratio, 1), false, stretch.crop};
  }
}

Value resize(Context& context, const Value& x, const std::vector<Stretch>& stretches,
             const ResizeOptions& options) {
  Value y = x;
  std::vector<Resampling> resamplings;
  std::optional<Value> is_outside;
  const bool rounds_scales = options.filter && options.coordinates != Coordinates::crop &&
                             blending_dtype(x.dtype()) == DType::f32;
  for (Stretch stretch : stretches) {
    if (changes_nothing(context, options, stretch)) continue;
    if (const std::optional<std::int64_t> factor = repetitions(context, options, x, stretch)) {
      y = repeat_each(y, stretch.axis, *factor);
      continue;
    }
    if (rounds_scales) stretch = with_rounded_scale(stretch);
    const Value coordinates = source_coordinates(options.coordinates, x, stretch);
    resamplings.push_back(resampling_of(context, options, x, stretch, coordinates));
    if (options.coordinates != Coordinates::crop) continue;
    const Value last = cast(from_extent(x.shape()[stretch.axis] - 1), coordinates.dtype());
    const Value here = along((coordinates < 0) | (coordinates > last), stretch.axis, y.rank());
    is_outside = is_outside ? *is_outside | here : here;
  }
  y = resample(y, resamplings);
  if (is_outside) y = select(*is_outside, like(y, options.fill), y);
  const bool rounds = y.dtype() != x.dtype() && !is_float(x.dtype());
  return cast(rounds ? unary(UnaryOp::round, y) : y, x.dtype());
}

}  // namespace plait::ops
