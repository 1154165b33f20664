#pragma once

// The cache of single kernels, which serves the programs that are not in the cache as a whole.
//
// A kernel's key is a hash of its loops, the keys of the helpers that it calls, the target and the
// build of Plait. Its symbol in object code is that key, so code from any program links with any
// other. The kernels that one compilation makes go into one file, and an index tells which file has
// which kernel. A file and an LLVM module for each kernel would slow every first compilation.

#include "backend/llvm/backend.hpp"

namespace plait::driver::cache {

/// As `backend::generate_objects`. With `use_cache`, it compiles only the host routine and the
/// kernels that the user's cache lacks, and adds those to it.
backend::ObjectCode generate_objects(const loop::Program& program, const Target& target,
                                     bool use_cache);

}  // namespace plait::driver::cache
