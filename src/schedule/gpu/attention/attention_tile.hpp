#pragma once

#include "schedule/gpu/attention/tile_products.hpp"

namespace plait::schedule::gpu {

/// The softmax of a row over some keys, and its weighted sum of a vector of their values.
struct PartialAttention {
  Register greatest;
  /// These are relative to `greatest`.
  Register total;
  Register sums;
  /// Whether the sums have had zeros in the place of NaN or infinities.
  Register lacks_non_finite;
};

/// Flash attention for the tile of one work group. It goes through the keys a block at a time, and
/// only local memory ever holds their scores.
class AttentionTile {
 public:
  struct Place {
    Expr first_row;
    Expr first_feature;
    /// The keys that the rows may see are cut into `parts`, and the group takes one.
    Expr part;
    Expr parts;
  };

  AttentionTile(KernelWriter& writer, const AttentionHead& head, const AttentionTiling& tiling,
                Place place);

  /// `take` gets each row and each vector of features that exist, in some item.
  using Take = std::function<void(const Expr& row, const Expr& feature, const PartialAttention&)>;
  void emit(const Take& take);

 private:
  Range choose_keys();
  void multiply_queries_by_keys(const Range& keys);
  void turn_scores_into_weights(const Range& keys);
  void add_weighted_values(const Range& keys);
  void give_results(const Take& take);

  /// Combines `own` over the items that share a row of the softmax. It has a barrier.
  Register across_row(BinaryOp op, Register own);

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  AttentionTiling tiling_;
  Place place_;
  Expr all_rows_;
  TileProducts products_;
  Expr item_;
  /// In the softmax, so many `sharers_` take the keys of one row in turn.
  int sharers_;
  Expr softmax_row_;
  Expr sharer_;

  LocalMatrix values_;
  /// An entry for each item.
  loop::Buffer exchange_;
  /// For each row: what rescales its earlier sums, and at the end its greatest score and its total.
  LocalMatrix row_state_;
  /// Whether a value has not been finite.
  loop::Buffer met_non_finite_;

  /// Variables: the softmax of the item's row, whose total is its own share; and its results.
  Register greatest_;
  Register total_;
  std::vector<Register> sums_;
};

}  // namespace plait::schedule::gpu
