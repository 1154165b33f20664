#pragma once

// Winograd's 3x3 convolution. The image is cut into tiles that give `side` by `side` outputs each.
// Tiles and weights are taken to `side + 2` by `side + 2` points, where the convolution is one
// matrix product for each point, and the products are taken back.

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

/// `side` is 2 or 4.
WinogradMatrices winograd_matrices(int side);

/// `op`, which is dense, 3x3, and has strides and dilations of 1. The transforms of the tiles are
/// composites, for the scheduler.
Value winograd_convolution(const Conv& op, const Value& x, const Value& weights, int side);

/// The gradient of that convolution's weights, given that of its result.
Value winograd_weight_gradient(const Conv& op, const Value& x, const Value& cotangent, int side);

/// From a padded image, or a padded cotangent, to [point, point, batch, tile, tile, channels].
bool is_winograd_input(const Value& x);
/// What that does to both axes of a tile.
Matrix winograd_input_matrix(const Value& points);
/// From such points to an image, less what the last tiles have beyond it.
bool is_winograd_output(const Value& x);

}  // namespace plait::ir
