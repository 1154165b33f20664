#pragma once

// How the kernels of planes and of taps read their anchors' operands.

#include <utility>
#include <vector>

#include "schedule/fusion/access.hpp"

namespace plait::schedule {

struct ImageReads {
  /// These must be in memory.
  std::vector<Value> in_place;
  /// The kernel may compute these on the way.
  std::vector<std::pair<Value, Access>> evaluated;
};

ImageReads reads_of_planes(const Value& anchor, int kernel);
ImageReads reads_of_taps(const Value& anchor, int kernel);

}  // namespace plait::schedule
