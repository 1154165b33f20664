#pragma once

// A kernel's last step, if its root is the codes of `round_blocks`. A block's scale needs the whole
// block, so the generator leaves the floats in scratch memory, the *stage*, and a helper that all
// kernels share rounds them while they are in level 1. It waits for a few rows, since one short row
// would leave it waiting for its own sums:
//
//     const RoundingEpilogue rounding(writer, row_length);
//     builder.repeat(rows, [&](const Expr& row) {
//       for_each_vector(..., [&](const Expr& column, const Strip& strip) {
//         rounding.staging(Evaluator(writer).within(strip), column).store_root({row, column});
//       });
//       rounding.enqueue(0, {row, 0}, row_length);
//       rounding.advance(row_length);
//     });
//     rounding.flush();

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/emit/evaluator.hpp"

namespace plait::schedule::cpu {

/// A smaller sum of squares in f32 may have lost terms to underflow.
inline constexpr double least_exact_squares = 0x1p-80;

/// Rounds `blocks` blocks of f32 from `source` on. `results` are where the codes, the scales and
/// any totals start.
void round_blocks(KernelWriter& writer, const ir::Rounding& rounding, const loop::Address& source,
                  const std::vector<loop::Address>& results, const Expr& blocks);

/// `scale`, raised to the least normal number; NaN unless it is finite.
Register normal_or_nan(loop::Builder& builder, Register scale);
/// `x * factor`, rounded: an i32 whose low bits are the code.
Register rounded_bits(loop::Builder& builder, Register x, Register factor);

/// It does nothing in a kernel that does not round, so a generator needs no second case.
class RoundingEpilogue {
 public:
  /// For at most so many elements from one `advance` to the next. Make it before any loop.
  RoundingEpilogue(KernelWriter& writer, const Expr& elements);

  /// `evaluator`, which now leaves the root's element at `place` of the stage.
  [[nodiscard]] Evaluator staging(Evaluator evaluator, const Expr& place) const;
  /// Has the whole blocks in `count` elements from `place` on rounded, now or later. They are
  /// neighbours in the root, from its element at `index` on.
  void enqueue(const Expr& place, const Index& index, const Expr& count) const;
  /// Leaves the places below `end` to the blocks that wait there. Places then count from 0 again.
  void advance(const Expr& end) const;
  /// Rounds the blocks that still wait. A task must end with this.
  void flush() const;

 private:
  KernelWriter& writer_;
  std::optional<ir::Rounding> rounding_;
  loop::Buffer stage_;
  /// For each waiting block, where it starts in the stage, and its number in the root.
  loop::Buffer queue_;
  // Variables: where place 0 is in the stage, and how many blocks wait.
  Register origin_;
  Register waiting_;
};

}  // namespace plait::schedule::cpu
