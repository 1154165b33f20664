#pragma once

#include <llvm/Config/llvm-config.h>
#include <llvm/TargetParser/Triple.h>

#include <string>

namespace plait::backend {

/// What `llvm::Target` and its registry take for a triple.
#if LLVM_VERSION_MAJOR >= 22
using TripleArgument = llvm::Triple;
#else
using TripleArgument = std::string;
#endif

}  // namespace plait::backend
