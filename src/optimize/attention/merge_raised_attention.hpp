#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Differentiation works on a raised copy of each attention that is written out. This merges the
/// original with it, before other passes have made the two differ:
///
///     y = softmax(q @ k') @ v;  z = attention(q, k, v)   becomes   y = z = attention(q, k, v)
///
/// `f` has no composites.
ir::Function merge_raised_attention(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
