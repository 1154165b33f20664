#pragma once

#include "schedule/cpu/attention/key_block.hpp"

namespace plait::schedule::cpu {

/// Attention's first product under `fast`, in i16 with a scale for each query and for each key.
///
/// A product is then off by about 1e-5 of `|query| |key|`, and the softmax turns that absolute
/// error into a relative one. So a query and a key whose norms are too large, or not finite, are
/// multiplied in f32. That is decided for each such pair alone, so nothing else changes its bits.
class RoundedKeys {
 public:
  /// Multiplies a tile in f32. It takes its first row among the scores.
  using FloatTile = std::function<void(const Expr&, const std::function<void(int, Register)>&)>;

  /// Whether it pays, the width is known, and so is how much `score_mod` can magnify an error.
  static bool suits(const KernelWriter& writer, const AttentionHead& head);

  /// Asks for its scratch memory.
  RoundedKeys(KernelWriter& writer, const AttentionHead& head, const Panels& panels,
              const KeyBlock& block);

  /// Rounds the vector at `column` of the task's panel at `place`, which starts at `queries`.
  void round_queries(const Expr& place, const Expr& column, const loop::Address& queries);
  void round_keys(const Expr& rows);
  /// Writes the products of a panel with `count` keys, from row `first` of the block, to `scores`.
  void multiply(const Expr& place, const Expr& first, const Expr& count, loop::Buffer scores,
                int columns, const FloatTile& in_f32);

 private:
  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  const Panels& panels_;
  const KeyBlock& block_;
  /// The words of a query.
  Expr pairs_;

  // For each panel: [pair][query], and [query].
  loop::Buffer query_words_;
  loop::Buffer query_scales_;
  // For the block: [key][width], and [key].
  loop::Buffer keys_;
  loop::Buffer key_scales_;
};

}  // namespace plait::schedule::cpu
