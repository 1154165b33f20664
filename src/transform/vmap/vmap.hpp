#pragma once

#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

/// Maps `function` over a new first axis of `extent`, which the parameters at the positions
/// `inputs` and all the results get. With `inputs` {0} and `extent` B:
///
///     f(x: f32[K], w: f32[K, N]) = matmul(x, w), of f32[N]
///     becomes   f(x: f32[B, K], w: f32[K, N]) = matmul(x, w), of f32[B, N]
///
/// What depends on no mapped parameter is computed once. Values whose extents differ along the new
/// axis are computed in a scan over it; if a result's would, this throws `Error`.
ir::Function vmap(const ir::Function& function, const std::vector<int>& inputs,
                  const ir::Expr& extent);

}  // namespace plait::transform
