#pragma once

#include "backend/llvm/arithmetic.hpp"
#include "loop/program.hpp"
#include "target/target.hpp"

namespace plait::backend {

/// A `loop::Dot`: the CPU's own instruction if `target` has one for these types, and otherwise
/// plain vector arithmetic.
llvm::Value* lower_dot(IrBuilder& ir, const Target& target, const loop::Dot& dot, llvm::Value* sums,
                       llvm::Value* words, llvm::Value* right);

}  // namespace plait::backend
