#pragma once

// Pools over regions of interest in [batch, channels, height, width]. Each region is cut into bins,
// so they give [region, channels, rows, columns].

#include <cstdint>

#include "ops/context.hpp"

namespace plait::ops {

struct RoiGrid {
  /// [region, 4]: x1, y1, x2 and y2, as floats.
  Value boxes;
  /// [region]: which image each lies in. One that the batch lacks is a run-time error.
  Value images;
  /// From the units of the boxes to pixels.
  double scale = 1;
  /// The bins of each region.
  std::int64_t rows = 1;
  std::int64_t columns = 1;
};

struct RoiAlignOptions {
  /// The samples along each side of a bin; 0 for about one to a pixel.
  std::int64_t samples = 0;
  /// Whether whole coordinates are the corners of pixels. Otherwise they are their centers, and a
  /// region is at least a pixel wide.
  bool half_pixel = true;
  /// The greatest of the samples' weighted pixels, in the place of the samples' mean.
  bool takes_maximum = false;
};

/// Interpolates evenly spaced samples of each bin.
Value roi_align(Context& context, const Value& x, const RoiGrid& grid,
                const RoiAlignOptions& options = {});
/// The greatest pixel of each bin, with the boxes rounded to whole pixels. An empty bin gives 0.
Value roi_max_pool(Context& context, const Value& x, const RoiGrid& grid);

}  // namespace plait::ops
