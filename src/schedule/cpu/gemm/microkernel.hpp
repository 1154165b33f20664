#pragma once

// The inner loops of every matrix product: a block of rows times one panel. They are a helper that
// all kernels of a program share, and they leave their sums in scratch memory for any epilogue.

#include "schedule/cpu/gemm/panel_reader.hpp"
#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::cpu {

/// Steps for each iteration of the innermost loop. A length that is a known multiple of it runs
/// faster.
inline constexpr int unroll_factor = 4;

/// What the helper is specialized for.
struct PanelKind {
  /// Of the sums.
  DType dtype;
  /// The columns of a panel, and how many, in whole vectors, are wanted. If that is more, they go
  /// on in the next panels.
  int width;
  int wanted;
  /// The most rows that a tile can have.
  int height;
  Coding coding = {};
  /// Off where all that it reads and writes is in cache.
  bool prefetches = true;
};

/// Memory that is needed soon: a cache line for each row, which that row's tile prefetches.
struct RowHint {
  loop::Address start;
  Expr stride;
};
inline constexpr std::size_t most_row_hints = 3;

/// The depth is `runs` runs of `length` steps. The left operand's element for a row at position
/// `k` of a run is at `row_offsets[row] + run_offsets[run] + k * stride`.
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
  /// From `panel` to what the next call reads, which is prefetched.
  Expr ahead;

  std::vector<loop::Address> tables = {};
  /// From one panel to the next, and likewise in the tables, if several are wanted.
  Expr panel_stride = 0;
  Expr table_stride = 0;

  std::vector<RowHint> hints = {};
};

void multiply_panel(KernelWriter& writer, const PanelKind& kind, const PanelCall& call);

/// Writes what `call` would read of a narrow panel to `wide`, as a plain one.
void widen_panel(KernelWriter& writer, const PanelKind& kind, const PanelCall& call,
                 loop::Buffer wide);

}  // namespace plait::schedule::cpu
