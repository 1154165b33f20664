#pragma once

#include "ir/function.hpp"

namespace plait::optimize {

/// Puts primitives in the forms that keep a GPU's many work items busy:
///
///     matmul(f32[1, K], f32[K, N])   becomes   sum(a * b) over K
///     sum(f32[1048576])              becomes   sum(sum(x as [128, 8192], axis 1))
///     concat(40 parts)               becomes   concat(concat(16), concat(16), concat(8))
///
/// The first is for a product that is too thin for tiles: one row, one column, or very few results.
/// The second is for a long reduction to few results. The third keeps within the number of buffers
/// that a kernel can take.
ir::Function shape_for_gpu(const ir::Function& f);

}  // namespace plait::optimize
