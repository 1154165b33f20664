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

  /// For many rows, and results with so many `features`.
  static AttentionTiling tall(const GpuTarget& target, const Expr& features);

  [[nodiscard]] int rows() const { return items_down * item_rows; }
  [[nodiscard]] int keys() const { return items_across * vector_lanes; }
  [[nodiscard]] int features() const { return items_across * item_vectors * vector_lanes; }
};

struct LocalMatrix {
  loop::Buffer buffer;
  int start;
  int stride;

  [[nodiscard]] loop::Address at(const Expr& row, const Expr& column) const {
    return {buffer, start + row * stride + column};
  }
};

/// The two kinds of product that a work group makes for its tile of rows and a block of keys. For
/// the cotangents of the keys and the values, the two sides change places.
///
/// All items must make each call together.
class TileProducts {
 public:
  using Element = std::function<Register(const Evaluator&, const Expr& row, const Expr& column)>;

  /// The tile starts at `rows.begin`, and the rows from `rows.end` on do not exist.
  TileProducts(KernelWriter& writer, const AttentionTiling& tiling, Range rows);

  /// [row][key]. `multiply` overwrites it.
  LocalMatrix scores;

  [[nodiscard]] const Expr& item() const { return item_; }
  /// The place in `scores` of the item's product of that `number`.
  [[nodiscard]] Index place_of_product(const Expr& number) const;
  [[nodiscard]] Expr row_of_item(const Expr& i) const { return down_ * tiling_.item_rows + i; }
  [[nodiscard]] const Expr& across() const { return across_; }

  /// One item chooses for all: after a failure, they might read different lengths, and then would
  /// not reach the same barriers.
  Range agree_on(const Expr& highest, const std::function<Range()>& choose);
  /// Gives `body` each block's first key, and the end of them all.
  void for_each_block(const Range& keys, const std::function<void(const Range&)>& body);

  /// The item's share of the dot products of the rows of `left` and of the block of `right`.
  std::vector<Register> multiply(const Element& left, const Element& right, const Range& keys,
                                 const Expr& width);
  void store_scores(const std::vector<Register>& products);

  /// The local memory that `mix` takes.
  LocalMatrix allocate_values();
  /// Variables for the item's share of a tile of results, which are zeros.
  std::vector<Register> new_results();
  /// That share of `scores` times the block of `values`, from `features.begin` on.
  std::vector<Register> mix(const LocalMatrix& staged, const Element& values, const Range& keys,
                            const Range& features);
  /// Gives `take` each of the item's `results` that exists, with its row in the tile.
  using Take = std::function<void(const Expr& row, const Expr& feature, Register sums)>;
  void for_each_result(const std::vector<Register>& results, const Range& features,
                       const Take& take);

 private:
  /// Copies so many `rows` and `columns` of a matrix, from `corner` on. Past `ends`, it has zeros.
  void stage(const LocalMatrix& to, int rows, int columns, const Index& corner, const Shape& ends,
             const Element& element);
  std::vector<Register> new_sums(int count, int lanes);

  KernelWriter& writer_;
  loop::Builder& builder_;
  AttentionTiling tiling_;
  Range rows_;
  Expr item_;
  Expr down_;
  Expr across_;
  /// They share their memory with `scores`.
  LocalMatrix left_;
  LocalMatrix right_;
  loop::Buffer shared_range_;
};

/// Registers cannot be indexed, so a loop over `variables` works on the first, and then calls this.
/// The others move up by one, and the first goes to the end.
void rotate_variables(loop::Builder& builder, const std::vector<Register>& variables);

/// A row, with its query known to exist.
AttentionHead::Row row_of_head(loop::Builder& builder, const AttentionHead& head, const Expr& row);

/// The queries of the rows of a tile.
Range queries_of_tile(const AttentionHead& head, const AttentionTiling& tiling,
                      const Expr& first_row);

/// Runs `body` on the vector that starts at `first` of an axis of so many `features`, if it exists.
void with_feature_vector(KernelWriter& writer, const Expr& first, const Expr& features,
                         const std::function<void(const Expr& feature, Evaluator&)>& body);

}  // namespace plait::schedule::gpu
