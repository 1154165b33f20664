#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::transform {

/// Makes one op of two products with a softmax between them, whatever is done to each score on the
/// way:
///
///     softmax(q @ k' / 8 + mask) @ v   becomes   attention(q, k, v, mask; x, m -> x / 8 + m)
///
/// Dropout on the weights joins it too. The op follows IEEE 754, as the spelling does. Skips an
/// attention in f64, and one whose scores or weights are also used elsewhere.
ir::Function raise_attention(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::transform
