#pragma once

// Replaces `Dequantize` by its decomposition, once no pass has a use for the op:
//
//     dequantize(codes, scales)   becomes   (f32(unpack(codes)) - 8) * repeat(scales)

#include "ir/function.hpp"

namespace plait::optimize {

/// Those of activations, which fuse with their neighbours as any elementwise work does.
ir::Function decompose_quantized_activations(const ir::Function& f);

/// All that are left. Weights that have gone into panels are not.
ir::Function decompose_quantized(const ir::Function& f);

}  // namespace plait::optimize
