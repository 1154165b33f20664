#include "ops/images/interpolation.hpp"

#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// Beyond any image, and far within an i64. An infinite coordinate would have no weights.
constexpr double farthest_coordinate = 1e15;

}  // namespace

Value Filter::weight_at(const Value& distance) const {
  const Value d = min(distance, radius());
  if (!cubic) return 1 - d;
  const double a = *cubic;
  return select(d < 1, (d * (a + 2) - (a + 3)) * d * d + 1, (d - 1) * (d - 2) * (d - 2) * a);
}

Taps taps_around(const Value& coordinates, int axis, const Filter& filter, const Expr& radius,
                 const std::optional<Value>& sharpness) {
  const Value finite = min(max(coordinates, -farthest_coordinate), farthest_coordinate);
  const Value base = floor(finite);
  const Value offsets = along(iota(2 * radius) + from_extent(1 - radius), axis, coordinates.rank());
  const Value ahead = cast(offsets, finite.dtype()) - (finite - base);
  const Value distance = select(offsets > 0, ahead, -ahead);  // `abs` has no slope at 0.
  return {cast(base, DType::i64) + offsets,
          filter.weight_at(sharpness ? distance * *sharpness : distance)};
}

Value pixels_at(const Value& image, const Values& positions) {
  const Shape spatial = extents_between(image, 2, image.rank());
  Value flat = from_extent(0);
  Value is_outside = scalar(DType::boolean, 0);
  for (std::size_t i = 0; i < spatial.size(); ++i) {
    const Value extent = from_extent(spatial[i]);
    is_outside = is_outside | (positions[i] < 0) | ~(positions[i] < extent);
    flat = flat * extent + positions[i];
  }
  // All that is outside reads one zero, which follows the pixels of each channel.
  const Expr area = product(spatial);
  const Shape leading = extents_between(image, 0, 2);
  const Value planes = with_extent(reshape(image, joined(leading, {area})), 2, area + 1);
  const Value places = unsqueeze(select(is_outside, from_extent(area), flat), {1});

  const Shape shape = joined(leading, extents_between(places, 2, places.rank()));
  Shape table_shape = shape;
  table_shape[2] = area + 1;
  const Value table = unsqueeze(planes, axis_range(3, places.rank()));
  return make(Gather{2}, {broadcast_to(table, table_shape), broadcast_to(places, shape)});
}

DType blending_dtype(DType dtype) {
  if (is_float(dtype)) return widened(dtype);
  return byte_size(dtype) <= 2 ? DType::f32 : DType::f64;
}

}  // namespace plait::ops
