#pragma once

#include "schedule/emit/kernel_writer.hpp"
#include "schedule/product.hpp"

namespace plait::schedule::cpu {

/// GEMM of 8-bit activations by quantized weights. Both have a scale for each block of K. Within a
/// block, dot product instructions give an exact integer sum; the blocks are scaled and added in
/// f32, in order. So a row's result depends on no other row, and on no choice of tasks.
Expr emit_quantized_gemm(KernelWriter& writer, const Product& product);

}  // namespace plait::schedule::cpu
