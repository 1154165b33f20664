#pragma once

#include "ir/function.hpp"
#include "optimize/arithmetic.hpp"

namespace plait::optimize {

/// Puts each contraction and dense convolution in the form that its kernel takes: the right operand
/// in panels, and padding done beforehand.
///
///     x @ w   becomes   x @ from_panels(pack(w))
///
/// A product of a vector and a run-time matrix becomes a plain reduction, since packing would cost
/// as much as the product, and one that few rows read stays where it is. The operands swap roles if
/// that fills the vectors better, or transposes less. Operands are rounded to integers as far as
/// `arithmetic` allows.
ir::Function pack_operands(const ir::Function& f, const Arithmetic& arithmetic);

}  // namespace plait::optimize
