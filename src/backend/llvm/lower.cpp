#include "backend/llvm/lower.hpp"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <unordered_map>

#include "backend/llvm/dot.hpp"
#include "backend/llvm/memory.hpp"
#include "base/error.hpp"
#include "loop/portable.hpp"
#include "runtime/abi.hpp"

namespace plait::backend {
namespace {

using llvm::Value;
using loop::Instruction;
using loop::Routine;

/// A scalar loop makes this many iterations in well under a millisecond.
constexpr std::uint64_t iterations_per_poll = 1 << 12;

/// The signatures are those of runtime/abi.hpp; a helper takes its parameters one by one.
llvm::FunctionType* signature_of(const Routine& routine, llvm::LLVMContext& context) {
  IrBuilder types(context);
  llvm::Type* pointer = types.getPtrTy();
  llvm::Type* word = types.getInt64Ty();
  if (routine.kind == Routine::Kind::host) {
    return llvm::FunctionType::get(types.getInt32Ty(), {pointer, pointer, pointer}, false);
  }
  if (routine.kind == Routine::Kind::kernel) {
    return llvm::FunctionType::get(types.getInt32Ty(), {pointer, word, word, pointer}, false);
  }
  std::vector<llvm::Type*> parameters(routine.buffers.size(), pointer);
  parameters.insert(parameters.end(), routine.integers.size(), word);
  return llvm::FunctionType::get(types.getVoidTy(), parameters, false);
}

/// The module's name is the prefix of a library's symbols.
bool is_standalone(const llvm::Module& module) { return !module.getModuleIdentifier().empty(); }

llvm::Function* declare(const Routine& routine, const std::string& name, llvm::Module& module) {
  const std::string& prefix = module.getModuleIdentifier();
  auto* function = llvm::cast<llvm::Function>(
      module.getOrInsertFunction(prefix + name, signature_of(routine, module.getContext()))
          .getCallee());
  function->setDoesNotThrow();
  if (is_standalone(module)) function->setVisibility(llvm::GlobalValue::HiddenVisibility);
  return function;
}

/// Fills one function with the body of one routine.
class Lowering {
 public:
  Lowering(const loop::Program& program, const std::vector<std::string>& symbols,
           const Target& target, llvm::Function& function)
      : program_(program),
        symbols_(symbols),
        target_(target),
        function_(function),
        ir_(llvm::BasicBlock::Create(function.getContext(), "", &function)),
        indices_(ir_),
        memory_(ir_, indices_) {}

  void define(const Routine& routine) {
    // Left alone, LLVM splits 512-bit vectors in two on most CPUs that have them.
    const std::string vector_bits = std::to_string(8 * target_.vector_bytes);
    function_.addFnAttr("prefer-vector-width", vector_bits);
    function_.addFnAttr("min-legal-vector-width", vector_bits);
    if (!target_.tune.empty()) function_.addFnAttr("tune-cpu", target_.tune);
    bind_parameters(routine);
    if (routine.kind == Routine::Kind::kernel) bind_first_failure(routine);
    if (routine.kind != Routine::Kind::host) memory_.declare_disjoint(routine.buffers);
    lower(routine.body);
    if (routine.kind == Routine::Kind::helper) {
      ir_.CreateRetVoid();
    } else {
      ir_.CreateRet(ir_.getInt32(0));
    }
  }

 private:
  struct Slot {
    Value* value = nullptr;
    /// Holds a variable's value instead.
    llvm::AllocaInst* storage = nullptr;
    std::optional<Ramp> ramp;
  };

  Value* load_word(llvm::Type* type, unsigned parameter, std::size_t position) {
    Value* words = function_.getArg(parameter);
    return ir_.CreateLoad(type, ir_.CreateConstInBoundsGEP1_64(type, words, position));
  }

  Value* integer_parameter(const Routine& routine, std::size_t position) {
    const std::size_t buffers = routine.buffers.size();
    if (routine.kind == Routine::Kind::helper) return function_.getArg(buffers + position);
    if (routine.kind == Routine::Kind::host) return load_word(ir_.getInt64Ty(), 1, position);
    if (position < loop::implicit_kernel_integers) return function_.getArg(1 + position);
    return load_word(ir_.getInt64Ty(), 0, buffers + position - loop::implicit_kernel_integers);
  }

  void bind_parameters(const Routine& routine) {
    for (std::size_t position = 0; position < routine.buffers.size(); ++position) {
      memory_.bind(routine.buffers[position], routine.kind == Routine::Kind::helper
                                                  ? function_.getArg(position)
                                                  : load_word(ir_.getPtrTy(), 0, position));
    }
    for (std::size_t position = 0; position < routine.integers.size(); ++position) {
      indices_.bind(routine.integers[position], integer_parameter(routine, position));
    }
  }

  /// A kernel that can fail is passed its first failure code, in the word after its arguments.
  void bind_first_failure(const Routine& kernel) {
    const std::optional<int> first = loop::first_failure(kernel);
    if (!first) return;
    first_failure_ = *first;
    first_status_ =
        ir_.CreateTrunc(integer_parameter(kernel, kernel.integers.size()), ir_.getInt32Ty());
  }

  llvm::Function* declare_routine(int position) {
    return declare(program_.routines[position], symbols_[position], *function_.getParent());
  }

  /// Null if the instruction has no such operand.
  Value* operand(const Instruction& at, std::size_t position) {
    if (position >= at.operands.size()) return nullptr;
    const Slot& slot = slots_.at(at.operands[position].id);
    if (slot.storage == nullptr) return slot.value;
    return ir_.CreateLoad(slot.storage->getAllocatedType(), slot.storage);
  }

  static loop::Register result_of(const Instruction& at) {
    return at.result.value_or(loop::Register{});
  }

  void give(const Instruction& at, Value* value, std::optional<Ramp> ramp = std::nullopt) {
    slots_[result_of(at).id] = {.value = value, .ramp = ramp};
  }

  void give_in_every_lane(const Instruction& at, Value* scalar) {
    const loop::Register result = result_of(at);
    const bool is_ramp = result.lanes > 1 && result.dtype == DType::i64;
    give(at, splat(ir_, scalar, result.lanes),
         is_ramp ? std::optional(Ramp{scalar}) : std::nullopt);
  }

  void lower(const loop::Block& block) {
    for (const Instruction& at : block) {
      std::visit([&](const auto& operation) { lower(operation, at); }, at.operation);
    }
  }

  // Values.

  void lower(const loop::Literal& literal, const Instruction& at) {
    give_in_every_lane(at, lower_literal(ir_, literal.value, 1));
  }
  void lower(const loop::Splat&, const Instruction& at) { give_in_every_lane(at, operand(at, 0)); }
  void lower(const loop::Index& index, const Instruction& at) {
    const int lanes = result_of(at).lanes;
    Value* value = splat(ir_, indices_.evaluate(index.value), lanes);
    give(at, value, lanes > 1 ? indices_.as_ramp(index.value) : std::nullopt);
  }
  void lower(const loop::Unary& unary, const Instruction& at) {
    give(at, lower_unary(ir_, unary.op, at.operands[0].dtype, operand(at, 0)));
  }
  void lower(const loop::Binary& binary, const Instruction& at) {
    give(at, lower_binary(ir_, binary.op, at.operands[0].dtype, operand(at, 0), operand(at, 1)));
  }
  void lower(const loop::Compare& compare, const Instruction& at) {
    const std::optional<Ramp> a = slots_.at(at.operands[0].id).ramp;
    const std::optional<Ramp> b = slots_.at(at.operands[1].id).ramp;
    give(at, a && b ? indices_.compare(compare.op, *a, *b, at.operands[0].lanes)
                    : lower_compare(ir_, compare.op, at.operands[0].dtype, operand(at, 0),
                                    operand(at, 1)));
  }
  void lower(const loop::Select&, const Instruction& at) {
    give(at, ir_.CreateSelect(operand(at, 0), operand(at, 1), operand(at, 2)));
  }
  void lower(const loop::MultiplyAdd&, const Instruction& at) {
    Value* a = operand(at, 0);
    give(at, ir_.CreateIntrinsic(llvm::Intrinsic::fma, {a->getType()},
                                 {a, operand(at, 1), operand(at, 2)}));
  }
  void lower(const loop::Dot& dot, const Instruction& at) {
    Value* sums = operand(at, 0);
    Value* words = operand(at, 1);
    give(at, lower_dot(ir_, target_, dot, sums, words, operand(at, 2)));
  }
  void lower(const loop::Cast&, const Instruction& at) {
    const auto cast = target_.triple.starts_with("aarch64") ? lower_cast_for_arm : lower_cast;
    give(at, cast(ir_, operand(at, 0), at.operands[0].dtype, result_of(at).dtype));
  }
  void lower(const loop::Bitcast&, const Instruction& at) {
    give(at, lower_bitcast(ir_, operand(at, 0), at.operands[0].dtype, result_of(at).dtype));
  }
  void lower(const loop::Shuffle& shuffle, const Instruction& at) {
    Value* first = operand(at, 0);
    give(at, ir_.CreateShuffleVector(first, operand(at, 1), shuffle.lanes));
  }
  void lower(const loop::ReduceLanes& reduce, const Instruction& at) {
    give(at, lower_reduction(ir_, reduce.op, at.operands[0].dtype, operand(at, 0)));
  }
  void lower(const loop::Variable&, const Instruction& at) {
    Value* initial = operand(at, 0);
    llvm::AllocaInst* storage = allocate_on_stack(ir_, initial->getType());
    ir_.CreateStore(initial, storage);
    slots_[result_of(at).id] = {.storage = storage};
  }
  void lower(const loop::Assign&, const Instruction& at) {
    ir_.CreateStore(operand(at, 1), slots_.at(at.operands[0].id).storage);
  }
  void lower(const loop::Bind& bind, const Instruction& at) {
    indices_.bind(bind.symbol, operand(at, 0));
  }
  void lower(const loop::Lanes& lanes, const Instruction&) {
    indices_.bind_lanes(lanes.symbol, lanes.count);
  }

  // Memory.

  void lower(const loop::Load& load, const Instruction& at) {
    give(at, memory_.load(load.address, result_of(at).lanes, operand(at, 0)));
  }
  void lower(const loop::Store& store, const Instruction& at) {
    memory_.store(store.address, operand(at, 0), operand(at, 1));
  }
  void lower(const loop::Prefetch& prefetch, const Instruction&) { memory_.prefetch(prefetch); }
  void lower(const loop::Alias& alias, const Instruction&) {
    memory_.alias(alias.buffer, alias.start);
  }

  void lower(const loop::Local&, const Instruction&) { fail("a CPU has no local memory"); }
  void lower(const loop::Barrier&, const Instruction&) { fail("a CPU has no work groups"); }

  // Control.

  /// With the test at the bottom, which is the form that LLVM's loop passes want.
  void lower(const loop::For& loop, const Instruction&) {
    Value* begin = indices_.evaluate(loop.begin);
    Value* end = indices_.evaluate(loop.end);
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    llvm::BasicBlock* body = append_block(ir_);
    llvm::BasicBlock* after = append_block(ir_);
    ir_.CreateCondBr(ir_.CreateICmpSLT(begin, end), body, after);

    ir_.SetInsertPoint(body);
    llvm::PHINode* index = ir_.CreatePHI(ir_.getInt64Ty(), 2);
    indices_.enter_loop();
    indices_.bind(loop.index, index);
    lower(loop.body);
    indices_.leave_loop();
    Value* next = ir_.CreateAdd(index, ir_.getInt64(1), "",
                                /*HasNUW=*/loop.begin.bounds().lowest >= 0, /*HasNSW=*/true);
    index->addIncoming(begin, before);
    index->addIncoming(next, ir_.GetInsertBlock());
    ir_.CreateCondBr(ir_.CreateICmpNE(next, end), body, after);
    continue_in(after);
  }

  void lower(const loop::While& loop, const Instruction& at) {
    llvm::BasicBlock* body = append_block(ir_);
    llvm::BasicBlock* after = append_block(ir_);
    ir_.CreateCondBr(operand(at, 0), body, after);
    continue_in(body);
    indices_.enter_loop();
    lower(loop.body);
    indices_.leave_loop();
    ir_.CreateCondBr(operand(at, 0), body, after);
    continue_in(after);
  }

  void lower(const loop::If& branch, const Instruction& at) {
    llvm::BasicBlock* then_block = append_block(ir_);
    llvm::BasicBlock* after = append_block(ir_);
    llvm::BasicBlock* else_block = branch.else_block.empty() ? after : append_block(ir_);
    ir_.CreateCondBr(operand(at, 0), then_block, else_block);
    const auto lower_side = [&](llvm::BasicBlock* start, const loop::Block& block) {
      continue_in(start);
      lower(block);
      ir_.CreateBr(after);
    };
    lower_side(then_block, branch.then_block);
    if (else_block != after) lower_side(else_block, branch.else_block);
    continue_in(after);
  }

  void lower(const loop::Fail& failure, const Instruction& at) {
    Value* status = ir_.getInt32(failure.code - first_failure_);
    if (first_status_ != nullptr) status = ir_.CreateAdd(first_status_, status);
    if (!at.operands.empty() && !is_standalone(*function_.getParent())) {
      call_service(offsetof(runtime::Services, report), ir_.getVoidTy(), {status, operand(at, 0)});
    }
    return_if(ir_.getTrue(), status);
  }

  void lower(const loop::Poll&, const Instruction&) {
    if (iterations_ == nullptr) {
      iterations_ = allocate_on_stack(ir_, ir_.getInt64Ty());
      IrBuilder(iterations_->getParent(), std::next(iterations_->getIterator()))
          .CreateStore(ir_.getInt64(0), iterations_);
    }
    Value* iterations =
        ir_.CreateAdd(ir_.CreateLoad(ir_.getInt64Ty(), iterations_), ir_.getInt64(1));
    ir_.CreateStore(iterations, iterations_);
    llvm::BasicBlock* ask = append_block(ir_);
    llvm::BasicBlock* after = append_block(ir_);
    ir_.CreateCondBr(ir_.CreateIsNull(ir_.CreateAnd(iterations, iterations_per_poll - 1)), ask,
                     after, llvm::MDBuilder(ir_.getContext()).createUnlikelyBranchWeights());
    continue_in(ask);
    try_service(offsetof(runtime::Services, poll), {});
    ir_.CreateBr(after);
    continue_in(after);
  }

  void lower(const loop::Call& call, const Instruction&) {
    ir_.CreateCall(declare_routine(call.routine), arguments(call.buffers, call.integers));
  }

  void lower(const loop::Launch& launch, const Instruction&) {
    std::vector<Value*> values = arguments(launch.buffers, launch.integers);
    const std::optional<int> first = loop::first_failure(program_.routines[launch.routine]);
    if (first && !program_.is_for_gpu) values.push_back(ir_.getInt64(*first));
    Value* words = pack(values);
    Value* tasks = indices_.evaluate(launch.tasks);
    if (program_.is_for_gpu) {
      try_service(offsetof(runtime::Services, enqueue),
                  {ir_.getInt32(launch.routine), words, tasks, ir_.getInt32(launch.site)});
    } else {
      try_service(offsetof(runtime::Services, launch),
                  {declare_routine(launch.routine), words, tasks, ir_.getInt32(launch.site)});
    }
  }

  void lower(const loop::NativeCall& call, const Instruction&) {
    Value* words = pack(arguments(call.buffers, call.integers));
    try_service(offsetof(runtime::Services, call_native),
                {ir_.getInt32(call.function), words, ir_.getInt32(call.site)});
  }

  void lower(const loop::Fetch& fetch, const Instruction& at) {
    loop::Address source = fetch.address;
    if (program_.is_for_gpu) {
      Value* word = allocate_on_stack(ir_, ir_.getInt64Ty());
      try_service(offsetof(runtime::Services, fetch),
                  {word, memory_.pointer(source), ir_.getInt64(byte_size(source.buffer.dtype))});
      source = {{.dtype = source.buffer.dtype}, 0};
      memory_.bind(source.buffer, word);
    }
    give(at, memory_.load(source, 1, nullptr));
  }

  void lower(const loop::Copy& copy, const Instruction&) {
    const std::vector<Value*> values = arguments({copy.to, copy.from}, {copy.bytes});
    if (program_.is_for_gpu) {
      try_service(offsetof(runtime::Services, copy), values);
    } else {
      ir_.CreateMemCpy(values[0], {}, values[1], {}, values[2]);
    }
  }

  void lower(const loop::Allocate& allocate, const Instruction&) {
    take_memory(allocate.buffer, offsetof(runtime::Services, allocate),
                {indices_.evaluate(allocate.bytes), ir_.getInt32(allocate.output)});
  }

  void lower(const loop::Reserve& reserve, const Instruction&) {
    take_memory(reserve.buffer, offsetof(runtime::Services, reserve),
                arguments({}, {reserve.bytes, reserve.slot, reserve.kept}));
  }

  void lower(const loop::SameMemory& same, const Instruction& at) {
    const std::vector<Value*> places = arguments({same.left, same.right}, {});
    give(at, ir_.CreateICmpEQ(places[0], places[1]));
  }

  void lower(const loop::Journal& journal, const Instruction&) {
    take_memory(journal.buffer, offsetof(runtime::Services, journal),
                arguments({journal.table}, {journal.runs, journal.run_bytes}));
  }

  void take_memory(const loop::Buffer& buffer, std::size_t service, std::vector<Value*> values) {
    Value* start = call_service(service, ir_.getPtrTy(), std::move(values));
    return_if(ir_.CreateIsNull(start), ir_.getInt32(loop::out_of_memory));
    memory_.bind(buffer, start);
  }

  /// Keeps the blocks in the order of the source.
  void continue_in(llvm::BasicBlock* block) {
    block->moveAfter(ir_.GetInsertBlock());
    ir_.SetInsertPoint(block);
  }

  void return_if(Value* condition, Value* status) {
    llvm::BasicBlock* leave = append_block(ir_);
    llvm::BasicBlock* stay = append_block(ir_);
    ir_.CreateCondBr(condition, leave, stay);
    IrBuilder(leave).CreateRet(status);
    continue_in(stay);
  }

  std::vector<Value*> arguments(const std::vector<loop::Address>& buffers,
                                const std::vector<sym::Expr>& integers) {
    std::vector<Value*> values;
    values.reserve(buffers.size() + integers.size());
    for (const loop::Address& address : buffers) values.push_back(memory_.pointer(address));
    for (const sym::Expr& integer : integers) values.push_back(indices_.evaluate(integer));
    return values;
  }

  /// Stores `values` in the one array that all launches share, which grows to fit.
  Value* pack(const std::vector<Value*>& values) {
    llvm::Type* word = ir_.getInt64Ty();
    llvm::Type* array = llvm::ArrayType::get(word, values.size());
    if (launch_words_ == nullptr) launch_words_ = allocate_on_stack(ir_, array);
    if (launch_words_->getAllocatedType()->getArrayNumElements() < values.size()) {
      launch_words_->setAllocatedType(array);
    }
    for (std::size_t position = 0; position < values.size(); ++position) {
      ir_.CreateStore(values[position], ir_.CreateConstGEP1_64(word, launch_words_, position));
    }
    return launch_words_;
  }

  /// Calls the function at `offset` in the table of services, which is the last parameter.
  Value* call_service(std::size_t offset, llvm::Type* result, std::vector<Value*> values) {
    const unsigned services = function_.arg_size() - 1;
    values.insert(values.begin(), function_.getArg(services));
    std::vector<llvm::Type*> types(values.size());
    std::ranges::transform(values, types.begin(), &Value::getType);
    Value* callee = load_word(ir_.getPtrTy(), services, offset / sizeof(void*));
    return ir_.CreateCall(llvm::FunctionType::get(result, types, false), callee, values);
  }

  /// The same, for a service that gives a status: the routine ends with any but 0.
  void try_service(std::size_t offset, std::vector<Value*> values) {
    Value* status = call_service(offset, ir_.getInt32Ty(), std::move(values));
    return_if(ir_.CreateIsNotNull(status), status);
  }

  const loop::Program& program_;
  const std::vector<std::string>& symbols_;
  const Target& target_;
  llvm::Function& function_;
  IrBuilder ir_;
  Indices indices_;
  Memory memory_;
  std::unordered_map<int, Slot> slots_;
  llvm::AllocaInst* launch_words_ = nullptr;
  /// In a kernel that can fail: its first code in this program, and in the one that launches it.
  int first_failure_ = 0;
  Value* first_status_ = nullptr;
  /// Counts for all the loops that poll, so that short ones nested deeply do too.
  llvm::AllocaInst* iterations_ = nullptr;
};

}  // namespace

void lower_host(const loop::Program& program, const std::vector<std::string>& symbols,
                const Target& target, LLVMModuleRef module) {
  llvm::Function* function = declare(program.host, entry_symbol, *llvm::unwrap(module));
  Lowering(program, symbols, target, *function).define(program.host);
}

void lower_routine(const loop::Program& program, const std::vector<std::string>& symbols,
                   int position, const Target& target, LLVMModuleRef module) {
  llvm::Function* function =
      declare(program.routines[position], symbols[position], *llvm::unwrap(module));
  function->setSection(".text." + function->getName().str());
  Lowering(program, symbols, target, *function).define(program.routines[position]);
}

}  // namespace plait::backend
