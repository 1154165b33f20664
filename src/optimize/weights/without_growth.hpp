#pragma once

#include <vector>

#include "ir/function.hpp"

namespace plait::optimize {

/// Of `values`, which are computed from constants alone, those that can be stored in about the room
/// of those constants. Values that share a constant are kept or left out together.
std::vector<ir::Value> without_growth(const std::vector<ir::Value>& values);

}  // namespace plait::optimize
