#pragma once

#include "schedule/emit/kernel_writer.hpp"
#include "schedule/product.hpp"

namespace plait::schedule::cpu {

/// For a product whose right operand is not in panels, as it is too small for a register tile to
/// repay its start: points times a 3x3 matrix, or a batch of 4x4 ones. A vector holds neighbouring
/// results, whichever rows and matrices they belong to. Gives the number of tasks.
Expr emit_tiny_product(KernelWriter& writer, const Product& product);

}  // namespace plait::schedule::cpu
