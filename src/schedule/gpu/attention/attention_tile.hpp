#pragma once

#include "schedule/emit/attention.hpp"
#include "schedule/gpu/items.hpp"

namespace plait::schedule::gpu {

/// How the items of a group lie over a tile of scores, and over one of results. A *row* is a query
/// of one of the heads that share the keys; those heads are neighbours.
struct AttentionTiling {
  int items_down;
  int items_across;
  /// Of each item: its rows, and its vectors of features. It has `vector_lanes` keys.
  int item_rows;
  int item_vectors;

  [[nodiscard]] int rows() const { return items_down * item_rows; }
  [[nodiscard]] int keys() const { return items_across * vector_lanes; }
  [[nodiscard]] int features() const { return items_across * item_vectors * vector_lanes; }
};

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
  /// A matrix in local memory.
  struct Matrix {
    loop::Buffer buffer;
    int start;
    int stride;

    [[nodiscard]] loop::Address at(const Expr& row, const Expr& column) const {
      return {buffer, start + row * stride + column};
    }
  };
  using Element = std::function<Register(const Evaluator&, const Expr& row, const Expr& column)>;

  Range choose_keys();
  void multiply_queries_by_keys(const Range& keys);
  void turn_scores_into_weights(const Range& keys);
  void add_weighted_values(const Range& keys);
  void give_results(const Take& take);

  /// Copies so many `rows` and `columns` of a matrix, from `corner` on. Past `ends`, it has zeros.
  void stage(const Matrix& to, int rows, int columns, const Index& corner, const Shape& ends,
             const Element& element);
  /// Combines `own` over the items that share a row of the softmax. It has a barrier.
  Register across_row(BinaryOp op, Register own);
  std::vector<Register> new_sums(int count, int lanes);
  [[nodiscard]] Expr row_of_item(const Expr& i) const { return down_ * tiling_.item_rows + i; }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  AttentionTiling tiling_;
  Place place_;
  Expr all_rows_;
  Expr item_;
  /// The item's place in the two products.
  Expr down_;
  Expr across_;
  /// In the softmax, so many `sharers_` take the keys of one row in turn.
  int sharers_;
  Expr softmax_row_;
  Expr sharer_;

  /// The scores, and then the weights, take the place of the queries and the keys.
  Matrix queries_;
  Matrix keys_;
  Matrix scores_;
  Matrix values_;
  /// An entry for each item.
  loop::Buffer exchange_;
  /// For each row: what rescales its earlier sums, and at the end its greatest score and its total.
  Matrix row_state_;
  /// The range of the keys, and whether a value has not been finite.
  loop::Buffer shared_range_;
  loop::Buffer met_non_finite_;

  /// Variables: the softmax of the item's row, whose total is its own share; and its results.
  Register greatest_;
  Register total_;
  std::vector<Register> sums_;
};

/// A row, with its query known to exist.
AttentionHead::Row row_of_head(loop::Builder& builder, const AttentionHead& head, const Expr& row);

}  // namespace plait::schedule::gpu
