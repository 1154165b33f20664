#pragma once

#include <llvm-c/TargetMachine.h>

namespace llvm {
class DominatorTree;
}

namespace plait::backend {

/// Runs function passes, given in the syntax of `opt`: "function(mem2reg,dce)". Only the passes
/// that `add_pass` lists are linked in. Without a `machine`, they go by general costs.
void run_passes(LLVMModuleRef module, const char* passes, LLVMTargetMachineRef machine = nullptr);

/// Replaces scalar arithmetic with an equal instruction that dominates it. LLVM's own passes for
/// this take quadratic time on a host routine, which has a block for each launch.
void merge_repeats(const llvm::DominatorTree& dominators);

/// All that the host routine needs, as each of its instructions runs about once.
void tidy_host(LLVMModuleRef module);

}  // namespace plait::backend
