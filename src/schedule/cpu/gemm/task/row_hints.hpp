#pragma once

// What the microkernel prefetches for the code that runs after it.

#include "schedule/cpu/gemm/microkernel.hpp"
#include "schedule/cpu/gemm/task/gemm_task.hpp"

namespace plait::schedule::cpu {

/// Neighbouring rows stand for all, which is wrong only at the ends of an image's lines.
class RowHints {
 public:
  /// For a `task` of more than one row, of which the first is at `first_row`.
  RowHints(KernelWriter& writer, const Product& product, const GemmTask& task, Index first_row);

  /// What an epilogue in that `order` will touch for `panel`. It leaves room for one more hint,
  /// unless the kernel stores values on the way to its root.
  [[nodiscard]] std::vector<RowHint> of_epilogue(const Expr& panel,
                                                 const EpilogueOrder& order) const;
  /// A part of the next task's left operand, another for each `panel`.
  [[nodiscard]] RowHint of_next_task(const Expr& panel) const;

 private:
  KernelWriter& writer_;
  const Product& product_;
  const GemmTask& task_;
  /// Of a panel, as the microkernel counts it.
  int width_;
  Index row_;
  Index next_row_;
};

/// All the cache lines of a panel's row if the result is too large for the caches, and otherwise 0.
Expr lines_to_prefetch(const Kernel& kernel, const Product& product, const Target& target);

}  // namespace plait::schedule::cpu
