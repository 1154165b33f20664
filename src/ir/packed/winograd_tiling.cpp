#include "ir/packed/winograd_tiling.hpp"

#include <algorithm>
#include <cmath>

namespace plait::ir {
namespace {

/// The errors of two axes multiply, so each has fewer points than a single one may.
constexpr int most_points_of_two_axes = 6;
constexpr int longest_side = 4;
/// The guard's code grows with the taps of a window.
constexpr std::int64_t longest_kernel = 32;

/// The last point is infinity. These err less than the usual 0, ±1, ±2 and ±1/2, and their powers
/// are still exact in f32.
std::vector<double> finite_points(int size) {
  switch (size) {
    case 1: return {};
    case 3: return {0, 1};
    case 4: return {0, 1, -1};
    case 5: return {0.375, -0.375, 1.25, -1.25};
    case 6: return {0, 0.625, -0.625, 1.5, -1.5};
    default: return {0.25, -0.25, 0.875, -0.875, 1.75, -1.75};
  }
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

/// The first `count` powers of `point`, times `scale`.
std::vector<double> powers_of(double point, int count, double scale = 1) {
  std::vector<double> powers(count);
  for (int i = 0; i < count; ++i) powers[i] = scale * std::pow(point, i);
  return powers;
}

/// At infinity, only the highest power counts.
std::vector<double> powers_of_infinity(int count) {
  return joined(std::vector<double>(count - 1, 0), {1.0});
}

}  // namespace

int point_count(const Tiling& tiling) {
  int count = 1;
  for (const TileAxis& axis : tiling) count *= axis.size();
  return count;
}

std::vector<Tiling> winograd_tilings(const Conv& op) {
  Tiling direct;
  AxisList long_axes;
  for (const WindowAxis& axis : op.window) {
    const std::int64_t kernel = axis.kernel.constant().value_or(0);
    if (kernel < 1 || kernel > longest_kernel || !axis.dilation.constant() || axis.stride != 1) {
      return {};
    }
    if (kernel > 1) long_axes.push_back(static_cast<int>(direct.size()));
    direct.push_back(
        {.kernel = static_cast<int>(kernel), .dilation = kernel > 1 ? axis.dilation.offset() : 1});
  }
  if (long_axes.empty() || long_axes.size() > 3) return {};
  if (long_axes.size() == 1) {
    TileAxis& axis = direct[long_axes.front()];
    axis.side = longest_side;
    axis.taps = std::min(axis.kernel, longest_side);
    return {direct};
  }
  std::vector<Tiling> tilings;
  for (const int side : {longest_side / 2, longest_side}) {
    Tiling tiling = direct;
    for (const int i : rest_of(long_axes, long_axes.size() - 2)) {
      tiling[i].side = side;
      tiling[i].taps = tiling[i].kernel;
    }
    const auto fits = [](const TileAxis& axis) { return axis.size() <= most_points_of_two_axes; };
    if (std::ranges::all_of(tiling, fits)) tilings.push_back(tiling);
  }
  return tilings;
}

bool may_be_rounded(const Tiling& tiling) {
  const auto is_plain = [](const TileAxis& axis) { return axis.kernel == 3 && axis.dilation == 1; };
  return tiling.size() == 2 && std::ranges::all_of(tiling, is_plain);
}

WinogradMatrices winograd_matrices(const TileAxis& axis) {
  const std::vector<double> points = finite_points(axis.size());
  WinogradMatrices matrices;
  for (const double point : points) {
    std::vector<double> others = points;
    std::erase(others, point);
    double scale = 1;
    for (const double other : others) scale /= point - other;
    matrices.input.push_back(joined(polynomial_with(others), {0.0}));
    matrices.weights.push_back(powers_of(point, axis.taps, scale));
    matrices.output.push_back(powers_of(point, axis.side));
  }
  matrices.input.push_back(polynomial_with(points));
  matrices.weights.push_back(powers_of_infinity(axis.taps));
  matrices.output = transposed(joined(matrices.output, {powers_of_infinity(axis.side)}));
  return matrices;
}

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.front().size());
  for (const std::vector<double>& row : matrix) {
    for (std::size_t i = 0; i < row.size(); ++i) result[i].push_back(row[i]);
  }
  return result;
}

}  // namespace plait::ir
