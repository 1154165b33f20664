#pragma once

#include "schedule/fusion/fusion.hpp"

namespace plait::schedule {

/// A kernel that only gives an image in memory the layout that a convolution reads: its channels
/// last, perhaps a wider dtype, and a border.
struct ImageCopy {
  /// [batch, channels, spatial...], with the dtype in memory.
  Value source;
  /// For each axis of the root.
  Shape before;
  /// Absent without a border.
  std::optional<Scalar> fill;

  static std::optional<ImageCopy> of(const Kernel& kernel);
};

}  // namespace plait::schedule
