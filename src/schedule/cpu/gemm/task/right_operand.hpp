#pragma once

// Where the microkernel finds a GEMM's right operand: in packed panels, or in a matrix as it lies.

#include "schedule/cpu/gemm/microkernel.hpp"
#include "schedule/cpu/gemm/task/gemm_task.hpp"

namespace plait::schedule::cpu {

class RightOperand {
 public:
  /// K has so many `steps`, and a block of it at most `most_steps`.
  RightOperand(KernelWriter& writer, const Product& product, const GemmTask& task,
               const Expr& steps, std::int64_t most_steps);

  /// Fills in the part of `call` that says where to read `count` panels, from `panel` and `step`
  /// on, and what the next call will read.
  void describe(MicrokernelCall& call, const Expr& panel, int count, const Expr& step) const;

  /// `call`, for a last panel of so many `columns`. Packing has filled that with zeros, but a
  /// matrix may end within a vector, and is then read from a copy.
  [[nodiscard]] MicrokernelCall in_whole_vectors(MicrokernelCall call, const Expr& columns) const;

  /// Runs `multiply` with `call`, which is for a whole panel; or, if many rows will read that from
  /// a matrix in cache, with a call that reads a copy.
  void with_whole_panel(const MicrokernelCall& call,
                        const std::function<void(const MicrokernelCall&)>& multiply) const;

 private:
  [[nodiscard]] MicrokernelCall on_copy(MicrokernelCall call, std::int64_t vectors) const;

  KernelWriter& writer_;
  const Product& product_;
  const GemmTask& task_;
  int lanes_;
  Expr steps_;
  Expr step_stride_;
  Expr panel_stride_;
  /// For one panel of a matrix.
  std::optional<loop::Buffer> copy_;
};

}  // namespace plait::schedule::cpu
