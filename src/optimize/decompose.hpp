#pragma once

#include "ir/function.hpp"

namespace plait::optimize {

/// Replaces each decomposable op that has no kernel by its decomposition:
///
///     attention(q, k, v)   becomes, for f64,   softmax(q @ k') @ v
///
/// Barriers stay.
ir::Function decompose(const ir::Function& f);

/// For when nothing more will be merged:
///
///     f(barrier(x))   becomes   f(x)
ir::Function remove_barriers(const ir::Function& f);

}  // namespace plait::optimize
