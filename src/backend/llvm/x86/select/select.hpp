#pragma once

#include "backend/llvm/x86/opcodes.hpp"

namespace llvm {
class Function;
}

namespace plait::backend::x86 {

/// Instruction selection, in the order of the source. Throws `Declined` for all that it would not
/// do as well as LLVM, such as arithmetic on narrow integers.
Function select(llvm::Function& source, bool has_avx512, Opcodes& opcodes);

}  // namespace plait::backend::x86
