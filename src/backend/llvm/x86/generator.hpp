#pragma once

// A code generator of our own for x86-64 with AVX2 or AVX-512, which takes a tenth of the time of
// LLVM's. Schedules have vectorized, unrolled and ordered their instructions already, so little is
// left but to select instructions and allocate registers:
//
//     LLVM IR ─> hoisting, counters ─> select ─> tidy ─> allocate ─> LLVM's assembler
//
// It starts from the same IR as LLVM's generator, so what an operation means is written only once,
// and the two give the same bits, but for a NaN's sign and payload. A routine that it would not
// compile as well, it declines.

#include <llvm-c/TargetMachine.h>

#include <functional>
#include <map>
#include <string>

#include "target/target.hpp"

namespace plait::backend::x86 {

bool can_generate_for(const Target& target);

struct Generated {
  /// An object file or its text; empty if all was declined.
  std::string file;
  /// The names of the functions that are not in it, each with the reason.
  std::map<std::string, std::string> declined;
};

/// Of the functions that `lower` adds to a module: a host routine, or else kernels and helpers.
Generated generate(const Target& target, const std::function<void(LLVMModuleRef)>& lower,
                   bool is_host, LLVMCodeGenFileType form);

}  // namespace plait::backend::x86
