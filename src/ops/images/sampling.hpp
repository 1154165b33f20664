#pragma once

// Ops that read [batch, channels, spatial...] at points that are given as data.

#include <cstdint>
#include <optional>

#include "ops/context.hpp"

namespace plait::ops {

enum class Sampling : std::uint8_t { nearest, linear, cubic };
/// What lies outside the image.
enum class Outside : std::uint8_t { zeros, border, reflection };

struct GridOptions {
  Sampling sampling = Sampling::linear;
  Outside outside = Outside::zeros;
  /// Whether -1 and 1 are the centers of the outer pixels, or their outer edges.
  bool aligns_corners = false;
};

/// `grid` is [batch, points..., coordinates], each from -1 to 1, with the last spatial axis first.
/// Gives [batch, channels, points...].
Value grid_sample(Context& context, const Value& x, const Value& grid,
                  const GridOptions& options = {});

/// The grid into which the affine maps `theta`, [batch, n, n + 1], turn an image of the `n` extents
/// `spatial`.
Value affine_grid(Context& context, const Value& theta, const Shape& spatial, bool aligns_corners);

struct Deformation {
  /// [batch, groups * kernel... * spatial axes, output...]: how far each tap of each window moves.
  Value offsets;
  /// [batch, groups * kernel..., output...]: a factor for each tap.
  std::optional<Value> mask = std::nullopt;
  /// The groups of channels that have offsets of their own.
  std::int64_t groups = 1;
};

/// The convolution `op`, with each tap moved and read by linear interpolation. `weights` are
/// [features, channels / groups, kernel...].
Value deformable_conv(Context& context, const Value& x, const Value& weights,
                      const std::optional<Value>& bias, const ir::Conv& op,
                      const Deformation& deformation);

}  // namespace plait::ops
