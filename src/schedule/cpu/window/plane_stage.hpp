#pragma once

#include <vector>

#include "schedule/cpu/window/totals.hpp"
#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// One axis of a window, of which all but the padding is known.
struct FixedAxis {
  explicit FixedAxis(const ir::WindowAxis& axis);

  /// From the first tap to the last.
  [[nodiscard]] std::int64_t reach() const { return (kernel - 1) * dilation; }

  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t dilation;
  Expr before;
};

/// A rectangle of outputs in one plane. With one spatial axis it is a single row.
struct PlaneTile {
  Expr top;
  Expr rows;
  Expr left;
  Expr columns;
};

/// Scratch memory with the inputs under a tile, from each of the planes that its windows read. It
/// has the padding too, so no tap needs a test. Each row is split by its columns' remainders modulo
/// the stride, so that a tap of neighbouring outputs is one load:
///
///     a0 a1 a2 a3 a4   with stride 2 and padding 1 is   0 a1 a3 0 | a0 a2 a4 0
class PlaneStage {
 public:
  /// The most that it is to hold.
  struct Capacity {
    std::int64_t planes;
    std::int64_t rows;
    std::int64_t columns;
  };

  /// Make it before any loop.
  PlaneStage(KernelWriter& writer, FixedAxis down, FixedAxis across, const Capacity& capacity,
             const TotalForm& form);

  /// Copies what `tile` reads of the input's plane at `source`, which is all padding unless
  /// `exists`, which is 0 or 1, is 1.
  void fill(const Expr& plane, const Index& source, const Expr& exists, const PlaneTile& tile);

  /// The memory from the first input of a plane's output at `row` and `column` on.
  loop::Buffer window_at(const Expr& plane, const Expr& row, const Expr& column);
  /// Where the taps lie in that.
  [[nodiscard]] Expr tap_across(const Expr& tap) const;
  /// The vectors of each part of a row that so many outputs read.
  [[nodiscard]] Expr vectors_under(const Expr& columns) const;
  [[nodiscard]] std::int64_t row_pitch() const { return phase_pitch_ * across_.stride; }

 private:
  /// Copies `stride` vectors from `start` on, of each of `rows`, which count from `first_row`.
  void copy_column(const loop::Buffer& to, const Index& source, const Expr& first_row,
                   const Range& rows, const Expr& start, bool is_inside);

  KernelWriter& writer_;
  loop::Builder& builder_;
  Value input_;
  FixedAxis down_;
  FixedAxis across_;
  TotalForm form_;
  int lanes_;
  std::int64_t phase_pitch_;
  std::int64_t plane_pitch_;
  loop::Buffer memory_;
};

}  // namespace plait::schedule::cpu
