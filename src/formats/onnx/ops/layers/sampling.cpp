// Ops that read an image at points that are given as data.

#include <algorithm>

#include "formats/onnx/ops/layers/interpolation.hpp"
#include "formats/onnx/ops/layers/window.hpp"
#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

constexpr double grid_cubic_coefficient = -0.75;

/// Where a grid's value of -1 to 1 lies among `extent` pixels.
Value pixel_coordinates(Call& call, const Value& normalized, const Expr& extent) {
  const Value size = cast(ir::from_extent(extent), normalized.dtype());
  if (call.flag("align_corners")) return (normalized + 1) * 0.5 * (size - 1);
  return ((normalized + 1) * size - 1) * 0.5;
}

/// The pixel that `padding_mode` reads for each position, which may be outside the image.
Value padded_positions(Call& call, const Value& positions, const Expr& extent) {
  const std::string_view mode = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const Value last = ir::from_extent(extent - 1);
  if (mode == "zeros") return positions;
  if (mode == "border") return max(min(positions, last), 0);
  if (call.flag("align_corners")) return reflected(positions, last);
  // The mirrors are at the edges of the outer pixels, and so at whole numbers of half pixels.
  return reflected(positions * 2 + 1, ir::from_extent(2 * extent)) / 2;
}

/// The modes were renamed in opset 20 of the default domain.
template <bool is_default_domain>
Value grid_sample(Call& call) {
  const Value& x = call.input(0);
  const Value grid = widen(call.float_input(1));
  require_rank(x, 3);
  require_rank(grid, x.rank(), x.rank());
  const Shape spatial = extents_between(x, 2, x.rank());
  const int count = x.rank() - 2;
  call.require(Relation::equal, grid.shape().back(), count, "the coordinates of each point");
  call.require(Relation::equal, grid.shape().front(), x.shape().front(), "the grid's batch");
  Values coordinates;
  coordinates.reserve(count);
  for (int i = 0; i < count; ++i) {
    coordinates.push_back(pixel_coordinates(call, at(grid, count + 1, count - 1 - i), spatial[i]));
  }

  const std::string_view mode = !is_default_domain || call.opset() < 20
                                    ? call.choice("mode", {"bilinear", "nearest", "bicubic"})
                                    : call.choice("mode", {"linear", "nearest", "cubic"});
  if (mode == "nearest") {
    for (int i = 0; i < count; ++i) {
      const Value closest = cast(unary(UnaryOp::round, coordinates[i]), DType::i64);
      coordinates[i] = padded_positions(call, closest, spatial[i]);
    }
    return pixels_at(x, coordinates);
  }
  std::vector<Taps> taps = taps_of_points(
      coordinates, mode.ends_with("cubic") ? Filter{grid_cubic_coefficient} : Filter{});
  for (int i = 0; i < count; ++i) {
    taps[i].positions = padded_positions(call, taps[i].positions, spatial[i]);
  }
  return cast(interpolate(cast(x, blending_dtype(x.dtype())), taps), x.dtype());
}

Value affine_grid(Call& call) {
  const Value theta = cast(call.float_input(0), DType::f64);
  const Shape size = call.extents(call.input(1), "size");
  const int count = static_cast<int>(size.size()) - 2;
  if (count < 1) fail("size must have a batch, channels and spatial extents");
  require_rank(theta, 3, 3);
  call.require(Relation::equal, theta.shape()[1], count, "the rows of theta");
  call.require(Relation::equal, theta.shape()[2], count + 1, "the columns of theta");
  const auto column = [&](int i) {
    return unsqueeze(at(theta, 2, i), ir::axis_range(1, count + 1));
  };
  Value grid = column(count);
  for (int axis = 1; axis <= count; ++axis) {
    const Value extent = cast(ir::from_extent(size[axis + 1]), DType::f64);
    const Value centered = cast(ir::iota(size[axis + 1]), DType::f64) * 2 - (extent - 1);
    const Value normalized = centered / (call.flag("align_corners") ? max(extent - 1, 1) : extent);
    grid = grid + column(count - axis) * along(normalized, axis, count + 2);
  }
  return cast(grid, call.input(0).dtype());
}

/// Where each tap of each window reads: for each axis, [images, kernel..., output...].
Values deformed_coordinates(const Value& offsets, const ir::Window& window) {
  const int count = static_cast<int>(window.size());
  Values coordinates;
  coordinates.reserve(count);
  for (int i = 0; i < count; ++i) {
    const Value shift = at(offsets, count + 1, i);
    const auto steps = [&](int axis, const Expr& step) {
      return along(ir::iota(shift.shape()[axis]) * ir::from_extent(step), axis, shift.rank());
    };
    const Value regular = steps(1 + i, window[i].dilation) +
                          steps(1 + count + i, window[i].stride) -
                          ir::from_extent(window[i].before);
    coordinates.push_back(cast(regular, shift.dtype()) + shift);
  }
  return coordinates;
}

/// Samples all that the windows cover, and multiplies that by the weights. While it samples, each
/// group of channels that shares offsets is an image of its own.
Value deform_conv(Call& call) {
  const Value x = widen(call.float_input(0));
  const Value weights = widen(call.float_input(1));
  const ir::Conv op = conv_of(call, channels_last(x), weights);
  const std::int64_t offset_groups = positive_attribute(call, "offset_group", 1);
  const Shape spatial = extents_between(x, 2, x.rank());
  const Shape kernel = extents_between(weights, 2, x.rank());
  Shape output = spatial;
  std::ranges::transform(op.window, spatial, output.begin(), &ir::WindowAxis::output_extent);

  const Expr& batch = x.shape()[0];
  const Expr images = batch * offset_groups;
  const auto for_each_tap = [&](std::size_t position, const Shape& inner) {
    const Value given = widen(call.float_input(position));
    require_shape(call, given, ir::joined({batch, offset_groups * product(inner)}, output),
                  fmt::format("input {}", position));
    return reshape(given, ir::joined(ir::joined({images}, inner), output));
  };
  const Value offsets = for_each_tap(2, ir::joined(kernel, {std::ssize(kernel)}));
  Value samples =
      interpolate(reshape(x, ir::joined({images, floor_div(x.shape()[1], offset_groups)}, spatial)),
                  taps_of_points(deformed_coordinates(offsets, op.window), {}));
  if (call.optional_input(4)) samples = samples * unsqueeze(for_each_tap(4, kernel), {1});

  const Expr& features = weights.shape()[0];
  const Expr depth = weights.shape()[1] * product(kernel);
  Value y = reshape(matmul(reshape(weights, {op.groups, floor_div(features, op.groups), depth}),
                           reshape(samples, {batch, op.groups, depth, product(output)})),
                    ir::joined({batch, features}, output));
  if (const auto bias = call.optional_input(3)) {
    require_shape(call, *bias, {features}, "the bias");
    y = y + along(widen(*bias), 1, y.rank());
  }
  return cast(y, call.input(0).dtype());
}

}  // namespace

OpRows sampling_ops() {
  return {
      {"AffineGrid", affine_grid},
      {"DeformConv", deform_conv},
      {"GridSample", grid_sample<true>},
      {"GridSample", grid_sample<false>, microsoft_domain},
  };
}

}  // namespace plait::onnx
