#pragma once

// The microkernel: the inner loops of every GEMM, which multiply a block of rows by one panel, a
// register tile at a time. It is a helper that all kernels of a program share, and it leaves its
// sums in scratch memory for any epilogue.

#include "schedule/cpu/gemm/panel_reader.hpp"
#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::cpu {

/// Steps for each iteration of the innermost loop. A length that is a known multiple of it runs
/// faster.
inline constexpr int unroll_factor = 4;

/// What the helper is specialized for.
struct Microkernel {
  /// Of the sums.
  DType dtype;
  /// The columns of a panel.
  int width;
  /// The columns that the microkernel computes, a multiple of the vector width. A single row takes
  /// several panels at once, to have enough independent sums.
  int columns;
  /// The most rows that a tile can have.
  int height;
  PanelFormat format = {};
  /// Off where all that it reads and writes is in cache.
  bool prefetches = true;
  /// Whether the panel is some columns of a wider matrix, whose steps are `step_stride` apart.
  bool is_strided = false;
};

/// Memory that is needed soon: some cache lines for each row, which that row's tile prefetches.
/// Rows come in groups of a panel's width, so that a transposed result can have a hint too.
struct RowHint {
  loop::Address start;
  Expr stride;
  Expr group_stride;
};
inline constexpr std::size_t most_row_hints = 3;

/// What the next block of K reads of a left operand whose rows are neighbours in memory. The CPU's
/// own prefetcher does not follow that, so each tile prefetches its share as it goes through its
/// steps. Rows and segments have offsets from `start` as they have from the call's `left`.
struct UpcomingLeft {
  loop::Address start;
  loop::Buffer row_offsets;
  Expr step_stride;
};

/// K is `segments` segments of `length` steps. A segment is a stretch along which the left operand
/// has one stride, such as one line of a convolution's window, or a block of quantized weights. The
/// left operand's element for a row at position `k` of a segment is at
/// `row_offsets[row] + segment_offsets[segment] + k * stride`. If it is rounded, those offsets
/// count whole segments, and are the places of their entries in `left_tables`.
struct MicrokernelCall {
  loop::Address left;
  loop::Buffer row_offsets;
  loop::Buffer segment_offsets;
  loop::Address panel;
  loop::Address sums;

  Expr rows;
  Expr segments;
  Expr length;
  Expr stride;
  /// From one row of `sums` to the next.
  Expr sums_stride;
  /// 0 to overwrite the sums; more to add to them.
  Expr accumulate;
  /// From `panel` to what the next call reads, which is prefetched.
  Expr ahead;

  std::vector<loop::Address> tables = {};
  /// From one panel to the next, and likewise in the tables, if it takes several.
  Expr panel_stride = 0;
  Expr table_stride = 0;
  Expr step_stride = 0;

  std::vector<RowHint> hints = {};
  Expr hinted_lines = 1;
  std::vector<loop::Address> left_tables = {};
  std::optional<UpcomingLeft> upcoming = std::nullopt;
};

void multiply_panel(KernelWriter& writer, const Microkernel& kind, const MicrokernelCall& call);

/// Writes what `call` would read of a panel of codes to `wide`, in the format `unpacked()`.
void unpack_panel(KernelWriter& writer, const Microkernel& kind, const MicrokernelCall& call,
                  loop::Buffer wide);

}  // namespace plait::schedule::cpu
