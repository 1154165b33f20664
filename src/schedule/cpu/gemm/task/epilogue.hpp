#pragma once

#include "schedule/cpu/gemm/task/gemm_task.hpp"

namespace plait::schedule::cpu {

/// Computes and stores the kernel's outputs from the sums of `task`, while those are in cache.
void run_epilogue(KernelWriter& writer, const Product& product, const GemmTask& task,
                  const EpilogueOrder& order);

}  // namespace plait::schedule::cpu
