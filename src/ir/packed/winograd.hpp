#pragma once

// Winograd's 3x3 convolution. The image is cut into tiles that give `side` by `side` outputs each.
// Tiles and weights are taken to `side + 2` by `side + 2` points, where the convolution is one
// matrix product for each point, and the products are taken back.
//
// A tile mixes all its inputs, so each output errs in proportion to the largest of them, and one
// NaN spoils them all. So both forms are guarded, and the direct method serves where that would
// matter.

#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

using Matrix = std::vector<std::vector<double>>;

/// Each acts on both axes of a tile.
struct WinogradMatrices {
  Matrix input;
  Matrix weights;
  Matrix output;
};

/// The side of the convolution's window.
inline constexpr int winograd_taps = 3;
/// With fewer channels or features, the products are too small to run at full speed.
inline constexpr std::int64_t winograd_least_channels = 32;

/// `side` is 2 or 4.
WinogradMatrices winograd_matrices(int side);

/// `op`, which is dense, 3x3, and has strides and dilations of 1. The transforms of the tiles are
/// composites, for the scheduler, whose kernel needs `winograd_least_channels` features.
Value winograd_convolution(const Conv& op, const Value& x, const Value& weights, int side);

/// The gradient of that convolution's weights, given that of its result.
Value winograd_weight_gradient(const Conv& op, const Value& x, const Value& cotangent, int side);
/// A bool of rank 0: whether all is finite, and the products that the tiles mix are not much larger
/// than those that the gradient sums.
Value is_winograd_gradient_accurate(const Conv& op, const Value& x, const Value& cotangent,
                                    int side);

/// From a padded image, or a padded cotangent, to [point, point, batch, tile, tile, channels].
bool is_winograd_input(const Value& x);
/// What that does to both axes of a tile.
Matrix winograd_input_matrix(const Value& points);
/// From such points to an image, less what the last tiles have beyond it.
bool is_winograd_output(const Value& x);

/// Its operands. All but the first are for the tiles that must be convolved directly.
struct WinogradOutput {
  Value points;
  /// Padded, as for the input's transform.
  Value image;
  /// Padded likewise, with one channel: each pixel's largest absolute value, or NaN.
  Value magnitudes;
  Value weights;
  /// Of rank 0: the largest magnitude that cannot overflow, or NaN if a weight is not finite.
  Value limit;
};
WinogradOutput winograd_output_operands(const Value& x);

}  // namespace plait::ir
