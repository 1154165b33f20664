#pragma once

#include "ir/packed/factors.hpp"
#include "optimize/arithmetic.hpp"

namespace plait::optimize {

/// A product of f32 without padding, in block-scaled i16:
///
///     x[M, K] @ w[K, N]
///     becomes   from_rounded_blocks(round_blocks(x)) @ from_rounded_panels(words, scales)
///
/// A right operand that is not stored is rounded in the call, by `round_panels`. A left one that
/// lies in columns, as in `x^T @ dy`, is rounded by `round_columns`.
///
/// A convolution's blocks are each pixel's channels. Absent where rounding the operands would cost
/// more than the dot products save.
std::optional<ir::Value> product_in_i16(const ir::Factors& factors, bool is_stored,
                                        const Arithmetic& arithmetic);

}  // namespace plait::optimize
