#pragma once

#include "optimize/quantized/dequantized.hpp"
#include "optimize/quantized/pack_factors.hpp"

namespace plait::optimize {

/// `packed_product` for quantized `weights`, which are the right operand. K is cut into their
/// blocks, so that the kernel has one row of scales for each:
///
///     x[M, K] @ w[K, N]
///     becomes   x[M, K / 32, 32] @ from_u4_panels(words, scales)[K / 32, 32, N]
///
/// If the blocks run along N instead, as in the gradient of such a product, each position of K has
/// scales of its own. Absent if they are too short either way.
std::optional<ir::Value> product_by_quantized(const ir::Factors& factors,
                                              const Dequantized& weights, const Target& target);

/// The same, with the left operand rounded to integers in those blocks. Absent unless the file or
/// `arithmetic` allows that, and the CPU gains by it.
std::optional<ir::Value> product_by_rounding(const ir::Factors& factors, const Dequantized& weights,
                                             const Arithmetic& arithmetic);

}  // namespace plait::optimize
