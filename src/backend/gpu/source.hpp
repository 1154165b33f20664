#pragma once

// Loop IR to the source of a GPU's kernels. The text is the same for OpenCL and CUDA: only the
// prelude before it differs.

#include <string>

#include "loop/program.hpp"
#include "runtime/gpu.hpp"

namespace plait::backend::gpu {

/// The image is the source. Throws `Error` if `target` lacks a dtype that the kernels need.
runtime::GpuCode print_kernels(const loop::Program& program, const GpuTarget& target);

}  // namespace plait::backend::gpu
