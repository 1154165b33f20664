#include "backend/llvm/x86/better_with_llvm.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "backend/llvm/x86/code.hpp"

namespace plait::backend::x86 {
namespace {

/// Fewer conditions than this cost as much either way.
constexpr int many_conditions = 3;

bool joins_bools(const llvm::Instruction& at) {
  return at.getType()->isIntegerTy(1) && at.isBitwiseLogicOp();
}

bool joins_masks(const llvm::Instruction& at) {
  return at.getType()->isIntOrIntVectorTy(1) && at.getOpcode() == llvm::Instruction::Or;
}

bool multiplies_doubles(const llvm::Instruction& at) {
  return at.getOpcode() == llvm::Instruction::FMul && at.getType()->isVectorTy() &&
         at.getType()->getScalarType()->isDoubleTy();
}

bool takes_integers_apart(const llvm::Instruction& at) {
  using namespace llvm::PatternMatch;
  if (match(&at, m_c_Or(m_Shl(m_Value(), m_Value()), m_LShr(m_Value(), m_Value())))) return true;
  if (!llvm::isa<llvm::ExtractElementInst, llvm::TruncInst>(at)) return false;
  const llvm::Type* type = at.getOperand(0)->getType();
  return type->isVectorTy() && type->isIntOrIntVectorTy() && !type->isIntOrIntVectorTy(1);
}

bool calls_a_routine(const llvm::Instruction& at) {
  return llvm::isa<llvm::CallInst>(at) && !llvm::isa<llvm::IntrinsicInst>(at);
}

}  // namespace

void leave_to_llvm_if_better(const llvm::Loop& loop) {
  const auto count = [&](const auto& is_counted) {
    std::ptrdiff_t total = 0;
    for (const llvm::BasicBlock* block : loop.blocks()) total += llvm::count_if(*block, is_counted);
    return total;
  };
  if (!loop.isInnermost() || count(calls_a_routine) > 0) return;
  const bool is_scalar = count([](const auto& at) { return at.getType()->isVectorTy(); }) == 0;
  if (is_scalar && loop.getExitingBlock() == nullptr) throw Declined{"a scalar loop with checks"};
  // LLVM merges the tests for padding, and turns the cases of a math function into masked forms.
  if (count(joins_bools) > 0) throw Declined{"a loop that joins scalar conditions"};
  if (count(joins_masks) >= many_conditions) throw Declined{"a loop that joins many masks"};
  // It orders the butterflies of an FFT, and the steps of an elimination.
  if (count(multiplies_doubles) > 0) throw Declined{"a loop that multiplies vectors of f64"};
  // It narrows vectors of indices, works out their lanes in scalars, and finds rotations.
  if (count(takes_integers_apart) > 0)
    throw Declined{"a loop that takes integer vectors apart or rotates bits"};
}

}  // namespace plait::backend::x86
