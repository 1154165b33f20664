#pragma once

#include "backend/llvm/x86/allocate/contents.hpp"
#include "backend/llvm/x86/allocate/moves.hpp"

namespace plait::backend::x86 {

/// A block on physical registers.
struct AllocatedBlock {
  /// A value that is defined before `code[end]`, and must be stored there if it gets a slot.
  struct Definition {
    std::size_t end;
    Location location;
  };

  std::vector<Instruction> code;
  std::vector<Definition> definitions;
  /// What each edge does on its way.
  std::vector<std::vector<Instruction>> moves;
};

/// Register allocation, in one pass over the blocks, after Braun and Hack ("Register Spilling and
/// Live-Range Splitting for SSA-Form Programs"). When a bank is full, the value whose next use is
/// furthest away gives way. That costs nothing on the spot: a value that is ever read from its home
/// is stored once, where it is defined.
std::vector<AllocatedBlock> allocate(const Function& function, Opcodes& opcodes, Mover& mover);

}  // namespace plait::backend::x86
