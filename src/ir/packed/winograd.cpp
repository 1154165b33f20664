#include "ir/packed/winograd.hpp"

#include <cmath>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/windows.hpp"

namespace plait::ir {
namespace {

constexpr const char* to_points_name = "winograd_input";
constexpr const char* cotangent_name = "winograd_cotangent";
constexpr const char* from_points_name = "winograd_output";

/// Below this product of an input and a weight, no sum at the points overflows.
constexpr double largest_safe_product = 1e29;
/// How far the terms that a gradient's tiles mix may exceed those that belong in it. On even data
/// they are a sixteenth of those, or a quarter, as a tile counts once and its pixels each.
constexpr double most_gradient_excess = 8;

/// The last point is infinity. For tiles of 4, these err less than the usual 0, ±1 and ±2, and
/// their powers are still exact in f32.
std::vector<double> finite_points(int side) {
  if (side == 2) return {0, 1, -1};
  return {0, 0.625, -0.625, 1.5, -1.5};
}

/// The coefficients, from the constant up, of the product of `x - root`.
std::vector<double> polynomial_with(const std::vector<double>& roots) {
  std::vector<double> coefficients = {1};
  for (const double root : roots) {
    coefficients.insert(coefficients.begin(), 0);
    for (std::size_t i = 0; i + 1 < coefficients.size(); ++i) {
      coefficients[i] -= root * coefficients[i + 1];
    }
  }
  return coefficients;
}

/// What `matrix` does to both axes of a tile: [row, row, column, column].
Value on_both_axes(const Matrix& matrix, DType dtype) {
  const auto rows = std::ssize(matrix);
  const auto columns = std::ssize(matrix.front());
  Array array = Array::allocate(dtype, {rows, rows, columns, columns});
  std::int64_t offset = 0;
  for (std::int64_t pair = 0; pair < rows * rows; ++pair) {
    for (const double a : matrix[pair / rows]) {
      for (const double b : matrix[pair % rows]) {
        set_element(array, offset++, Scalar::from_double(dtype, a * b));
      }
    }
  }
  return constant(array);
}

Value transformed(const Matrix& matrix, const Value& x, const AxisList& tile_axes) {
  return make(Contract{{}, {}, {2, 3}, tile_axes}, {on_both_axes(matrix, x.dtype()), x});
}

Matrix flipped(const Matrix& matrix) {
  Matrix result(matrix.front().size());
  for (const std::vector<double>& row : matrix) {
    for (std::size_t i = 0; i < row.size(); ++i) result[i].push_back(row[i]);
  }
  return result;
}

/// `x`, with zeros round it for whole tiles of `size` by `size`. They start at every `side`
/// positions from `-window.before`, until they have covered the spatial extents of `outputs`.
Value padded_for_tiles(const Value& x, const Window& window, const Shape& outputs, int side,
                       std::int64_t size) {
  Shape before(4, 0);
  Shape after(4, 0);
  for (const int axis : {1, 2}) {
    before[axis] = window[axis - 1].before;
    after[axis] =
        (ceil_div(outputs[axis], side) - 1) * side + size - x.shape()[axis] - before[axis];
  }
  return pad(x, before, after, like(x, 0));
}

Value to_points(const char* name, const Matrix& matrix, const Value& padded, int side) {
  const WindowAxis tile = {.kernel = std::ssize(matrix.front()), .stride = side};
  const auto body = [&](const std::vector<Value>& x) -> std::vector<Value> {
    return {transformed(matrix, patches(x[0], {tile, tile}, like(padded, 0)), {2, 4})};
  };
  return composite(name, {padded}, body)[0];
}

/// The largest absolute value along `axes`, or NaN. As integers, the bits of such values are in the
/// same order, with NaN last, and their maximum takes one instruction.
Value magnitude(const Value& x, const AxisList& axes) {
  const Value bits =
      binary(BinaryOp::bit_and, bitcast(x, DType::i32), scalar(DType::i32, 0x7fffffff));
  return bitcast(reduce(BinaryOp::max, bits, axes, true), DType::f32);
}

Value sum_of_all(const Value& x) { return reduce(BinaryOp::add, x, axis_range(0, x.rank())); }

}  // namespace

WinogradMatrices winograd_matrices(int side) {
  const std::vector<double> points = finite_points(side);
  WinogradMatrices matrices = {.output = Matrix(side)};
  for (const double point : points) {
    std::vector<double> others = points;
    std::erase(others, point);
    double scale = 1;
    for (const double other : others) scale /= point - other;
    matrices.input.push_back(joined(polynomial_with(others), {0.0}));
    matrices.weights.push_back({scale, scale * point, scale * point * point});
    for (int i = 0; i < side; ++i) matrices.output[i].push_back(std::pow(point, i));
  }
  matrices.input.push_back(polynomial_with(points));
  matrices.weights.push_back({0, 0, 1});
  for (int i = 0; i < side; ++i) matrices.output[i].push_back(i + 1 == side ? 1 : 0);
  return matrices;
}

Value winograd_convolution(const Conv& op, const Value& x, const Value& weights, int side) {
  const WinogradMatrices matrices = winograd_matrices(side);
  const Shape shape = make(op, {x, weights}).shape();
  const Shape covered = {ceil_div(shape[1], side) * side, ceil_div(shape[2], side) * side};
  const auto to_image = [&](const std::vector<Value>& points) -> std::vector<Value> {
    const Value tiles =
        permute(transformed(matrices.output, points[0], {0, 1}), {2, 3, 0, 4, 1, 5});
    const Value whole = reshape(tiles, {shape[0], covered[0], covered[1], shape[3]});
    return {slice(slice(whole, 1, 0, shape[1]), 2, 0, shape[2])};
  };
  const auto padded = [&](const Value& image) {
    return padded_for_tiles(image, op.window, shape, side, side + winograd_taps - 1);
  };
  const Value points = to_points(to_points_name, matrices.input, padded(x), side);
  const Value products = make(Contract{{0, 1}, {0, 1}, {5}, {2}},
                              {points, transformed(matrices.weights, weights, {0, 1})});
  const Value largest_weight = reshape(magnitude(weights, {0, 1, 2, 3}), {});
  const Value nan_unless_finite = largest_weight * like(x, 0);
  const Value limit = nan_unless_finite + like(x, largest_safe_product) /
                                              binary(BinaryOp::max, largest_weight, like(x, 1));
  return composite(from_points_name,
                   {products, points.operand(0), padded(magnitude(x, {3})), weights, limit},
                   to_image)[0];
}

Value winograd_weight_gradient(const Conv& op, const Value& x, const Value& cotangent, int side) {
  const WinogradMatrices matrices = winograd_matrices(side);
  const Shape& shape = cotangent.shape();
  const Value image = padded_for_tiles(x, op.window, shape, side, side + winograd_taps - 1);
  const Value whole_tiles = padded_for_tiles(cotangent, Window(2), shape, side, side);
  const Value sums = make(Contract{{0, 1}, {0, 1}, {2, 3, 4}, {2, 3, 4}},
                          {to_points(to_points_name, matrices.input, image, side),
                           to_points(cotangent_name, flipped(matrices.output), whole_tiles, side)});
  return transformed(flipped(matrices.weights), sums, {0, 1});
}

Value is_winograd_gradient_accurate(const Conv& op, const Value& x, const Value& cotangent,
                                    int side) {
  const Shape& shape = cotangent.shape();
  const Value inputs =
      padded_for_tiles(magnitude(x, {3}), op.window, shape, side, side + winograd_taps - 1);
  const Value changes = magnitude(cotangent, {3});
  const auto largest_in_tiles = [&](const Value& padded, int size) {
    const WindowAxis tile = {.kernel = size, .stride = side};
    return make(Pool{BinaryOp::max, {tile, tile}}, {padded});
  };
  const Value mixed =
      sum_of_all(largest_in_tiles(inputs, side + winograd_taps - 1) *
                 largest_in_tiles(padded_for_tiles(changes, Window(2), shape, side, side), side));
  const Value centres = slice(slice(inputs, 1, 1, shape[1]), 2, 1, shape[2]);
  const Value allowed = sum_of_all(centres * changes) * like(x, most_gradient_excess);
  return compare(CompareOp::less_equal, mixed,
                 binary(BinaryOp::min, allowed, like(x, largest_safe_product)));
}

bool is_winograd_input(const Value& x) {
  return as_composite(x, to_points_name) != nullptr || as_composite(x, cotangent_name) != nullptr;
}

Matrix winograd_input_matrix(const Value& points) {
  const int side = static_cast<int>(points.shape().front().offset()) - (winograd_taps - 1);
  const WinogradMatrices matrices = winograd_matrices(side);
  return as_composite(points, to_points_name) != nullptr ? matrices.input
                                                         : flipped(matrices.output);
}

bool is_winograd_output(const Value& x) { return as_composite(x, from_points_name) != nullptr; }

WinogradOutput winograd_output_operands(const Value& x) {
  return {x.operand(0), x.operand(1), x.operand(2), x.operand(3), x.operand(4)};
}

}  // namespace plait::ir
