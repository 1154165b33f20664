#pragma once

#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

/// Maps `function` over a new first axis of `extent`, which the parameters at the positions
/// `inputs` and all the results get. Throws `Error` if a result's extent would differ along that
/// axis.
ir::Function vmap(const ir::Function& function, const std::vector<int>& inputs,
                  const ir::Expr& extent);

}  // namespace plait::transform
