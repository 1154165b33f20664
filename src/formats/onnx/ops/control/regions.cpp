// Pools over regions of interest. Their samples have the axes [1, region, row, row's sample,
// column, column's sample], and the batch is a third spatial axis of one image.

#include "formats/onnx/ops/layers/interpolation.hpp"
#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

constexpr int region_rank = 6;

Value stacked_images(Call& call) {
  const Value& x = call.float_input(0);
  require_rank(x, 4, 4);
  return unsqueeze(move_axis(widen(x), 0, 1), {0});
}

/// An image that the batch lacks is a run-time error.
Value image_numbers(Call& call, const Value& stated) {
  const Value numbers = take(ir::iota(call.input(0).shape()[0]), cast(stated, DType::i64), 0);
  return along(numbers, 1, region_rank);
}

/// The regions' table, which has `columns` columns and ends with x1, y1, x2 and y2.
Value regions_of(Call& call, int columns) {
  const Value& regions = call.float_input(1);
  require_rank(regions, 2, 2);
  call.require(Relation::equal, regions.shape()[1], columns, "the numbers of each region");
  return widen(regions);
}

/// One axis of the regions, in pixels: 0 for rows and 1 for columns.
struct RegionAxis {
  RegionAxis(Call& call, const Value& regions, int number) : axis(2 + 2 * number) {
    const auto edge = [&](int from_end) {
      const Value column = at(regions, 1, regions.shape()[1] - from_end - number);
      return along(column * call.real("spatial_scale", 1), 1, region_rank);
    };
    start = edge(3);
    end = edge(1);
  }

  [[nodiscard]] Value bins(const Expr& count) const {
    return along(cast(ir::iota(count), start.dtype()), axis, region_rank);
  }
  [[nodiscard]] Value samples(const Expr& count) const {
    return move_axis(bins(count), axis, axis + 1);
  }

  int axis;
  Value start;
  Value end;
};

/// Every bin gets room for as many samples as the largest has.
Expr most_samples(Call& call, const Value& counts) {
  const Value most = reduce(BinaryOp::max, counts, ir::axis_range(0, counts.rank()));
  return call.extent(max(cast(most, DType::i64), 1), "samples", 1);
}

struct BinSamples {
  Value coordinates;
  /// Whether the sample is one of its bin's.
  Value counts;
};

BinSamples aligned_samples(Call& call, const Value& regions, int number) {
  const RegionAxis region(call, regions, number);
  const std::int64_t bins =
      positive_attribute(call, number == 0 ? "output_height" : "output_width", 1);
  const bool half_pixel =
      call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value start = half_pixel ? region.start - 0.5 : region.start;
  const Value size = half_pixel ? region.end - 0.5 - start : max(region.end - start, 1);
  const Value bin_size = size / static_cast<double>(bins);
  const std::int64_t ratio = call.integer("sampling_ratio", 0);
  const Value count = ratio > 0 ? like(size, static_cast<double>(ratio)) : ceil(bin_size);
  const Value sample = region.samples(ratio > 0 ? ratio : most_samples(call, count));
  const Value coordinate =
      start + region.bins(bins) * bin_size + (sample + 0.5) * bin_size / max(count, 1);

  // Within a pixel of the image, a sample moves onto it. Any other is sent where all is 0.
  const Value extent = cast(ir::from_extent(call.input(0).shape()[2 + number]), size.dtype());
  const Value is_lost = (coordinate < -1) | (coordinate > extent);
  return {select(is_lost, like(size, -2), min(max(coordinate, 0), extent - 1)), sample < count};
}

Value roi_align(Call& call) {
  const Value images = stacked_images(call);
  const Value regions = regions_of(call, 4);
  require_shape(call, call.input(2), {regions.shape()[0]}, "batch_indices");
  const BinSamples rows = aligned_samples(call, regions, 0);
  const BinSamples columns = aligned_samples(call, regions, 1);
  std::vector<Taps> taps = taps_of_points({rows.coordinates, columns.coordinates}, {});
  taps.insert(taps.begin(),
              {unsqueeze(image_numbers(call, call.input(2)), {1, 2}), like(regions, 1)});

  // The axes are now [1, channels, tap, tap, region, row, sample, column, sample].
  const Value terms = weighted_pixels(images, taps);
  const AxisList bin_axes = {2, 3, 6, 8};
  const Value counts = unsqueeze(rows.counts & columns.counts, {1, 2, 3});
  const Value total = reduce(BinaryOp::add, cast(counts, terms.dtype()), bin_axes);
  // ONNX's maximum is over the weighted pixels, and not over their sums.
  const Value pooled =
      call.choice("mode", {"avg", "max"}) == "avg"
          ? reduce(BinaryOp::add, select(counts, terms, like(terms, 0)), bin_axes) / max(total, 1)
          : reduce(BinaryOp::max, select(counts, terms, like(terms, -infinity)), bin_axes);
  const Value y = select(total > 0, pooled, like(pooled, 0));
  return cast(move_axis(at(y, 0, 0), 0, 1), call.input(0).dtype());
}

/// The pixels of each bin, with its last one repeated as needed; -1 if it has none.
Value covered_positions(Call& call, const Value& regions, int number, std::int64_t bins) {
  const auto rounded = [](const Value& x) { return select(x < 0, ceil(x - 0.5), floor(x + 0.5)); };
  const RegionAxis region(call, regions, number);
  const Value start = rounded(region.start);
  const Value bin_size = max(rounded(region.end) - start + 1, 1) / static_cast<double>(bins);
  const Value extent = cast(ir::from_extent(call.input(0).shape()[2 + number]), start.dtype());
  const Value first = max(start + floor(region.bins(bins) * bin_size), 0);
  const Value end = min(start + ceil((region.bins(bins) + 1) * bin_size), extent);
  const Value positions = min(first + region.samples(most_samples(call, end - first)), end - 1);
  return cast(select(first < end, positions, like(end, -1)), DType::i64);
}

Value max_roi_pool(Call& call) {
  const Value images = stacked_images(call);
  const Value regions = regions_of(call, 5);
  const Integers bins = call.integers("pooled_shape");
  require_length(bins.size(), 2, "pooled_shape");
  const Value pixels = pixels_at(
      images, {image_numbers(call, at(regions, 1, 0)), covered_positions(call, regions, 0, bins[0]),
               covered_positions(call, regions, 1, bins[1])});
  const Value y = reduce(BinaryOp::max, pixels, {4, 6});
  return cast(move_axis(at(y, 0, 0), 0, 1), call.input(0).dtype());
}

}  // namespace

OpRows region_ops() { return {{"MaxRoiPool", max_roi_pool}, {"RoiAlign", roi_align}}; }

}  // namespace plait::onnx
