#include "backend/llvm/x86/counters.hpp"

#include <llvm/ADT/MapVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/PatternMatch.h>

#include <optional>

namespace plait::backend::x86 {
namespace {

using llvm::Value;
namespace pattern = llvm::PatternMatch;

/// A loop as `loop::For` is lowered: it ends with `next = index + 1; test = next != end`.
struct CountedLoop {
  const llvm::Loop* loop;
  llvm::PHINode* index;
  llvm::Instruction* next;
  llvm::ICmpInst* test;
};

std::optional<CountedLoop> as_counted(const llvm::Loop& loop) {
  llvm::ICmpInst* test = loop.getLatchCmpInst();
  if (test == nullptr || loop.getLoopPreheader() == nullptr || !test->isEquality() ||
      !loop.isLoopInvariant(test->getOperand(1))) {
    return std::nullopt;
  }
  auto* next = llvm::dyn_cast<llvm::Instruction>(test->getOperand(0));
  for (llvm::PHINode& index : loop.getHeader()->phis()) {
    if (index.getIncomingValueForBlock(loop.getLoopLatch()) == next && next != nullptr &&
        match(next, pattern::m_Add(pattern::m_Specific(&index), pattern::m_One()))) {
      return CountedLoop{&loop, &index, next, test};
    }
  }
  return std::nullopt;
}

/// What `product` multiplies the index by, if that stays the same in the loop; otherwise null.
Value* stride_in(llvm::Instruction* product, const CountedLoop& counted) {
  const auto index = pattern::m_Specific(counted.index);
  const llvm::APInt* shift = nullptr;
  if (match(product, pattern::m_Shl(index, pattern::m_APInt(shift)))) {
    return llvm::ConstantInt::get(product->getType(), llvm::APInt(shift->getBitWidth(), 1)
                                                          << *shift);
  }
  Value* stride = nullptr;
  const bool multiplies = match(product, pattern::m_c_Mul(index, pattern::m_Value(stride)));
  return multiplies && counted.loop->isLoopInvariant(stride) ? stride : nullptr;
}

void reduce_strength(const CountedLoop& counted, const llvm::LoopInfo& loops) {
  const auto [loop, index, next, test] = counted;
  llvm::MapVector<Value*, llvm::SmallVector<llvm::Instruction*>> products;
  for (llvm::User* user : index->users()) {
    auto* product = llvm::cast<llvm::Instruction>(user);
    if (loops.getLoopFor(product->getParent()) != loop) continue;
    if (Value* stride = stride_in(product, counted)) products[stride].push_back(product);
  }

  llvm::BasicBlock* preheader = loop->getLoopPreheader();
  llvm::IRBuilder<> before(preheader->getTerminator());
  llvm::IRBuilder<> top(index);
  llvm::IRBuilder<> bottom(next);
  Value* begin = index->getIncomingValueForBlock(preheader);
  Value* steady_stride = nullptr;
  Value* steady_next = nullptr;
  for (const auto& [stride, equals] : products) {
    llvm::PHINode* counter = top.CreatePHI(index->getType(), 2);
    Value* stepped = bottom.CreateAdd(counter, stride);
    counter->addIncoming(match(begin, pattern::m_Zero()) ? begin : before.CreateMul(begin, stride),
                         preheader);
    counter->addIncoming(stepped, loop->getLoopLatch());
    // A stride that is not a constant may be 0, and a product that may wrap can repeat.
    const bool never_repeats = llvm::isa<llvm::ConstantInt>(stride) &&
                               !match(stride, pattern::m_Zero()) &&
                               equals.front()->hasNoSignedWrap();
    if (never_repeats) std::tie(steady_stride, steady_next) = std::pair(stride, stepped);
    for (llvm::Instruction* product : equals) {
      product->replaceAllUsesWith(counter);
      product->eraseFromParent();
    }
  }

  if (steady_next == nullptr || !index->hasOneUse() || !next->hasNUses(2)) return;
  test->setOperand(0, steady_next);
  test->setOperand(1, before.CreateMul(test->getOperand(1), steady_stride));
  index->dropAllReferences();
  next->eraseFromParent();
  index->eraseFromParent();
}

}  // namespace

void add_counters(const llvm::LoopInfo& loops) {
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    // The counters of an outer loop would hold registers all through the inner ones.
    const bool is_hot = std::ranges::all_of(loop->getSubLoops(), &llvm::Loop::isInnermost);
    const std::optional<CountedLoop> counted = is_hot ? as_counted(*loop) : std::nullopt;
    if (counted) reduce_strength(*counted, loops);
  }
}

}  // namespace plait::backend::x86
