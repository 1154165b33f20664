#include "ops/images/roi_pooling.hpp"

#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/images/combine_taps.hpp"
#include "ops/layers/window.hpp"

namespace plait::ops {
namespace {

/// Samples have the axes of a table of taps: [1, sample, region, row, column].
constexpr int sample_axis = 1;
constexpr int region_axis = 2;

/// Combines the taps of `rows` and `columns`, in each region's image. The batch is a third spatial
/// axis for that. Its positions pass through a gather, which refuses an image that the batch lacks.
Value pooled(BinaryOp op, const Value& x, const RoiGrid& grid, const TapTable& rows,
             const TapTable& columns) {
  const Value images = take(iota(x.shape()[0]), cast(grid.images, DType::i64), 0);
  const TapTable image =
      unweighted(along(images, region_axis, tap_table_rank), rows.weights.dtype());
  const Value bins = combine_taps(op, unsqueeze(channels_last(x), {0}), {image, rows, columns});
  return channels_first(reshape(bins, rest_of(bins.shape(), 1)));
}

/// One axis of the regions, in pixels: 0 for rows and 1 for columns.
struct RegionAxis {
  RegionAxis(const Value& x, const RoiGrid& grid, int number)
      : axis(region_axis + 1 + number), bin_count(number == 0 ? grid.rows : grid.columns) {
    const auto edge = [&](int column) {
      return along(at(widen(grid.boxes), 1, column) * grid.scale, region_axis, tap_table_rank);
    };
    start = edge(1 - number);
    end = edge(3 - number);
    extent = cast(from_extent(x.shape()[2 + number]), start.dtype());
  }

  [[nodiscard]] Value bins() const { return counting(bin_count, axis); }
  [[nodiscard]] Value samples(const Expr& count) const { return counting(count, sample_axis); }
  [[nodiscard]] Value counting(const Expr& count, int place) const {
    return along(cast(iota(count), start.dtype()), place, tap_table_rank);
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
  // The cast makes a NaN 0, which then hides no other box's count.
  const Value most = reduce(BinaryOp::max, cast(counts, DType::i64), axis_range(0, counts.rank()));
  return context.extent(max(most, 1), "samples", 1);
}

/// Each sample has two taps.
TapTable aligned_samples(Context& context, const RegionAxis& region, const RoiAlignOptions& options,
                         DType dtype) {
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
  const Value kept = select(is_lost, like(size, -2), min(max(coordinate, 0), region.extent - 1));
  const Taps taps = taps_around(unsqueeze(kept, {sample_axis + 1}), sample_axis + 1, {}, 1);
  Shape shape = kept.shape();
  shape[sample_axis] = 2 * shape[sample_axis];
  TapTable table = {reshape(taps.positions, shape), cast(reshape(taps.weights, shape), dtype)};
  if (stated <= 0) table.counts = max(cast(as_list(count), DType::i64), 0) * 2;
  return table;
}

/// For each region, along one axis of a bin.
Value sample_count(const TapTable& table) {
  const Value taps = table.counts.value_or(from_extent(table.positions.shape()[sample_axis]));
  return cast(taps, table.weights.dtype()) * 0.5;
}

/// The pixels of each bin, with its last one repeated as needed; -1 if it has none.
TapTable covered_pixels(Context& context, const RegionAxis& region, DType dtype) {
  const auto rounded = [](const Value& x) { return select(x < 0, ceil(x - 0.5), floor(x + 0.5)); };
  const Value start = rounded(region.start);
  const Value bin_size =
      max(rounded(region.end) - start + 1, 1) / static_cast<double>(region.bin_count);
  const Value first = max(start + floor(region.bins() * bin_size), 0);
  const Value end = min(start + ceil((region.bins() + 1) * bin_size), region.extent);
  const Value places = min(first + region.samples(most_samples(context, end - first)), end - 1);
  TapTable table = unweighted(cast(select(first < end, places, like(end, -1)), DType::i64), dtype);
  const Value longest = reduce(BinaryOp::max, end - first, {region.axis});
  table.counts = max(cast(as_list(longest), DType::i64), 1);
  return table;
}

}  // namespace

Value roi_align(Context& context, const Value& x, const RoiGrid& grid,
                const RoiAlignOptions& options) {
  require_rank(x, 4, 4);
  const TapTable rows = aligned_samples(context, {x, grid, 0}, options, widened(x.dtype()));
  const TapTable columns = aligned_samples(context, {x, grid, 1}, options, widened(x.dtype()));
  const Value samples = sample_count(rows) * sample_count(columns);
  const Value total = reshape(samples, {samples.type().elements(), 1, 1, 1});
  const Value bins = options.takes_maximum
                         ? pooled(BinaryOp::max, x, grid, rows, columns)
                         : pooled(BinaryOp::add, x, grid, rows, columns) / max(total, 1);
  return cast(select(total > 0, bins, like(bins, 0)), x.dtype());
}

Value roi_max_pool(Context& context, const Value& x, const RoiGrid& grid) {
  require_rank(x, 4, 4);
  const TapTable rows = covered_pixels(context, {x, grid, 0}, widened(x.dtype()));
  const TapTable columns = covered_pixels(context, {x, grid, 1}, widened(x.dtype()));
  return cast(pooled(BinaryOp::max, x, grid, rows, columns), x.dtype());
}

}  // namespace plait::ops
