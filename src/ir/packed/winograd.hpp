#pragma once

// Winograd's convolution. The image is cut into tiles. Tiles and weights are taken to *points*,
// where the convolution is one matrix product for each point, and the products are taken back.
//
// A tile mixes all its inputs, so each output errs in proportion to the largest of them, and one
// NaN spoils them all. So the convolution and its gradient are guarded, and the direct method
// serves where that would matter.

#include <optional>
#include <vector>

#include "ir/packed/winograd_tiling.hpp"

namespace plait::ir {

/// The kernel's vectors run along the channels and the features, and have at least so many lanes.
inline constexpr std::int64_t winograd_least_channels = 8;

inline constexpr const char* winograd_output_kind = "winograd_output";

/// `op`, which has one group, as a composite, a contraction and another composite. The contraction
/// is packed like any other, and then one kernel takes all three.
Value winograd_convolution(const Conv& op, const Value& x, const Value& weights,
                           const Tiling& tiling, bool has_stored_weights);

/// Whether `x` is the result of that.
bool is_winograd_output(const Value& x);

/// Whether `x` is the left operand of its contraction. The kernel takes plain panels, or i16.
bool is_winograd_points(const Value& x);

/// What its kernel is made from, once the contraction is packed.
struct WinogradLayer {
  explicit WinogradLayer(const Value& output);

  /// The values that must be in memory.
  [[nodiscard]] std::vector<Value> operands() const;

  /// [point, batch, tile..., features]. Its depth is the groups by the channels, and perhaps zeros.
  Value product;
  /// If the points are scaled along the depth before they are rounded, by how much.
  std::optional<Value> balance;
  Value image;
  /// As they were given, for the tiles that must be convolved directly.
  Value weights;
  /// Of rank 0: the largest magnitude that cannot overflow, or NaN if a weight is not finite.
  Value limit;
  Window window;
  Tiling tiling;
};

/// The gradient of the weights of `op`, which is 3x3 and not dilated, given that of its result.
Value winograd_weight_gradient(const Conv& op, const Value& x, const Value& cotangent,
                               const Tiling& tiling);
/// A bool of rank 0: whether all is finite, and the products that the tiles mix are not much larger
/// than those that the gradient sums.
Value is_winograd_gradient_accurate(const Conv& op, const Value& x, const Value& cotangent,
                                    const Tiling& tiling);

/// A transform that is a kernel of its own. For that gradient, it takes a padded image or a padded
/// cotangent to [point, batch, tile, tile, channels].
bool is_winograd_input(const Value& x);
/// The one among those that takes 3x3 weights to [point, channels, features].
bool is_winograd_weights(const Value& x);
/// The tiles of both its axes, and what it does to each.
TileAxis winograd_input_axis(const Value& points);
Matrix winograd_input_matrix(const Value& points);

/// Whether `x` holds tiles at their points, and rounding it would err several times as much as
/// rounding the image.
bool magnifies_errors(const Value& x);

}  // namespace plait::ir
