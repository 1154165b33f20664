#pragma once

#include "schedule/cpu/attention/key_block.hpp"
#include "schedule/cpu/attention/key_skipping.hpp"
#include "schedule/cpu/attention/rounded_keys.hpp"
#include "schedule/cpu/attention/rounded_values.hpp"
#include "schedule/cpu/attention/tile_scores.hpp"

namespace plait::schedule::cpu {

/// Attention for many queries, which are the lanes of its vectors. It goes through the keys in
/// blocks, and rescales what it has summed whenever a query's greatest score rises.
///
/// Both products are taken transposed, with the queries as their columns. So keys and values are
/// left operands and need no packing, the scores come out as the panel that the second product
/// reads, and no maximum or sum runs across lanes.
class AttentionInTiles {
 public:
  /// Asks for its scratch memory.
  AttentionInTiles(KernelWriter& writer, const AttentionHead& head);
  /// Panels are numbered through the heads of the group first, and then through the queries.
  void emit(const Range& numbers);

 private:
  void for_each_panel(const std::function<void(const QueryPanel&)>& body);
  /// Calls `body` with the first column and the queries of each vector that has any.
  void for_each_vector_in(const QueryPanel& panel,
                          const std::function<void(const Expr&, const Range&)>& body);

  void start_panel(const QueryPanel& panel, KeySkipping& skipping);
  void attend_to_block(const Range& block, const KeySkipping& skipping);
  void attend(const QueryPanel& panel, const KeySpan& span, int columns);
  void multiply_keys(const QueryPanel& panel, const KeySpan& span, int columns);
  /// Turns the scores into weights relative to `greatest`, and gives their total.
  Register weigh_keys(const KeySpan& span, Register greatest);
  /// Multiplies the panel's sums by `shrink`, and adds the weighted values.
  void add_values(const QueryPanel& panel, const KeySpan& span, Register shrink);
  void finish_panel(const QueryPanel& panel, std::optional<Register> lacks_non_finite);

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  Panels panels_;
  Range numbers_;
  KeyBlock block_;
  TileScores scorer_;
  std::optional<RoundedKeys> rounded_keys_;
  std::optional<RoundedValues> rounded_values_;

  /// The rows of a tile of the second product.
  int feature_height_;
  // The rows of a panel of queries, and of one of sums, which have room for whole tiles.
  Expr query_rows_;
  Expr sum_rows_;

  // For each panel: [width][query], [feature][query], [query] and [query].
  loop::Buffer queries_;
  loop::Buffer sums_;
  loop::Buffer greatest_;
  loop::Buffer totals_;
  /// [key][query].
  loop::Buffer scores_;
  /// One vector's queries or sums with a row for each query, on their way in or out.
  loop::Buffer rows_;
};

}  // namespace plait::schedule::cpu
