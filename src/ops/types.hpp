#pragma once

// The library of ops has every formula, once. The importer, `Tensor` and `nn` parse their arguments
// and call it.
//
// Axes are positions from 0: front ends settle negative ones. Unless it says otherwise, an op gives
// the dtype of its first operand, and for f16 and bf16 it computes in f32 and rounds once.

#include <vector>

#include "ir/node.hpp"

namespace plait::ops {

using ir::AxisList;
using ir::Expr;
using ir::Shape;
using ir::Value;
using Values = std::vector<Value>;

}  // namespace plait::ops
