#pragma once

// A depthwise convolution whose kernel is as large as an image, and whose result is a few pixels:
// the gradient of a depthwise layer's weights. Threads cannot share out so small a result, so they
// share out the kernel, and a second launch adds their sums.

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::cpu {

bool has_long_kernel(const Kernel& kernel);

/// The two launches. Each gives the number of its tasks.
Expr emit_long_kernel_parts(KernelWriter& writer);
Expr emit_long_kernel_totals(KernelWriter& writer);

}  // namespace plait::schedule::cpu
