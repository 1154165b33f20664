#pragma once

#include <llvm-c/TargetMachine.h>

#include <string>
#include <vector>

#include "backend/llvm/x86/code.hpp"

namespace plait::backend::x86 {

/// A function on physical registers, with its labels and jumps among the instructions.
struct Listing {
  std::string name;
  std::vector<Instruction> code;
  int labels = 0;
  std::vector<std::string> symbols;
  std::string pool;
};

/// An object file or its text, by LLVM's assembler. Each function has a section of its own, which
/// ends with its pool.
std::string assemble(const std::vector<Listing>& functions, LLVMCodeGenFileType form);

}  // namespace plait::backend::x86
