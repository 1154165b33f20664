#pragma once

#include <plait/array.hpp>

#include <functional>
#include <vector>

#include "ir/function.hpp"

namespace plait::driver {

/// Runs a function that has no parameters.
using Evaluate = std::function<std::vector<Array>(const ir::Function&)>;

/// Replaces what `f` computes from constants alone with the results, which one call of `evaluate`
/// gives. Broadcasts and formulas stay as they are, since they are cheaper to redo than to load.
/// Every constant of the result is in memory of its own, not in a model's file. With `compact`,
/// what would take more room than the constants that it comes from stays as it is too.
ir::Function fold_weights(const ir::Function& f, const Evaluate& evaluate, bool compact = false);

}  // namespace plait::driver
