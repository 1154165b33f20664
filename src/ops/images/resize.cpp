#include "ops/images/resize.hpp"

#include "ops/formula.hpp"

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

Value resample(Context& context, const ResizeOptions& options, const Value& x,
               const Stretch& stretch, const Value& coordinates) {
  const int axis = stretch.axis;
  const Expr last = x.shape()[axis] - 1;
  const auto pixels = [&](const Value& places) {
    return take(x, max(min(places, from_extent(last)), 0), axis);
  };
  if (!options.filter) {
    return pixels(cast(nearest(options.rounding, stretch, coordinates), DType::i64));
  }
  // A pixel with no weight may be infinite, and even of another image if the scale turns out 1.
  const auto weighted = [&](const Value& places, const Value& weights) {
    const int rank = x.rank() + weights.rank() - 1;
    const Value factor =
        unsqueeze(cast(weights, x.dtype()), axis_range(weights.rank(), rank - axis));
    return select(equal(factor, 0), like(x, 0), pixels(places) * factor);
  };
  const Taps taps = resizing_taps(context, options, stretch, coordinates, last);
  if (options.antialias) {
    return reduce(BinaryOp::add, weighted(taps.positions, taps.weights), {axis});
  }
  // Written out, a few taps fuse with whatever reads the result.
  const auto term = [&](int i) {
    return weighted(at(taps.positions, 0, i), at(taps.weights, 0, i));
  };
  Value blend = term(0);
  for (int i = 1; i < 2 * options.filter->radius(); ++i) blend = blend + term(i);
  return blend;
}

}  // namespace

Stretch stretch_to(const Value& x, int axis, const Expr& extent) {
  const Expr& source = x.shape()[axis];
  return {axis, extent, cast(from_extent(extent), DType::f64),
          cast(from_extent(source), DType::f64), extent == source};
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
  Value y = options.filter ? cast(x, blending_dtype(x.dtype())) : x;
  std::optional<Value> is_outside;
  for (const Stretch& stretch : stretches) {
    if (changes_nothing(context, options, stretch)) continue;
    const Value coordinates = source_coordinates(options.coordinates, x, stretch);
    y = resample(context, options, y, stretch, coordinates);
    if (options.coordinates != Coordinates::crop) continue;
    const Value last = cast(from_extent(x.shape()[stretch.axis] - 1), coordinates.dtype());
    const Value here = along((coordinates < 0) | (coordinates > last), stretch.axis, y.rank());
    is_outside = is_outside ? *is_outside | here : here;
  }
  if (is_outside) y = select(*is_outside, like(y, options.fill), y);
  const bool rounds = y.dtype() != x.dtype() && !is_float(x.dtype());
  return cast(rounds ? unary(UnaryOp::round, y) : y, x.dtype());
}

}  // namespace plait::ops
