#include "backend/llvm/machine.hpp"

#include <llvm-c/IRReader.h>

#include "backend/llvm/passes.hpp"

namespace plait::backend {
namespace {

Owned<LLVMOpaqueTargetMachine> make_machine(const Target& target, LLVMCodeGenOptLevel effort) {
  start_llvm();
  LLVMTargetRef architecture = nullptr;
  char* message = nullptr;
  if (LLVMGetTargetFromTriple(target.triple.c_str(), &architecture, &message) != 0) {
    fail("cannot generate code for \"{}\": {}", target.triple, take_message(message));
  }
  // LLVM would split a `vpdpwssd` in two to shorten its latency, which a microkernel hides anyway.
  const bool has_vnni = target.has_feature("avx512vnni") || target.has_feature("avxvnni");
  const std::string features = target.features + (has_vnni ? ",+fast-dpwssd" : "");
  return own(LLVMCreateTargetMachine(architecture, target.triple.c_str(), target.cpu.c_str(),
                                     features.c_str(), effort, LLVMRelocPIC, LLVMCodeModelSmall),
             LLVMDisposeTargetMachine);
}

}  // namespace

Machine::Machine(const Target& target, LLVMCodeGenOptLevel effort)
    : machine_(make_machine(target, effort)) {}

Owned<LLVMOpaqueModule> Machine::new_module(const std::string& name) const {
  LLVMContextSetDiscardValueNames(context_.get(), 1);
  return adopt(LLVMModuleCreateWithNameInContext(name.c_str(), context_.get()));
}

Owned<LLVMOpaqueModule> Machine::parse_module(const std::string& text) const {
  LLVMContextSetDiscardValueNames(context_.get(), 0);
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(text.data(), text.size(), "plait");
  LLVMModuleRef module = nullptr;
  char* message = nullptr;
  if (LLVMParseIRInContext(context_.get(), buffer, &module, &message) != 0) {
    fail("cannot generate code: {}", take_message(message));
  }
  return adopt(module);
}

void Machine::run_passes(LLVMModuleRef module, const char* passes) const {
  backend::run_passes(module, passes, machine_.get());
}

std::string Machine::emit(LLVMModuleRef module, LLVMCodeGenFileType form) const {
  char* message = nullptr;
  LLVMMemoryBufferRef buffer = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module, form, &message, &buffer) != 0) {
    fail("cannot generate code: {}", take_message(message));
  }
  const auto owner = own(buffer, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

Owned<LLVMOpaqueModule> Machine::adopt(LLVMModuleRef module) const {
  const auto layout = own(LLVMCreateTargetDataLayout(machine_.get()), LLVMDisposeTargetData);
  LLVMSetTarget(module, take_message(LLVMGetTargetMachineTriple(machine_.get())).c_str());
  LLVMSetModuleDataLayout(module, layout.get());
  return own(module, LLVMDisposeModule);
}

}  // namespace plait::backend
