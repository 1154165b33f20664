#pragma once

// NVRTC, which needs no GPU. Both throw `Error` if it is missing.

#include <string>

namespace plait::backend::cuda {

std::string compiler_version();

/// Machine code for a compute capability, such as 90. For one that is newer than NVRTC it is PTX,
/// which the driver finishes.
std::string compile_source(const std::string& source, int capability);

}  // namespace plait::backend::cuda
