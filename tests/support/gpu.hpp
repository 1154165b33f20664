#pragma once

#include <plait/device.hpp>

#include "support/comparison.hpp"

namespace plait::test {

/// OpenCL, unless PLAIT_TEST_GPU is "cuda".
Device gpu_device();

Variant for_gpu();
/// The same device, with the schedule for one of 132 compute units, which shares more work out.
Variant for_large_gpu();
/// With the schedule for one whose groups have 32 items.
Variant for_small_gpu();

/// Expects NVRTC to compile the kernels that `options` give for `f`.
void expect_to_compile_for_cuda(const ir::Function& f, driver::Options options);

}  // namespace plait::test
