#pragma once

#include <optional>
#include <vector>

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::gpu {

using Launches = std::vector<KernelLaunch>;

Launches generate(const Plan& plan, const Kernel& kernel, Library& library);

/// The launches of one kernel, as they are written.
class Launcher {
 public:
  Launcher(const Plan& fused_plan, const Kernel& fused, Library& shared)
      : plan(fused_plan), kernel(fused), library(shared), target(shared.target().gpu.value()) {}

  const Plan& plan;
  const Kernel& kernel;
  Library& library;
  const GpuTarget& target;
  Launches launches;

  [[nodiscard]] KernelWriter new_writer() const;
  /// `emit` writes a body, and gives the number of its work groups.
  void add(const char* name, const std::function<Expr(KernelWriter&)>& emit);
  /// Adds all that the kernel needs, by its kind.
  void add_kernel();
};

/// Elementwise work: each item has an element, or a few neighbours.
Expr emit_map(KernelWriter& writer);
/// Reductions over rows with the work around them, as in softmax and the norms.
Expr emit_rows(KernelWriter& writer);
/// A pool or a depthwise convolution.
Expr emit_window(KernelWriter& writer);
Expr emit_cumulate(KernelWriter& writer);
Expr emit_sort(KernelWriter& writer);

/// A contraction, or a convolution as an implicit product, in tiles. If those are too few to fill
/// the GPU they share out the depth, and a second launch adds up their sums.
void add_product(Launcher& launcher);
/// The same by the GPU's library; false if the product is too small for that, or not plain.
bool try_to_add_blas_product(Launcher& launcher);
/// Flash attention: its scores never leave local memory.
void add_attention(Launcher& launcher);
/// Its backward op, likewise.
void add_attention_backward(Launcher& launcher);
/// The new elements of a scatter or of an update of a slice.
void add_scatter(Launcher& launcher);

}  // namespace plait::schedule::gpu
