#pragma once

// How Winograd's method cuts a convolution into tiles, and the matrices that transform them.

#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// F(`side`, `taps`) along one spatial axis: `side` outputs of a window of `taps`, by one product
/// at each of `size()` points. F(1, 1) is the direct method.
///
/// A longer kernel is cut into groups of `taps`, which then equals `side`. So each group reads the
/// next tile along the axis, and the products sum over the groups as they do over the channels.
struct TileAxis {
  int kernel = 1;
  int side = 1;
  int taps = 1;
  /// Between a tile's neighbouring inputs, and its outputs. So many tiles interleave, as *phases*.
  std::int64_t dilation = 1;

  [[nodiscard]] int size() const { return side + taps - 1; }
  [[nodiscard]] int groups() const { return (kernel + taps - 1) / taps; }
  /// The tiles of one phase that cover so many `outputs`.
  [[nodiscard]] Expr steps(const Expr& outputs) const { return ceil_div(outputs, side * dilation); }
};

/// One or two of its axes are transformed, and at most one has several groups.
using Tiling = std::vector<TileAxis>;

/// The points of a tile, which differ among the tilings of one convolution.
int point_count(const Tiling& tiling);

/// Those that suit the window of `op`, if any do. None errs more than F(4x4, 3x3).
///
///     3x3      F(2x2, 3x3) or F(4x4, 3x3); likewise 2x2
///     5x5      F(2x2, 5x5); likewise 4x4
///     3x3x3    as 3x3, with a group for each tap of the first axis
///     3        F(4, 3); likewise 2
///     11       F(4, 4), in three groups; likewise any longer than 3
std::vector<Tiling> winograd_tilings(const Conv& op);

/// Whether `fast` may round its points to i16. Only for a plain 3x3 window is that faster than f32
/// by enough to be worth the error.
bool may_be_rounded(const Tiling& tiling);

using Matrix = std::vector<std::vector<double>>;

/// Along one axis, `output * ((weights * w) . (input * x))` is the convolution of `x` with `w`.
struct WinogradMatrices {
  Matrix input;
  Matrix weights;
  Matrix output;
};
WinogradMatrices winograd_matrices(const TileAxis& axis);

Matrix transposed(const Matrix& matrix);

}  // namespace plait::ir
