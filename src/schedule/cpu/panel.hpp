#pragma once

// The inner loops of every matrix product: a block of rows times one panel. They are a helper that
// all kernels of a program share, and they leave their sums in scratch memory for any epilogue.

#include "schedule/kernel_writer.hpp"

namespace plait::schedule::cpu {

/// What the helper is specialized for.
struct PanelKind {
  DType dtype;
  /// The columns of a panel, and how many, in whole vectors, are wanted. If that is more, they go
  /// on in the next panels.
  int width;
  int wanted;
  /// The most rows that a tile can have.
  int height;
};

/// The depth is `runs` runs of `length` steps. The left operand's element for a row at step `k` of
/// a run is at `row_offsets[row] + run_offsets[run] + k * stride`.
struct PanelCall {
  loop::Address left;
  loop::Buffer row_offsets;
  loop::Buffer run_offsets;
  loop::Address panel;
  loop::Address sums;

  Expr rows;
  Expr runs;
  Expr length;
  Expr stride;
  /// From one row of `sums` to the next.
  Expr sums_stride;
  /// 0 to overwrite the sums; more to add to them.
  Expr accumulate;
  /// From `panel` to the one that is needed next. It is prefetched, unless it is wanted too.
  Expr ahead;
};

void multiply_panel(KernelWriter& writer, const PanelKind& kind, const PanelCall& call);

}  // namespace plait::schedule::cpu
