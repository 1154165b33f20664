#pragma once

// Puts a fresh head in the user's own ONNX file. The layer's node stays, and gets new initializers
// that nothing else reads. A quantized one becomes a node of floats:
//
//     MatMulNBits(x, codes, scales, bias)                  becomes   Add(MatMul(x, w), b)
//     Mul(Cast(MatMulInteger(Quantize(x), codes)), scale)  becomes   MatMul(x, w)

#include "nn/adapt/head.hpp"

namespace plait::adapt {

/// Throws an `Error` that says what is in the way.
Reheaded replace_in_onnx(const Model& model, const Head& head, std::int64_t classes,
                         std::uint64_t seed);

}  // namespace plait::adapt
