#pragma once

#include <unordered_set>

#include "ir/function.hpp"

namespace plait::ir {

/// The nodes of `f` whose numbers are rounded to an extent of a result, as a voice's durations are
/// to the length of its sound. There the least error may change a shape, and shift all that
/// follows. What reaches an extent only by way of a comparison or a sort, such as a count of
/// detections, is not among them.
std::unordered_set<const Node*> extent_sources(const Function& f);

}  // namespace plait::ir
