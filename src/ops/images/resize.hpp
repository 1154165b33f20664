#pragma once

// Resizing: which pixels each position of the result reads, and with what weights.

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/context.hpp"
#include "ops/images/interpolation.hpp"

namespace plait::ops {

/// Where position `i` of the result lies among the input's, as `from` positions become `to`.
enum class Coordinates : std::uint8_t {
  /// `(i + 0.5) / scale - 0.5`: the outer edges of the two images meet.
  half_pixel,
  /// The same, but centered where `to` is not just `from * scale`.
  half_pixel_symmetric,
  /// The same as `half_pixel`, but 0 if `to` is 1.
  half_pixel_or_first,
  /// `(i + 0.5) / scale`.
  pixel_center,
  /// `i * (from - 1) / (to - 1)`: the centers of the outer pixels meet.
  align_corners,
  /// `i / scale`.
  asymmetric,
  /// Evenly spaced over the axis's `crop`.
  crop,
};

/// Which pixel is the nearest. `by_direction` is `ceil` to shrink and `floor` to grow.
enum class Rounding : std::uint8_t { half_down, half_up, floor, ceil, by_direction };

struct ResizeOptions {
  Coordinates coordinates = Coordinates::half_pixel;
  /// None for the nearest pixel.
  std::optional<Filter> filter = std::nullopt;
  Rounding rounding = Rounding::half_down;
  /// Whether taps outside the image get no weight. Otherwise they read the edge.
  bool excludes_outside = false;
  /// Whether the filter is widened as much as an axis shrinks.
  bool antialias = false;
  /// The value of the positions that a crop puts outside the image.
  double fill = 0;
};

/// Where a part of an axis starts and ends, as shares of it.
struct Crop {
  Value start;
  Value end;
};

/// How one axis changes. It is scaled by `grow / shrink`, two floats that are kept apart so that a
/// ratio of sizes is not rounded before it is used.
struct Stretch {
  int axis;
  Expr extent;
  Value grow;
  Value shrink;
  /// Whether the scale is known to be 1.
  bool keeps_scale = false;
  /// For `Coordinates::crop`.
  std::optional<Crop> crop = std::nullopt;
  /// Whether `grow` and `shrink` are the new extent and the old.
  bool is_ratio_of_extents = false;
};

Stretch stretch_to(const Value& x, int axis, const Expr& extent);
/// The same, with the scale at which the centers of the outer pixels would meet.
Stretch stretch_between_corners(const Value& x, int axis, const Expr& extent);
/// `scale` is a positive f32 of rank 0. The new extent is the product in f32, rounded down.
Stretch stretch_by(Context& context, const Value& x, int axis, const Value& scale);

enum class AspectFit : std::uint8_t { not_larger, not_smaller };
/// Changes what `stretch_to` has made, so that all the axes have one scale.
void keep_aspect_ratio(Context& context, AspectFit fit, std::vector<Stretch>& stretches);

/// No two of `stretches` have the same axis. Blended integers are rounded to the nearest.
Value resize(Context& context, const Value& x, const std::vector<Stretch>& stretches,
             const ResizeOptions& options = {});

}  // namespace plait::ops
