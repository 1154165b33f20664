#pragma once

#include "ir/function.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// Replaces each decomposable op for which `target` has no kernel by its decomposition:
///
///     attention(q, k, v)   becomes, for f64,   softmax(q @ k') @ v
///
/// Barriers stay.
ir::Function decompose(const ir::Function& f, const Target& target);

/// For when nothing more will be merged:
///
///     f(barrier(x))   becomes   f(x)
ir::Function remove_barriers(const ir::Function& f);

}  // namespace plait::optimize
