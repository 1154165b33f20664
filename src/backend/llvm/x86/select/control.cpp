// The order of blocks, the choice among the kinds of instruction, calls and branches.

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>

#include "backend/llvm/x86/select/select.hpp"
#include "backend/llvm/x86/select/selector.hpp"

namespace plait::backend::x86 {
namespace {

using llvm::BasicBlock;

/// Of the System V convention. The rest are passed on the stack.
constexpr auto argument_registers = std::to_array<Register>(
    {physical::rdi, physical::rsi, physical::rdx, physical::rcx, physical::r8, physical::r9});
constexpr int word_bytes = 8;

constexpr int float_argument_registers = 8;

bool is_word(const llvm::Type* type) { return type->isPointerTy() || type->isIntegerTy(64); }

/// Whether it is among the results that routines and the runtime's services leave in rax.
bool is_returned(const llvm::Type* type) { return is_word(type) || type->isIntegerTy(32); }

}  // namespace

Function select(llvm::Function& source, bool has_avx512, Opcodes& opcodes) {
  Function function;
  function.name = source.getName().str();
  function.has_avx512 = has_avx512;
  Selector(function, opcodes).run(source);
  return function;
}

void Selector::run(llvm::Function& source) {
  order_blocks(source);
  for (const BasicBlock* block : order_) {
    for (const llvm::PHINode& phi : block->phis()) {
      const Parts parts = new_registers(phi.getType());
      llvm::append_range(function_.blocks[positions_[block]].parameters, parts);
      give(phi, parts);
    }
    // The frame starts with the arguments of calls.
    for (const llvm::Instruction& at : *block) {
      if (!llvm::isa<llvm::CallInst>(at) || llvm::isa<llvm::IntrinsicInst>(at)) continue;
      function_.frame_bytes =
          std::max<int>(function_.frame_bytes, word_bytes * at.getNumOperands());
    }
  }
  take_parameters(source);
  for (const BasicBlock* block : order_) {
    out_.continue_in(positions_[block]);
    for (const llvm::Instruction& at : *block)
      at.isTerminator() ? select_terminator(at) : select(at);
  }
}

/// A block comes after all that lead to it, and a loop's blocks stay together.
void Selector::order_blocks(llvm::Function& source) {
  const llvm::DominatorTree dominators(source);
  const llvm::LoopInfo loops(dominators);
  llvm::DenseMap<const BasicBlock*, int> waiting_for;
  const auto leads_on = [&](const BasicBlock* from, const BasicBlock* to) {
    return !loops.isLoopHeader(to) || !loops.getLoopFor(to)->contains(from);
  };
  for (const BasicBlock& block : source) {
    if (!dominators.isReachableFromEntry(&block)) continue;
    for (const BasicBlock* next : llvm::successors(&block))
      waiting_for[next] += leads_on(&block, next) ? 1 : 0;
  }
  std::vector<const BasicBlock*> ready = {&source.getEntryBlock()};
  std::vector<const llvm::Loop*> open;
  int current = none;
  while (!ready.empty() || !open.empty()) {
    const auto next = std::find_if(ready.rbegin(), ready.rend(), [&](const BasicBlock* block) {
      return open.empty() || open.back()->contains(block);
    });
    const auto position = static_cast<int>(order_.size());
    if (next == ready.rend()) {
      function_.loops[current].end = position;
      current = function_.loops[current].parent;
      open.pop_back();
      continue;
    }
    const BasicBlock* block = *next;
    ready.erase(std::next(next).base());
    if (loops.isLoopHeader(block)) {
      open.push_back(loops.getLoopFor(block));
      function_.loops.push_back(
          {position, 0, current, static_cast<int>(open.size()), open.back()->isInnermost()});
      current = static_cast<int>(function_.loops.size()) - 1;
    }
    positions_[block] = position;
    order_.push_back(block);
    function_.blocks.emplace_back().loop = current;
    for (const BasicBlock* successor : llvm::reverse(llvm::successors(block))) {
      if (leads_on(block, successor) && --waiting_for[successor] == 0) ready.push_back(successor);
    }
  }
  if (order_.size() != waiting_for.size() + 1) throw Declined{"a loop with two entries"};
}

void Selector::take_parameters(const llvm::Function& source) {
  const auto arrives_in = [&](Register place) {
    function_.parameters.push_back({function_.add_register(in_integer), place});
    return function_.parameters.back().value;
  };
  // It points at the return address.
  const Register stack = arrives_in(physical::rax);
  for (const llvm::Argument& argument : source.args()) {
    // A narrower integer would arrive with anything in its upper bits.
    if (!is_word(argument.getType())) throw Declined{"a parameter that is not a word"};
    const int beyond = static_cast<int>(argument.getArgNo() - argument_registers.size());
    const Address slot = {.base = stack, .displacement = word_bytes * (beyond + 1)};
    give(argument, {beyond < 0 ? arrives_in(argument_registers[argument.getArgNo()])
                               : Register(out_.add("MOV64rm", in_integer).at(slot))});
  }
}

void Selector::select(const llvm::Instruction& at) {
  using Op = llvm::Instruction;
  const llvm::Type* type = at.getType();
  if (at.isBinaryOp() || at.isUnaryOp()) {
    if (is_in_integer(type)) return select_scalar_binary(at);
    return is_mask(type) ? select_mask_binary(at) : give(at, vector_binary(at));
  }
  if (at.isCast()) {
    if (is_in_integer(type) || is_in_integer(at.getOperand(0)->getType()))
      return give(at, {scalar_cast(at)});
    if (is_mask(type)) decline(at);
    return give(at, is_mask(at.getOperand(0)->getType()) ? from_mask(at) : vector_cast(at));
  }
  switch (at.getOpcode()) {
    case Op::PHI: return;
    case Op::Alloca: {
      const auto& object = llvm::cast<llvm::AllocaInst>(at);
      const auto bytes =
          at.getModule()->getDataLayout().getTypeAllocSize(object.getAllocatedType());
      stack_objects_[&at] = function_.reserve(static_cast<int>(bytes), word_bytes);
      return;
    }
    case Op::GetElementPtr: {
      const Address address = address_of(&at, at);
      return give(at, {out_.add("LEA64r", in_integer).at(address)});
    }
    case Op::Load: return give(at, load(at.getOperand(0), at));
    case Op::Store: return store(at.getOperand(0), at.getOperand(1), at);
    case Op::ICmp:
    case Op::FCmp: return select_compare(llvm::cast<llvm::CmpInst>(at));
    case Op::Select: {
      if (!is_in_integer(type)) return give(at, vector_select(llvm::cast<llvm::SelectInst>(at)));
      const Register then_value = register_of(at.getOperand(1));
      const Register else_value = register_of(at.getOperand(2));
      return give(at, {choose(test(at.getOperand(0), at), then_value, else_value)});
    }
    case Op::ExtractElement: return give(at, {extract_lane(at)});
    case Op::InsertElement: return insert_lane(at);
    case Op::ShuffleVector: return select_shuffle(llvm::cast<llvm::ShuffleVectorInst>(at));
    case Op::Call: {
      const auto* intrinsic = llvm::dyn_cast<llvm::IntrinsicInst>(&at);
      return intrinsic != nullptr ? select_intrinsic(*intrinsic)
                                  : select_call(llvm::cast<llvm::CallInst>(at));
    }
    default: decline(at);
  }
}

void Selector::select_intrinsic(const llvm::IntrinsicInst& at) {
  switch (at.getIntrinsicID()) {
    case llvm::Intrinsic::memcpy: return select_call(at);
    case llvm::Intrinsic::masked_load: return give(at, masked_load(at));
    case llvm::Intrinsic::masked_store: return masked_store(at);
    case llvm::Intrinsic::vector_reduce_or: return give(at, {any_lane(at.getOperand(0))});
    case llvm::Intrinsic::prefetch: {
      const bool into_level1 = llvm::cast<llvm::ConstantInt>(at.getOperand(2))->equalsInt(3);
      const Address address = address_of(at.getOperand(0), at);
      out_.act(into_level1 ? "PREFETCHT0" : "PREFETCHT1").at(address);
      return;
    }
    default:
      give(at, is_in_integer(at.getType()) ? Parts{scalar_intrinsic(at)} : vector_intrinsic(at));
  }
}

void Selector::select_call(const llvm::CallInst& at) {
  const llvm::Type* type = at.getType();
  if (at.isInlineAsm() || !(type->isVoidTy() || type->isFloatingPointTy() || is_returned(type))) {
    decline(at);
  }
  Pins pins = {.clobbered = (only(physical::count) - 1) & ~callee_saved};
  int integers = 0;
  int floats = 0;
  for (const Value* argument : at.args()) {
    const Register value = register_of(argument);
    const int beyond = integers - static_cast<int>(argument_registers.size());
    if (!is_in_integer(argument->getType())) {
      if (argument->getType()->isVectorTy() || floats == float_argument_registers) decline(at);
      pins.inputs.push_back({value, physical::xmm0 + floats++});
    } else if (++integers; beyond < 0) {
      pins.inputs.push_back({value, argument_registers[integers - 1]});
    } else {
      out_.act("MOV64mr", {value})
          .at({.space = Address::Space::frame, .displacement = word_bytes * beyond});
    }
  }
  const llvm::Function* callee = at.getCalledFunction();
  if (callee == nullptr) {
    pins.named = physical::r11;
    pins.inputs.push_back({register_of(at.getCalledOperand()), pins.named});
  }
  const bool gives_float = type->isFloatingPointTy();
  pins.result = gives_float ? physical::xmm0 : physical::rax;
  Added call = out_.pin(callee != nullptr ? "CALL64pcrel32" : "CALL64r", std::move(pins),
                        gives_float ? in_vector(16) : in_integer)
                   .as(Role::effect);
  if (callee != nullptr)
    call.calls(out_.symbol(callee->isIntrinsic() ? "memcpy" : callee->getName()));
  const Register result = call;
  give(at, {type->isIntegerTy(32) ? Register(out_.add("MOV32rr", in_integer, {result})) : result});
}

void Selector::select_terminator(const llvm::Instruction& at) {
  if (llvm::isa<llvm::ReturnInst>(at)) {
    if (at.getNumOperands() == 0) return;
    if (!is_returned(at.getOperand(0)->getType())) decline(at);
    out_.pin("", {{{register_of(at.getOperand(0)), physical::rax}}}, std::nullopt).as(Role::effect);
    return;
  }
  const auto* branch = llvm::dyn_cast<llvm::BranchInst>(&at);
  if (branch == nullptr) decline(at);
  Block& block = function_.blocks[positions_[at.getParent()]];
  for (const BasicBlock* successor : llvm::successors(&at)) {
    Edge edge = {positions_[successor]};
    if (!block.edges.empty() && block.edges.front().target == edge.target) return;
    for (const llvm::PHINode& phi : successor->phis()) {
      llvm::append_range(edge.arguments, parts_of(phi.getIncomingValueForBlock(at.getParent())));
    }
    block.edges.push_back(std::move(edge));
  }
  if (branch->isConditional()) block.condition = static_cast<int>(test(branch->getCondition(), at));
}

}  // namespace plait::backend::x86
