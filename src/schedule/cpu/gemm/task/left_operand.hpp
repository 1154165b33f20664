#pragma once

// A GEMM's left operand is read in place, through tables of offsets for its rows and for the
// segments of K. A convolution is only a choice of those offsets.

#include "schedule/cpu/gemm/microkernel.hpp"
#include "schedule/cpu/gemm/task/gemm_task.hpp"

namespace plait::schedule::cpu {

/// K as `count()` segments of `length` steps, along which the left operand has one stride.
struct Segments {
  Shape axes;
  Expr length = 1;
  Expr stride = 1;
  /// If the left operand is rounded, a segment is a block of this size. Its offsets then count
  /// blocks, and so serve the scales too.
  std::int64_t unit = 1;

  [[nodiscard]] Expr count() const { return product(axes); }
};

/// Takes as many trailing axes of K into one segment as the left operand lays out evenly. A segment
/// has one row of scales, so with quantized weights it is just the last axis.
Segments find_segments(KernelWriter& writer, const Product& product, const PanelFormat& format);

loop::Address left_address(KernelWriter& writer, const Product& product, const Index& batch,
                           const Index& row);

class LeftOperand {
 public:
  /// For blocks of K of at most `most_segments` segments and `most_steps` steps.
  LeftOperand(KernelWriter& writer, const Product& product, const GemmTask& task,
              const Segments& segments, const Expr& most_segments, std::int64_t most_steps);

  /// Whether it is read from a copy, which is made for each block of K.
  [[nodiscard]] bool is_packed() const { return packed_.has_value(); }
  /// The index of the task's first row.
  [[nodiscard]] const Index& first_row() const { return first_row_; }

  /// These get ready for a block of K.
  void enter_segments(const Range& segments);
  void enter_steps(const Range& steps);

  /// Fills in the part of `call` that says where to read, from position `k` of each segment on.
  void describe(MicrokernelCall& call, const Expr& k) const;
  /// For a call on these `segments` and `steps`. Absent unless its rows are neighbours in memory.
  /// Unless `is_wanted` is 1, it names only what the call reads anyway.
  [[nodiscard]] std::optional<UpcomingLeft> upcoming(const Range& segments, const Range& steps,
                                                     const Expr& is_wanted) const;

 private:
  /// Whether rows that follow each other in a line have neighbouring elements, or blocks of codes.
  [[nodiscard]] bool has_neighbouring_rows() const;
  [[nodiscard]] bool should_pack() const;
  /// Of its first step from the first of all.
  [[nodiscard]] Expr offset_of_segment(const Expr& segment) const;

  KernelWriter& writer_;
  const Product& product_;
  const GemmTask& task_;
  const Segments& segments_;
  std::int64_t most_steps_;
  int line_;
  RowLines lines_;
  loop::Buffer row_offsets_;
  loop::Buffer segment_offsets_;
  /// The offsets of the rows in the operand itself, if it is prefetched.
  std::optional<loop::Buffer> source_offsets_;
  /// [cache line of rows][step][row].
  std::optional<loop::Buffer> packed_;
  Index first_row_;
};

}  // namespace plait::schedule::cpu
