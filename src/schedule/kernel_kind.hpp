#pragma once

#include <cstdint>
#include <optional>

#include "ir/node.hpp"

namespace plait::schedule {

/// Which generator writes a kernel. Fusion decides it, and each back end has a case for each.
enum class KernelKind : std::uint8_t {
  /// Elementwise work, pads, concats and gathers.
  map,
  /// Reductions over rows, with the work around them.
  rows,
  /// A whole branch or loop over single elements.
  scalars,
  /// A branch, a loop or a custom op that the host runs. It is no launch.
  host,

  // The rest have an anchor: an op with loops of its own, to which all else is the epilogue.

  /// A contraction or a dense convolution.
  product,
  attention,
  /// A pool or a depthwise convolution, channels last.
  window,
  /// A pool or a convolution of few channels to a group, channels first.
  planes,
  /// Pixels at computed positions, combined: sampling, pools over regions and resizing.
  taps,
  winograd_input,
  winograd_output,
  /// A product's operand, rounded to i16 a tile at a time.
  tile_rounding,
  scatter,
  sort,
  cumulate,
  /// A composite of ops/algorithms.hpp.
  algorithm,
};

/// The kind of kernel of which `value` is the anchor; absent if it is none.
std::optional<KernelKind> anchor_kind(const ir::Value& value);

}  // namespace plait::schedule
