#pragma once

#include "schedule/cpu/attention/panels.hpp"
#include "schedule/emit/attention.hpp"

namespace plait::schedule::cpu {

/// Some neighbouring queries of one head.
struct QueryPanel {
  /// Its position among the task's panels.
  Expr place;
  Expr member;
  /// Its position among the panels of its head.
  Expr position;
  Range queries;
};

/// The panel of that `number`. They count through the heads of the group first, and then through
/// the queries.
QueryPanel numbered_panel(loop::Builder& builder, const AttentionHead& head, const Panels& panels,
                          const Expr& number, const Expr& place);

/// Applies `score_mod`, the causal offset and the window to a panel of products.
class TileScores {
 public:
  /// Asks for its scratch memory.
  TileScores(KernelWriter& writer, const AttentionHead& head, const Panels& panels);

  /// Turns the products with `keys`, which are the rows of `scores`, into scores, and gives the
  /// greatest of each query.
  Register score(const QueryPanel& panel, const Range& keys, loop::Buffer scores, int columns);
  /// The factors of a row's weights, as `score` has left them, if the op has dropout.
  [[nodiscard]] std::optional<Register> dropout(const Expr& row, int columns) const;

  /// Gives each row's scores to `visit` instead of storing them.
  using Visit = std::function<void(const Expr& row, const AttentionHead::Pair&, Register score)>;
  void for_each_score(const QueryPanel& panel, const Range& keys, loop::Buffer products,
                      int columns, const Visit& visit);

 private:
  /// A bias or a mask lies in memory along the keys, but is wanted along the queries. This copies
  /// its part for `keys` to a panel.
  void transpose_matrix(std::size_t matrix, const QueryPanel& panel, const Range& keys,
                        int columns);
  /// Calls `body` with the panel's queries as lanes.
  void in_lanes(const QueryPanel& panel, int columns,
                const std::function<void(const Expr& query, const Strip&)>& body);

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  const Panels& panels_;
  /// For each of the head's matrices: [key][query], as the bits of an f32 or an i32.
  std::vector<loop::Buffer> matrices_;
  /// [key][query].
  std::optional<loop::Buffer> dropouts_;
  /// [query][key].
  loop::Buffer rows_;
};

}  // namespace plait::schedule::cpu
