#include "ops/images/roi_pooling.hpp"

#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/images/interpolation.hpp"

namespace plait::ops {
namespace {

/// Samples have the axes [1, region, row, row's sample, column, column's sample].
constexpr int region_rank = 6;

/// The batch as a third spatial axis of one image.
Value stacked_images(const Value& x) {
  require_rank(x, 4, 4);
  return unsqueeze(move_axis(widen(x), 0, 1), {0});
}

/// They pass through a gather, which refuses an image that the batch lacks.
Value image_numbers(const Value& x, const RoiGrid& grid) {
  return along(take(iota(x.shape()[0]), cast(grid.images, DType::i64), 0), 1, region_rank);
}

/// One axis of the regions, in pixels: 0 for rows and 1 for columns.
struct RegionAxis {
  RegionAxis(const Value& x, const RoiGrid& grid, int number)
      : axis(2 + 2 * number), bin_count(number == 0 ? grid.rows : grid.columns) {
    const auto edge = [&](int column) {
      return along(at(widen(grid.boxes), 1, column) * grid.scale, 1, region_rank);
    };
    start = edge(1 - number);
    end = edge(3 - number);
    extent = cast(from_extent(x.shape()[2 + number]), start.dtype());
  }

  [[nodiscard]] Value bins() const { return counting(bin_count, axis); }
  [[nodiscard]] Value samples(const Expr& count) const { return counting(count, axis + 1); }
  [[nodiscard]] Value counting(const Expr& count, int place) const {
    return along(cast(iota(count), start.dtype()), place, region_rank);
  }

  int axis;
  std::int64_t bin_count;
  Value start;
  Value end;
  /// The image's.
  Value extent;
};

/// Every bin gets room for as many samples as the largest has.
Expr most_samples(Context& context, const Value& counts) {
  const Value most = reduce(BinaryOp::max, counts, axis_range(0, counts.rank()));
  return context.extent(max(cast(most, DType::i64), 1), "samples", 1);
}

struct BinSamples {
  Value coordinates;
  /// Whether the sample is one of its bin's.
  Value counts;
};

BinSamples aligned_samples(Context& context, const RegionAxis& region,
                           const RoiAlignOptions& options) {
  const Value start = options.half_pixel ? region.start - 0.5 : region.start;
  const Value size = options.half_pixel ? region.end - 0.5 - start : max(region.end - start, 1);
  const Value bin_size = size / static_cast<double>(region.bin_count);
  const std::int64_t stated = options.samples;
  const Value count = stated > 0 ? like(size, static_cast<double>(stated)) : ceil(bin_size);
  const Value sample = region.samples(stated > 0 ? stated : most_samples(context, count));
  const Value coordinate =
      start + region.bins() * bin_size + (sample + 0.5) * bin_size / max(count, 1);

  // Within a pixel of the image, a sample moves onto it. Any other is sent where all is 0.
  const Value is_lost = (coordinate < -1) | (coordinate > region.extent);
  return {select(is_lost, like(size, -2), min(max(coordinate, 0), region.extent - 1)),
          sample < count};
}

/// The pixels of each bin, with its last one repeated as needed; -1 if it has none.
Value covered_positions(Context& context, const RegionAxis& region) {
  const auto rounded = [](const Value& x) { return select(x < 0, ceil(x - 0.5), floor(x + 0.5)); };
  const Value start = rounded(region.start);
  const Value bin_size =
      max(rounded(region.end) - start + 1, 1) / static_cast<double>(region.bin_count);
  const Value first = max(start + floor(region.bins() * bin_size), 0);
  const Value end = min(start + ceil((region.bins() + 1) * bin_size), region.extent);
  const Value places = min(first + region.samples(most_samples(context, end - first)), end - 1);
  return cast(select(first < end, places, like(end, -1)), DType::i64);
}

/// From [1, channels, region, rows, columns].
Value by_region(const Value& y, DType dtype) { return cast(move_axis(at(y, 0, 0), 0, 1), dtype); }

}  // namespace

Value roi_align(Context& context, const Value& x, const RoiGrid& grid,
                const RoiAlignOptions& options) {
  const Value images = stacked_images(x);
  const BinSamples rows = aligned_samples(context, {x, grid, 0}, options);
  const BinSamples columns = aligned_samples(context, {x, grid, 1}, options);
  std::vector<Taps> taps = taps_of_points({rows.coordinates, columns.coordinates}, {});
  taps.insert(taps.begin(), {unsqueeze(image_numbers(x, grid), {1, 2}), like(rows.coordinates, 1)});

  // The axes are now [1, channels, tap, tap, region, row, sample, column, sample].
  const Value terms = weighted_pixels(images, taps);
  const AxisList bin_axes = {2, 3, 6, 8};
  const Value counts = unsqueeze(rows.counts & columns.counts, {1, 2, 3});
  const Value total = reduce(BinaryOp::add, cast(counts, terms.dtype()), bin_axes);
  const Value pooled =
      options.takes_maximum
          ? reduce(BinaryOp::max, select(counts, terms, like(terms, -infinity)), bin_axes)
          : reduce(BinaryOp::add, select(counts, terms, like(terms, 0)), bin_axes) / max(total, 1);
  return by_region(select(total > 0, pooled, like(pooled, 0)), x.dtype());
}

Value roi_max_pool(Context& context, const Value& x, const RoiGrid& grid) {
  const Value images = stacked_images(x);
  const Value pixels =
      pixels_at(images, {image_numbers(x, grid), covered_positions(context, {x, grid, 0}),
                         covered_positions(context, {x, grid, 1})});
  return by_region(reduce(BinaryOp::max, pixels, {4, 6}), x.dtype());
}

}  // namespace plait::ops
