#pragma once

#include "ir/function.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// Replaces each composite with its body, and each compute type with casts:
///
///     sigmoid(x)                            becomes   1 / (1 + exp(-x))
///     matmul(a, b) of f32, computed in f16  becomes   f32(matmul(f16(a), f16(b)))
///
/// No later step has to know of either.
ir::Function lower_to_primitives(const ir::Function& f);

/// The same, but for a CPU it keeps the composites that have kernels: those of ops/algorithms.hpp,
/// and `combine_taps`.
ir::Function lower_to_primitives(const ir::Function& f, const Target& target);

}  // namespace plait::optimize
