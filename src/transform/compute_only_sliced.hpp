#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::transform {

/// Moves a slice of a few positions of one axis back through the rows of matrix products, and
/// through the elementwise ops and reductions between them:
///
///     relu(matmul(x, w))[:, 0:1]   becomes   relu(matmul(x[:, 0:1], w))
///
/// So a transformer that is read at one token runs its last layer for that token alone. The slice
/// stops at a value whose other positions are needed elsewhere. A backward pass needs them all, so
/// reverse mode does this first.
ir::Function compute_only_sliced(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::transform
