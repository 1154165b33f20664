#pragma once

namespace llvm {
class Loop;
}

namespace plait::backend::x86 {

/// Throws `Declined` for an innermost loop with work that LLVM does better, by 10 to 50%, as it
/// rewrites what our generator takes as it comes.
void leave_to_llvm_if_better(const llvm::Loop& loop);

}  // namespace plait::backend::x86
