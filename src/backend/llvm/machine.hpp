#pragma once

#include <llvm-c/TargetMachine.h>

#include <string>

#include "backend/llvm/c_api.hpp"
#include "target/target.hpp"

namespace plait::backend {

/// LLVM's code generator for a target, with a context of its own. Two can work at the same time.
class Machine {
 public:
  Machine(const Target& target, LLVMCodeGenOptLevel effort);

  [[nodiscard]] Owned<LLVMOpaqueModule> new_module(const std::string& name) const;
  /// From LLVM's text form.
  [[nodiscard]] Owned<LLVMOpaqueModule> parse_module(const std::string& text) const;

  void run_passes(LLVMModuleRef module, const char* passes) const;
  [[nodiscard]] std::string emit(LLVMModuleRef module, LLVMCodeGenFileType form) const;

 private:
  [[nodiscard]] Owned<LLVMOpaqueModule> adopt(LLVMModuleRef module) const;

  Owned<LLVMOpaqueTargetMachine> machine_;
  Owned<LLVMOpaqueContext> context_ = own(LLVMContextCreate(), LLVMContextDispose);
};

}  // namespace plait::backend
