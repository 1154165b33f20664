#pragma once

// The arithmetic of base/arithmetic.hpp and base/scalar.hpp, as LLVM IR on scalars and vectors.

#include <llvm/IR/IRBuilder.h>

#include "base/arithmetic.hpp"

namespace plait::backend {

using IrBuilder = llvm::IRBuilder<>;

/// Bool is i1, and f16 and bf16 are their bits, as i16.
llvm::Type* register_type(IrBuilder& ir, DType dtype, int lanes = 1);
/// As in a register, except that bool is a byte.
llvm::Type* memory_type(IrBuilder& ir, DType dtype, int lanes = 1);
llvm::Value* to_memory(IrBuilder& ir, DType dtype, llvm::Value* x);
llvm::Value* from_memory(IrBuilder& ir, DType dtype, llvm::Value* x);

int lanes_of(const llvm::Value* x);
/// `value` with the type of `x`.
llvm::Value* integer_like(const llvm::Value* x, std::int64_t value);
/// `x` itself, if it has `lanes` already.
llvm::Value* splat(IrBuilder& ir, llvm::Value* x, int lanes);
/// A scalar is its own every lane.
llvm::Value* lane_of(IrBuilder& ir, llvm::Value* x, int lane);
/// The vector whose lanes `make_lane` gives; a scalar if there is one.
llvm::Value* from_lanes(IrBuilder& ir, int lanes, llvm::function_ref<llvm::Value*(int)> make_lane);

/// A new block at the end of the function that `ir` is in.
llvm::BasicBlock* append_block(IrBuilder& ir);

llvm::Value* lower_literal(IrBuilder& ir, Scalar value, int lanes);
llvm::Value* lower_unary(IrBuilder& ir, UnaryOp op, DType dtype, llvm::Value* x);
llvm::Value* lower_binary(IrBuilder& ir, BinaryOp op, DType dtype, llvm::Value* a, llvm::Value* b);
llvm::Value* lower_compare(IrBuilder& ir, CompareOp op, DType dtype, llvm::Value* a,
                           llvm::Value* b);
llvm::Value* lower_cast(IrBuilder& ir, llvm::Value* x, DType from, DType to);
/// The same, but it avoids the forms that LLVM rounds or clamps wrongly for AArch64.
llvm::Value* lower_cast_for_arm(IrBuilder& ir, llvm::Value* x, DType from, DType to);
llvm::Value* lower_bitcast(IrBuilder& ir, llvm::Value* x, DType from, DType to);
/// Combines the lower half of the lanes with the upper half, until one lane is left.
llvm::Value* lower_reduction(IrBuilder& ir, BinaryOp op, DType dtype, llvm::Value* x);

}  // namespace plait::backend
