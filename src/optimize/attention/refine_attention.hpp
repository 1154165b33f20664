#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Moves into each attention what would otherwise be stored or repeated for its kernel:
///
///     attention(q, repeat(k * c), repeat(widen(v)), where(key <= query, 0, -inf); x, m -> x + m)
///
/// becomes
///
///     attention(q in groups, k, v, key, query; scale = c, causal_offset = 0 as a hint,
///               x, j, i -> x + where(j <= i, 0, -inf))
///
/// It does the same to each backward op that `decompose` has left whole.
ir::Function refine_attention(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
