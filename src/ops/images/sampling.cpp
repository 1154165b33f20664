#include "ops/images/sampling.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/images/combine_taps.hpp"
#include "ops/layers/window.hpp"
#include "ops/movement/padding.hpp"

namespace plait::ops {
namespace {

constexpr double grid_cubic_coefficient = -0.75;

/// Where a grid's value of -1 to 1 lies among `extent` pixels.
Value pixel_coordinates(const GridOptions& options, const Value& normalized, const Expr& extent) {
  const Value size = cast(from_extent(extent), normalized.dtype());
  if (options.aligns_corners) return (normalized + 1) * 0.5 * (size - 1);
  return ((normalized + 1) * size - 1) * 0.5;
}

/// The pixel that is read for each of `places`, which may be outside the image.
Value padded_positions(const GridOptions& options, const Value& places, const Expr& extent) {
  const Value last = from_extent(extent - 1);
  if (options.outside == Outside::zeros) return places;
  if (options.outside == Outside::border) return max(min(places, last), 0);
  if (options.aligns_corners) return reflected(places, last);
  // The mirrors are at the edges of the outer pixels, and so at whole numbers of half pixels.
  return reflected(places * 2 + 1, from_extent(2 * extent)) / 2;
}

/// The taps around `coordinates`, whose points are taken as `rows` by `columns`.
TapTable table_around(const Value& coordinates, const Expr& rows, const Expr& columns,
                      const Filter& filter, DType dtype) {
  const Value points = reshape(coordinates, {coordinates.shape()[0], 1, 1, rows, columns});
  const Taps taps = taps_around(points, 1, filter, filter.radius());
  return {taps.positions, cast(taps.weights, dtype)};
}

/// Where each tap of each window reads: for each axis, [images, kernel..., output...].
Values deformed_coordinates(const Value& offsets, const Window& window) {
  const int count = static_cast<int>(window.size());
  Values coordinates;
  coordinates.reserve(count);
  for (int i = 0; i < count; ++i) {
    const Value shift = at(offsets, count + 1, i);
    const auto steps = [&](int axis, const Expr& step) {
      return along(iota(shift.shape()[axis]) * from_extent(step), axis, shift.rank());
    };
    const Value regular = steps(1 + i, window[i].dilation) +
                          steps(1 + count + i, window[i].stride) - from_extent(window[i].before);
    coordinates.push_back(cast(regular, shift.dtype()) + shift);
  }
  return coordinates;
}

}  // namespace

Value grid_sample(Context& context, const Value& x, const Value& grid, const GridOptions& options) {
  require_rank(x, 3);
  require_rank(grid, x.rank(), x.rank());
  const Shape spatial = extents_between(x, 2, x.rank());
  const int count = x.rank() - 2;
  context.require(Relation::equal, grid.shape().back(), count, "the coordinates of each point");
  context.require(Relation::equal, grid.shape().front(), x.shape().front(), "the grid's batch");
  const Value points = widen(grid);
  Values coordinates;
  coordinates.reserve(count);
  for (int i = 0; i < count; ++i) {
    coordinates.push_back(
        pixel_coordinates(options, at(points, count + 1, count - 1 - i), spatial[i]));
  }

  const bool is_nearest = options.sampling == Sampling::nearest;
  for (int i = 0; is_nearest && i < count; ++i) {
    const Value closest = cast(unary(UnaryOp::round, coordinates[i]), DType::i64);
    coordinates[i] = padded_positions(options, closest, spatial[i]);
  }
  if (is_nearest && !is_float(x.dtype())) return pixels_at(x, coordinates);

  const Shape places = extents_between(grid, 1, count + 1);
  const DType dtype = blending_dtype(x.dtype());
  const Filter filter =
      options.sampling == Sampling::cubic ? Filter{grid_cubic_coefficient} : Filter{};
  std::vector<TapTable> tables;
  tables.reserve(count);
  for (int i = 0; i < count; ++i) {
    if (is_nearest) {
      const Shape shape = {grid.shape()[0], 1, 1, 1, product(places)};
      tables.push_back(unweighted(reshape(coordinates[i], shape), dtype));
      continue;
    }
    TapTable& table =
        tables.emplace_back(table_around(coordinates[i], 1, product(places), filter, dtype));
    table.positions = padded_positions(options, table.positions, spatial[i]);
  }
  const Value samples = combine_taps(BinaryOp::add, channels_last(x), tables);
  const Shape shape = joined(joined({x.shape()[0]}, places), {x.shape()[1]});
  return cast(channels_first(reshape(samples, shape)), x.dtype());
}

Value affine_grid(Context& context, const Value& theta, const Shape& spatial, bool aligns_corners) {
  const Value maps = cast(theta, DType::f64);
  const int count = static_cast<int>(spatial.size());
  require_rank(theta, 3, 3);
  context.require(Relation::equal, theta.shape()[1], count, "the rows of theta");
  context.require(Relation::equal, theta.shape()[2], count + 1, "the columns of theta");
  const auto column = [&](int i) { return unsqueeze(at(maps, 2, i), axis_range(1, count + 1)); };
  Value grid = column(count);
  for (int axis = 1; axis <= count; ++axis) {
    const Value extent = cast(from_extent(spatial[axis - 1]), DType::f64);
    const Value centered = cast(iota(spatial[axis - 1]), DType::f64) * 2 - (extent - 1);
    const Value normalized = centered / (aligns_corners ? max(extent - 1, 1) : extent);
    grid = grid + column(count - axis) * along(normalized, axis, count + 2);
  }
  return cast(grid, theta.dtype());
}

/// Samples all that the windows cover, and multiplies that by the weights. While it samples, each
/// group of channels that shares offsets is an image of its own.
Value deformable_conv(Context& context, const Value& x, const Value& weights,
                      const std::optional<Value>& bias, const Conv& op,
                      const Deformation& deformation) {
  const Shape spatial = extents_between(x, 2, x.rank());
  const Shape kernel = extents_between(weights, 2, x.rank());
  Shape output = spatial;
  std::ranges::transform(op.window, spatial, output.begin(), &WindowAxis::output_extent);

  const Expr& batch = x.shape()[0];
  const std::int64_t groups = deformation.groups;
  const Expr images = batch * groups;
  const auto for_each_tap = [&](const Value& given, const Shape& inner, std::string_view what) {
    require_shape(context, given, joined({batch, groups * product(inner)}, output), what);
    return reshape(widen(given), joined(joined({images}, inner), output));
  };
  const Value offsets =
      for_each_tap(deformation.offsets, joined(kernel, {std::ssize(kernel)}), "the offsets");
  const Expr taps = product(kernel);
  const Expr points = product(output);
  std::vector<TapTable> tables;
  for (const Value& coordinates : deformed_coordinates(offsets, op.window)) {
    tables.push_back(table_around(coordinates, taps, points, {}, widened(x.dtype())));
  }
  const Expr shared = floor_div(x.shape()[1], groups);
  Value samples = combine_taps(
      BinaryOp::add, channels_last(reshape(x, joined({images, shared}, spatial))), tables);
  if (deformation.mask) {
    const Value mask = for_each_tap(*deformation.mask, kernel, "the mask");
    samples = samples * reshape(mask, {images, 1, taps, points, 1});
  }

  const Expr& features = weights.shape()[0];
  const Expr& depth = weights.shape()[1];
  const Value by_point =
      permute(reshape(samples, {batch, groups, taps, points, shared}), {0, 3, 2, 1, 4});
  const Value sums =
      make(Contract{{3}, {0}, {2, 4}, {3, 2}},
           {reshape(by_point, {batch, points, taps, op.groups, depth}),
            reshape(widen(weights), {op.groups, floor_div(features, op.groups), depth, taps})});
  Value y =
      channels_first(reshape(move_axis(sums, 0, 2), joined(joined({batch}, output), {features})));
  if (bias) {
    require_shape(context, *bias, {features}, "the bias");
    y = y + along(widen(*bias), 1, y.rank());
  }
  return cast(y, x.dtype());
}

}  // namespace plait::ops
