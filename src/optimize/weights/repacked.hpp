#pragma once

#include <vector>

#include "ir/function.hpp"

namespace plait::optimize {

/// Leaves a remark for each product of `run` whose weight is still packed in each call. Its last
/// parameters stand for the values `ahead`. `compact` says that the user has asked for less of
/// that.
void remark_on_repacked_weights(const ir::Function& run, const std::vector<ir::Value>& ahead,
                                bool compact);

}  // namespace plait::optimize
