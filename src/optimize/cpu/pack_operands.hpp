#pragma once

#include "ir/function.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// Puts each contraction and dense convolution in the form that its kernel takes: the right operand
/// in panels, and padding done beforehand. A product of a vector and a run-time matrix becomes a
/// plain reduction, since packing would cost as much as the product.
ir::Function pack_operands(const ir::Function& f, const Target& target);

}  // namespace plait::optimize
