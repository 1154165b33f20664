#include "backend/llvm/c_api.hpp"

#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm/Support/ErrorHandling.h>

#include <array>
#include <mutex>
#include <new>

namespace plait::backend {
namespace {

void throw_bad_alloc(void*, const char*, bool) { throw std::bad_alloc(); }

void throw_error(void*, const char* reason, bool) { fail("cannot generate code: {}", reason); }

}  // namespace

void start_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    // These are the handlers of Plait's own copy of LLVM, and of no other in the process.
    llvm::install_bad_alloc_error_handler(throw_bad_alloc);
    llvm::install_fatal_error_handler(throw_error);
    // Only x86 has this pass, and its cores reorder by themselves. It takes a twentieth of
    // compiling.
    const std::array options = {"plait", "-post-RA-scheduler=false"};
    LLVMParseCommandLineOptions(options.size(), options.data(), "");
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

}  // namespace plait::backend
