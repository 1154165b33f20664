#pragma once

// Reading an image between its pixels: what resizing, sampling and pools over regions are made of.

#include <optional>
#include <vector>

#include "ops/types.hpp"

namespace plait::ops {

/// How much a pixel counts, by its distance from the point that is read.
struct Filter {
  /// The free coefficient of a cubic filter. Without one, the filter is linear.
  std::optional<double> cubic = std::nullopt;

  /// The distance from which the weight is 0.
  [[nodiscard]] int radius() const { return cubic ? 2 : 1; }
  [[nodiscard]] Value weight_at(const Value& distance) const;
};

/// The pixels of one axis that a filter reads. They may lie outside the image.
struct Taps {
  Value positions;
  Value weights;
};

/// The `2 * radius` pixels around each coordinate. They go along `axis`, where `coordinates` has
/// extent 1. A `sharpness` below 1 widens the filter.
Taps taps_around(const Value& coordinates, int axis, const Filter& filter, const Expr& radius,
                 const std::optional<Value>& sharpness = std::nullopt);

/// The pixels of [batch, channels, spatial...] at `positions`, one for each spatial axis, which
/// broadcast to [batch, points...]. Gives [batch, channels, points...], with 0 outside the image.
Value pixels_at(const Value& image, const Values& positions);

/// The floats in which pixels of `dtype` are blended.
DType blending_dtype(DType dtype);

}  // namespace plait::ops
