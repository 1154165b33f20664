#pragma once

// LLVM's C interface is all that generating and loading code needs, and its headers compile in a
// fraction of the time of the C++ ones.

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/Target.h>

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace plait::backend {

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

template <class Object>
Owned<Object> own(Object* object, void (*dispose)(Object*)) {
  return {object, dispose};
}

inline std::string take_message(char* message) { return own(message, LLVMDisposeMessage).get(); }

/// Throws if there is an `error`.
inline void check(LLVMErrorRef error, std::string_view action) {
  if (error == nullptr) return;
  fail("cannot {}: {}", action, own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
}

inline void register_targets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();  // For `cpuid`, which has no intrinsic.
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

}  // namespace plait::backend
