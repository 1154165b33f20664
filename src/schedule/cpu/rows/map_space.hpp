#pragma once

#include <vector>

#include "schedule/cpu/rows/streams.hpp"

namespace plait::schedule::cpu {

/// The axes that a map loops over, and all that is written in their symbols. They are the root's,
/// but one that an offset divides by a constant is two, so that no lane needs a division:
///
///     y[i] = x[i % 2, i / 2]   becomes   y[2 * j + k] = x[k, j]
struct MapSpace {
  explicit MapSpace(KernelWriter& writer);

  Domain axes;
  /// These are as in `Kernel`.
  Index index;
  std::vector<Expr> offsets;
  std::vector<Border> borders;
  std::vector<Stream> streams;
};

}  // namespace plait::schedule::cpu
