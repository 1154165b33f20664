#include "ir/packed/winograd.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/function.hpp"
#include "ir/windows.hpp"

namespace plait::ir {
namespace {

constexpr const char* points_kind = "winograd_points";
constexpr const char* input_kind = "winograd_input";
constexpr const char* cotangent_kind = "winograd_cotangent";
constexpr const char* weights_kind = "winograd_weights";

/// Below this product of an input and a weight, no sum at the points overflows.
constexpr double largest_safe_product = 1e29;
/// How far the terms that a gradient's tiles mix may exceed those that belong in it. On even data
/// they are a sixteenth of those, or a quarter, as a tile counts once and its pixels each.
constexpr double most_gradient_excess = 8;
/// Those of F(2x2, 3x3).
constexpr int points_of_small_tiles = 16;

/// What the `matrix` of each axis does to a whole tile, whose elements are in row-major order.
Matrix on_all_axes(const Tiling& tiling, Matrix WinogradMatrices::* matrix) {
  Matrix whole = {{1}};
  for (const TileAxis& axis : tiling) {
    const Matrix inner = winograd_matrices(axis).*matrix;
    Matrix larger;
    for (std::size_t i = 0; i < whole.size() * inner.size(); ++i) {
      std::vector<double>& row = larger.emplace_back();
      for (const double a : whole[i / inner.size()]) {
        for (const double b : inner[i % inner.size()]) row.push_back(a * b);
      }
    }
    whole = std::move(larger);
  }
  return whole;
}

Value as_constant(const Matrix& matrix) {
  Array array = Array::allocate(DType::f32, {std::ssize(matrix), std::ssize(matrix.front())});
  std::int64_t offset = 0;
  for (const std::vector<double>& row : matrix) {
    for (const double a : row) set_element(array, offset++, Scalar::from_double(DType::f32, a));
  }
  return constant(array);
}

/// `matrix` times `x`, along the first axis of `x`.
Value transformed(const Matrix& matrix, const Value& x) {
  return make(Contract{{}, {}, {1}, {0}}, {as_constant(matrix), x});
}

/// The same for weights, as a sum of products: with so few terms a GEMM is no faster, and takes
/// several times as long to compile.
Value transformed_weights(const Matrix& matrix, const Value& x) {
  return reduce(BinaryOp::add, unsqueeze(as_constant(matrix), {2, 3}) * unsqueeze(x, {0}), {1});
}

/// `x`, with zeros round it for all the tiles that cover the spatial extents of `outputs`.
Value padded_for_tiles(const Value& x, const Window& window, const Shape& outputs,
                       const Tiling& tiling) {
  Shape before(x.rank(), 0);
  Shape after = before;
  for (std::size_t i = 0; i < tiling.size(); ++i) {
    const TileAxis& axis = tiling[i];
    const Expr length = axis.steps(outputs[i + 1]) * axis.side + axis.groups() * axis.taps - 1;
    before[i + 1] = window[i].before;
    after[i + 1] = length * axis.dilation - x.shape()[i + 1] - window[i].before;
  }
  return pad(x, before, after, like(x, 0));
}

/// The inputs of each tile: [position in the tile, batch, tile..., groups * channels].
Value tiles_of(const Value& padded, const Shape& outputs, const Tiling& tiling) {
  const int count = static_cast<int>(tiling.size());
  Value x = padded;
  for (int i = count; i > 0; --i) {
    const TileAxis& axis = tiling[i - 1];
    const Shape grid = {axis.steps(outputs[i]), axis.dilation, axis.groups(), axis.size()};
    const auto at = [&](int which) { return positions(grid, which, DType::i64); };
    const Value in_phase = (at(0) + at(2)) * from_extent(axis.side) + at(3);
    const Value places = in_phase * from_extent(axis.dilation) + at(1);
    x = take(x, reshape(places, {grid[0] * grid[1], grid[2], grid[3]}), i);
  }
  AxisList tiles = {0};
  AxisList depth;
  AxisList inputs;
  for (int i = 0; i < count; ++i) {
    tiles.push_back(3 * i + 1);
    depth.push_back(3 * i + 2);
    inputs.push_back(3 * i + 3);
  }
  depth.push_back(x.rank() - 1);
  const Shape shape = joined(joined({Expr(point_count(tiling))}, pick(x.shape(), tiles)),
                             {product(pick(x.shape(), depth))});
  return reshape(permute(x, joined(joined(inputs, tiles), depth)), shape);
}

/// The other way, for the outputs of each tile: less what the last tiles have beyond `outputs`.
Value image_of(const Value& tiles, const Shape& outputs, const Tiling& tiling) {
  const int count = static_cast<int>(tiling.size());
  Shape sides;
  Shape grid = {outputs.front()};
  Shape covered = outputs;
  AxisList order = {count};
  for (int i = 0; i < count; ++i) {
    const TileAxis& axis = tiling[i];
    sides.emplace_back(axis.side);
    grid = joined(grid, {axis.steps(outputs[i + 1]), axis.dilation});
    covered[i + 1] = axis.steps(outputs[i + 1]) * axis.side * axis.dilation;
    order = joined(order, {count + 2 * i + 1, i, count + 2 * i + 2});
  }
  const Value split = reshape(tiles, joined(joined(sides, grid), {outputs.back()}));
  Value image = reshape(permute(split, joined(order, {split.rank() - 1})), covered);
  for (int i = 1; i <= count; ++i) image = slice(image, i, 0, outputs[i]);
  return image;
}

/// [tap of a group, groups * channels, features].
Value grouped_taps(const Value& weights, const Tiling& tiling) {
  Shape after(weights.rank(), 0);
  Shape split;
  AxisList groups;
  AxisList taps;
  for (int i = 0; i < std::ssize(tiling); ++i) {
    after[i] = tiling[i].groups() * tiling[i].taps - tiling[i].kernel;
    split = joined(split, {tiling[i].groups(), tiling[i].taps});
    groups.push_back(2 * i);
    taps.push_back(2 * i + 1);
  }
  const Value x = reshape(pad(weights, Shape(weights.rank(), 0), after, like(weights, 0)),
                          joined(split, rest_of(weights.shape(), tiling.size())));
  const AxisList depth = joined(groups, {x.rank() - 2});
  return reshape(permute(x, joined(joined(taps, depth), {x.rank() - 1})),
                 {product(pick(split, taps)), product(pick(x.shape(), depth)), x.shape().back()});
}

/// [point, groups * channels, features]. Weights that change in each call, as in training, are
/// worth a kernel of their own, which reads them once and not once for each point.
Value weights_at_points(const Value& weights, const Tiling& tiling, bool are_stored) {
  const auto to_points = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    return {transformed_weights(on_all_axes(tiling, &WinogradMatrices::weights),
                                grouped_taps(operands[0], tiling))};
  };
  const auto is_plain = [&](const TileAxis& axis) {
    return axis.kernel == 3 && axis.taps == 3 && axis.side == tiling[0].side &&
           (axis.side == 2 || axis.side == 4);
  };
  const bool has_kernel = tiling.size() == 2 && std::ranges::all_of(tiling, is_plain);
  return (are_stored || !has_kernel ? to_points({weights})
                                    : composite(weights_kind, {weights}, to_points))[0];
}

/// The tiles of a convolution's result, rather than those of its input.
Tiling without_taps(Tiling tiling) {
  for (TileAxis& axis : tiling) axis.kernel = axis.taps = 1;
  return tiling;
}

/// The largest absolute value along `axes`, or NaN. As integers, the bits of such values are in the
/// same order, with NaN last, and their maximum takes one instruction.
Value magnitude(const Value& x, const AxisList& axes) {
  const Value bits =
      binary(BinaryOp::bit_and, bitcast(x, DType::i32), scalar(DType::i32, 0x7fffffff));
  return bitcast(reduce(BinaryOp::max, bits, axes, true), DType::f32);
}

Value largest_safe_input(const Value& weights) {
  const Value largest = reshape(magnitude(weights, axis_range(0, weights.rank())), {});
  const Value nan_unless_finite = largest * like(weights, 0);
  return nan_unless_finite +
         like(weights, largest_safe_product) / binary(BinaryOp::max, largest, like(weights, 1));
}

Value sum_of_all(const Value& x) { return reduce(BinaryOp::add, x, axis_range(0, x.rank())); }

}  // namespace

Value winograd_convolution(const Conv& op, const Value& x, const Value& weights,
                           const Tiling& tiling, bool has_stored_weights) {
  const Shape shape = make(op, {x, weights}).shape();
  const auto to_points = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Value padded = padded_for_tiles(operands[0], op.window, shape, tiling);
    return {transformed(on_all_axes(tiling, &WinogradMatrices::input),
                        tiles_of(padded, shape, tiling))};
  };
  // The kernel's guard is stricter than this, which only keeps a NaN to its own windows.
  const auto from_points = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Value tiles = transformed(on_all_axes(tiling, &WinogradMatrices::output), operands[0]);
    const Value y = image_of(tiles, shape, tiling);
    const Value is_finite = compare(CompareOp::equal, binary(BinaryOp::sub, y, y), like(y, 0));
    return {select(is_finite, y, make(op, {operands[1], operands[2]}))};
  };
  // As the points depend on the weights, they cannot leave a loop in which their product stays.
  const Value points = composite(points_kind, {x, weights}, to_points)[0];
  const Value weight_points = weights_at_points(weights, tiling, has_stored_weights);
  const Value products =
      make(Contract{{0}, {0}, {points.rank() - 1}, {1}}, {points, weight_points});
  return composite(winograd_output_kind, {products, x, weights, largest_safe_input(weights)},
                   from_points)[0];
}

bool is_winograd_output(const Value& x) { return as_composite(x, winograd_output_kind) != nullptr; }

bool is_winograd_points(const Value& x) { return as_composite(x, points_kind) != nullptr; }

WinogradLayer::WinogradLayer(const Value& output)
    : product(output.operand(0)),
      image(output.operand(1)),
      weights(output.operand(2)),
      limit(output.operand(3)) {
  const Conv& op = *output.as<Composite>()->body->results().front().operand(2).as<Conv>();
  window = op.window;
  for (const Tiling& candidate : winograd_tilings(op)) {
    if (product.shape().front() == point_count(candidate)) tiling = candidate;
  }
  for (Value x = product; !is_winograd_points(x); x = Value(x.operand(0))) {
    if (x.node->operands().empty()) fail("Winograd's product has lost its points");
    if (x.as<Binary>() != nullptr) balance = x.operand(1);
  }
}

std::vector<Value> WinogradLayer::operands() const {
  std::vector<Value> values = joined({image, weights, limit}, product.operand(1).node->operands());
  if (!balance) return values;
  Value factors = *balance;
  while (factors.as<Expand>() != nullptr) factors = Value(factors.operand(0));
  return joined(values, {factors});
}

Value winograd_weight_gradient(const Conv& op, const Value& x, const Value& cotangent,
                               const Tiling& tiling) {
  const Shape& shape = cotangent.shape();
  const auto to_points = [&](const char* kind, const Matrix& matrix, const Value& image,
                             const Window& window, const Tiling& cut) {
    const auto body = [&](const std::vector<Value>& padded) -> std::vector<Value> {
      return {transformed(matrix, tiles_of(padded[0], shape, cut))};
    };
    return composite(kind, {padded_for_tiles(image, window, shape, cut)}, body)[0];
  };
  const Value inputs =
      to_points(input_kind, on_all_axes(tiling, &WinogradMatrices::input), x, op.window, tiling);
  const Value changes =
      to_points(cotangent_kind, transposed(on_all_axes(tiling, &WinogradMatrices::output)),
                cotangent, Window(2), without_taps(tiling));
  const Value sums = make(Contract{{0}, {0}, {1, 2, 3}, {1, 2, 3}}, {inputs, changes});
  return reshape(transformed(transposed(on_all_axes(tiling, &WinogradMatrices::weights)), sums),
                 {tiling[0].kernel, tiling[1].kernel, x.shape()[3], shape[3]});
}

Value is_winograd_gradient_accurate(const Conv& op, const Value& x, const Value& cotangent,
                                    const Tiling& tiling) {
  const Shape& shape = cotangent.shape();
  const Value inputs = padded_for_tiles(magnitude(x, {3}), op.window, shape, tiling);
  const Value changes = magnitude(cotangent, {3});
  const auto largest_in_tiles = [&](const Value& padded, int size) {
    const WindowAxis tile = {.kernel = size, .stride = tiling[0].side};
    return make(Pool{BinaryOp::max, {tile, tile}}, {padded});
  };
  const Value whole_tiles = padded_for_tiles(changes, Window(2), shape, without_taps(tiling));
  const Value mixed = sum_of_all(largest_in_tiles(inputs, tiling[0].size()) *
                                 largest_in_tiles(whole_tiles, tiling[0].side));
  const Value centres = slice(slice(inputs, 1, 1, shape[1]), 2, 1, shape[2]);
  const Value allowed = sum_of_all(centres * changes) * like(x, most_gradient_excess);
  return compare(CompareOp::less_equal, mixed,
                 binary(BinaryOp::min, allowed, like(x, largest_safe_product)));
}

bool is_winograd_input(const Value& x) {
  return as_composite(x, input_kind) != nullptr || as_composite(x, cotangent_kind) != nullptr ||
         is_winograd_weights(x);
}

bool is_winograd_weights(const Value& x) { return as_composite(x, weights_kind) != nullptr; }

TileAxis winograd_input_axis(const Value& points) {
  return {.kernel = 3, .side = points.shape().front() == points_of_small_tiles ? 2 : 4, .taps = 3};
}

Matrix winograd_input_matrix(const Value& points) {
  const WinogradMatrices matrices = winograd_matrices(winograd_input_axis(points));
  if (is_winograd_weights(points)) return matrices.weights;
  return as_composite(points, input_kind) != nullptr ? matrices.input : transposed(matrices.output);
}

bool magnifies_errors(const Value& x) {
  return (is_winograd_input(x) || is_winograd_points(x)) &&
         x.shape().front() != points_of_small_tiles;
}

}  // namespace plait::ir
