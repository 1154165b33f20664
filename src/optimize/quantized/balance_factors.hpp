#pragma once

// Weights that differ much in size along K may meet activations that differ the other way, as
// features in different units do. One scale for a block would then lose the small ones of both.
// So the size of each row of such weights moves to the activations:
//
//     x @ w   becomes   (x * d) @ (w / d),   where d[k] = max |w[k, :]|

#include "ir/packed/factors.hpp"

namespace plait::optimize {

/// Whether the operand at `side`, which must follow from weights alone, needs that.
bool has_uneven_weights(const ir::Node& product, int side);

/// A contraction must have its depth last, and a convolution its weights on the right.
ir::Factors with_balanced_depth(ir::Factors factors, bool weights_are_right);

}  // namespace plait::optimize
