#include "ir/winograd.hpp"

#include <cmath>

#include "ir/build.hpp"
#include "ir/composites.hpp"
#include "ir/windows.hpp"

namespace plait::ir {
namespace {

constexpr const char* to_points_name = "winograd_input";
constexpr const char* from_points_name = "winograd_output";
constexpr int taps = 3;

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
  Shape before(4, 0);
  Shape after(4, 0);
  for (const int axis : {1, 2}) {
    before[axis] = op.window[axis - 1].before;
    after[axis] = covered[axis - 1] + (taps - 1) - x.shape()[axis] - before[axis];
  }

  const auto to_points = [&](const std::vector<Value>& padded) -> std::vector<Value> {
    const WindowAxis tile = {.kernel = side + taps - 1, .stride = side};
    return {transformed(matrices.input, patches(padded[0], {tile, tile}, like(x, 0)), {2, 4})};
  };
  const auto to_image = [&](const std::vector<Value>& points) -> std::vector<Value> {
    const Value tiles =
        permute(transformed(matrices.output, points[0], {0, 1}), {2, 3, 0, 4, 1, 5});
    const Value whole = reshape(tiles, {shape[0], covered[0], covered[1], shape[3]});
    return {slice(slice(whole, 1, 0, shape[1]), 2, 0, shape[2])};
  };
  const Value points = composite(to_points_name, {pad(x, before, after, like(x, 0))}, to_points)[0];
  const Value products = make(Contract{{0, 1}, {0, 1}, {5}, {2}},
                              {points, transformed(matrices.weights, weights, {0, 1})});
  return composite(from_points_name, {products}, to_image)[0];
}

bool is_winograd_input(const Value& x) { return as_composite(x, to_points_name) != nullptr; }
bool is_winograd_output(const Value& x) { return as_composite(x, from_points_name) != nullptr; }

}  // namespace plait::ir
