#pragma once

#include "ir/function.hpp"

namespace plait::transform {

/// Raises the QDQ spelling to the op. `DequantizeLinear` gives a composite whose scale and zero
/// point are broadcast to every code, and so do files of versions 1 and 2 for all their quantized
/// weights:
///
///     dequantize(unpack_nibbles(b), repeat(s, 32), 8)   becomes   dequantize_weights<u4, 32>(b, s)
///
/// So is `cast(codes) * scales`, if both are stored. Skips codes of more than 8 bits, and results
/// in f64.
ir::Function raise_dequantizations(const ir::Function& f);

}  // namespace plait::transform
