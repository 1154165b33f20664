#pragma once

// Kernels that are an algorithm rather than a loop nest: `ir::Sort`, and the composites of
// ops/algorithms.hpp. Each generator gives the number of its tasks.

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::cpu {

std::vector<KernelLaunch> generate_algorithm(const Plan& plan, const Kernel& kernel,
                                             Library& library);

/// A sort has vectors along its lines or across them. Its extents decide, perhaps only at run time,
/// and the other way has no tasks.
Expr emit_sort_along_lines(KernelWriter& writer);
Expr emit_sort_across_lines(KernelWriter& writer);

/// The two launches of an FFT.
Expr emit_fourier_tables(KernelWriter& writer);
Expr emit_fourier_transforms(KernelWriter& writer);

Expr emit_suppression(KernelWriter& writer);
Expr emit_true_positions(KernelWriter& writer);
Expr emit_determinants(KernelWriter& writer);
Expr emit_inverses(KernelWriter& writer);
Expr emit_linear_attention(KernelWriter& writer);

}  // namespace plait::schedule::cpu
