#pragma once

// A kernel's last step, if its root is the codes of `round_blocks`. A block's scale needs the whole
// block, so the generator leaves the floats in scratch memory, the *stage*, and a helper that all
// kernels share rounds them while they are in level 1:
//
//     const RoundingEpilogue rounding(writer, row_length);
//     for_each_vector(..., [&](const Expr& column, const Strip& strip) {
//       rounding.staging(Evaluator(writer).within(strip), column).store_root({row, column});
//     });
//     rounding.finish(0, {row, 0}, row_length);

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/emit/evaluator.hpp"

namespace plait::schedule::cpu {

/// Rounds `blocks` blocks of f32 from `source` on. `results` are where the codes, the scales and
/// any totals start.
void round_blocks(KernelWriter& writer, const ir::Rounding& rounding, const loop::Address& source,
                  const std::vector<loop::Address>& results, const Expr& blocks);

/// It does nothing in a kernel that does not round, so a generator needs no second case.
class RoundingEpilogue {
 public:
  /// With a stage for so many elements. Make it before any loop.
  RoundingEpilogue(KernelWriter& writer, const Expr& elements);

  /// `evaluator`, which now leaves the root's element at `place` of the stage.
  [[nodiscard]] Evaluator staging(Evaluator evaluator, const Expr& place) const;
  /// Rounds the whole blocks in `count` elements from `place` on. They are neighbours in the root,
  /// from its element at `index` on.
  void finish(const Expr& place, const Index& index, const Expr& count) const;

 private:
  KernelWriter& writer_;
  std::optional<ir::Rounding> rounding_;
  loop::Buffer stage_;
};

}  // namespace plait::schedule::cpu
