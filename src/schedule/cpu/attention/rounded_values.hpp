#pragma once

#include "schedule/cpu/attention/key_block.hpp"

namespace plait::schedule::cpu {

/// Attention's second product under `fast`, in i16.
///
/// Each key's value is rounded with a scale of its own, which is folded into that key's weights,
/// and those are rounded with a scale for each query and block. A hidden key has a weight of zero,
/// so however large its value is, it enters no scale that the query uses.
class RoundedValues {
 public:
  /// Asks for its scratch memory. The block's values must be finite.
  RoundedValues(KernelWriter& writer, const AttentionHead& head, const Panels& panels,
                const KeyBlock& block);

  void round_values(const Expr& rows);
  /// Rounds a panel's weights for `count` keys, from row `first` of the block, which is even.
  /// `weight_of` gives those of each in turn, and may read the row of `scores`, which it
  /// overwrites.
  void round_weights(const Expr& first, const Expr& count, loop::Buffer scores, int columns,
                     const std::function<Register(const Expr& row)>& weight_of);
  /// Multiplies so many `rows` of `sums` by `shrink`, and adds the values from `feature` on, with
  /// the weights that were rounded last.
  void add_tile(const Expr& first, const Expr& count, const Expr& feature, int rows,
                loop::Buffer sums, Register shrink);

 private:
  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  const Panels& panels_;
  const KeyBlock& block_;

  // For the block: [pair of keys][feature], and [key] twice.
  loop::Buffer value_words_;
  loop::Buffer magnitudes_;
  loop::Buffer factors_;
  /// [pair of keys][query].
  loop::Buffer weight_words_;
  /// What a query's integer sums are multiplied by.
  Register sum_scales_;
};

}  // namespace plait::schedule::cpu
