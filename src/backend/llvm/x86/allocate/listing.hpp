#pragma once

#include "backend/llvm/x86/assemble.hpp"
#include "backend/llvm/x86/opcodes.hpp"

namespace plait::backend::x86 {

/// Allocates registers, and adds the frame, the spills, the moves of the edges and the jumps.
Listing list_on_physical_registers(Function function, Opcodes& opcodes);

}  // namespace plait::backend::x86
