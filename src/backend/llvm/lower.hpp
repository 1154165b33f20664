#pragma once

// From the loop IR to LLVM IR. Each function adds to a module; a routine that is used there and
// not lowered into it stays an external symbol. If the module has a name, every symbol starts with
// that, and is hidden.

#include <llvm-c/Types.h>

#include <string>
#include <vector>

#include "loop/program.hpp"
#include "target/target.hpp"

namespace plait::backend {

/// The host routine's name in object code.
inline constexpr const char* entry_symbol = "plait_entry";

/// `symbols` are the names of `program.routines` in object code.
void lower_host(const loop::Program& program, const std::vector<std::string>& symbols,
                const Target& target, LLVMModuleRef module);
/// The kernel or helper at `position` in `program.routines`. It gets a section of its own, so that
/// it can be taken out of the object file alone.
void lower_routine(const loop::Program& program, const std::vector<std::string>& symbols,
                   int position, const Target& target, LLVMModuleRef module);

}  // namespace plait::backend
