#pragma once

#include "schedule/cpu/attention/backward/key_sums.hpp"
#include "schedule/cpu/attention/backward/rounded_cotangents.hpp"
#include "schedule/cpu/attention/backward/rounded_queries.hpp"
#include "schedule/cpu/attention/key_block.hpp"
#include "schedule/cpu/attention/key_skipping.hpp"
#include "schedule/cpu/attention/rounded_keys.hpp"
#include "schedule/cpu/attention/tile_scores.hpp"

namespace plait::schedule::cpu {

/// One part of a head of attention's backward op. It takes a batch of panels through the keys, a
/// block at a time. For each panel and block it computes the scores again, with the queries as
/// lanes like the forward op, and makes five products, of which three add to a cotangent.
///
/// Under `fast` those are in i16. The scores are rounded just as the forward op rounds them, so the
/// weights still add up to 1 under its log-sum-exp.
class BackwardInTiles {
 public:
  /// Asks for its scratch memory.
  BackwardInTiles(KernelWriter& writer, const BackwardHead& head, const KeySums& sums, Expr slot);
  /// The parts take a head's panels in turn, so under a causal mask they have equal work.
  void emit(const Expr& part);

 private:
  /// A matrix with a row for each query, for each panel of the batch.
  struct QueryRows {
    Expr columns;
    /// Rows are copied in so many lanes, and end in zeros.
    int lanes;
    Expr stride;
    loop::Buffer rows;
    /// Its transpose.
    loop::Buffer panels;
    /// Under `fast`, for the product that sums over the queries.
    std::optional<RoundedQueries> rounded_rows = std::nullopt;
  };
  /// Three numbers for each query of the batch.
  using RowNumbers = std::array<loop::Buffer, 3>;
  using Element =
      std::function<Register(const Evaluator&, const AttentionHead::Row&, const Expr& column)>;

  [[nodiscard]] QueryRows allocate(const Expr& columns, int lanes, int count) const;
  void allocate_rounded();
  [[nodiscard]] StridedRows rows_of(const QueryRows& x, const Expr& place) const;
  [[nodiscard]] StridedRows panel_of(const QueryRows& x, const Expr& place) const;
  [[nodiscard]] QueryPanel panel_at(const Expr& place) const;
  void for_each_panel(const std::function<void(const QueryPanel&)>& body);
  void for_each_row(const QueryPanel& panel,
                    const std::function<void(const Expr&, const AttentionHead::Row&)>& body);
  /// Calls `body` once the products and the cotangents of the weights are in their panels.
  void for_each_span(bool only_for_sums,
                     const std::function<void(const QueryPanel&, const KeySpan&)>& body);
  void copy_block(const Range& block);
  /// Fills the panels of the products and of the weights' cotangents.
  void multiply(const QueryPanel& panel, const KeySpan& span);

  /// Gives whether the panel needs a pass of its own for its statistics.
  Register start_panel(const QueryPanel& panel);
  void copy_rows(const QueryPanel& panel, const QueryRows& to, const Expr& place,
                 const Element& element);
  void round_panel(const QueryPanel& panel);
  void add_to_row_sums(const QueryPanel& panel, const KeySpan& span);
  void finish_row_sums(const QueryPanel& panel);
  /// Leaves the weights in the place of the products, and the products' cotangents in that of
  /// theirs.
  void differentiate_softmax(const QueryPanel& panel, const KeySpan& span);
  void add_to_keys(const QueryPanel& panel, const KeySpan& span);
  /// It may overwrite the products' cotangents.
  void add_to_queries(const QueryPanel& panel, const KeySpan& span);
  void finish_panel(const QueryPanel& panel);

  [[nodiscard]] std::array<Register, 3> load(const RowNumbers& from, const QueryPanel& panel) const;
  void store(const RowNumbers& to, const QueryPanel& panel, const std::array<Register, 3>& x) const;
  [[nodiscard]] Register needs_sums(const QueryPanel& panel) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const BackwardHead& head_;
  const KeySums& sums_;
  Expr slot_;
  Panels panels_;
  KeyBlock block_;
  TileScores scorer_;
  KeySkipping skipping_;
  /// The number of the batch's first panel, and how many it has.
  Expr first_;
  Expr count_;

  /// The block's keys as a factor of the queries' cotangents.
  loop::Buffer finite_keys_;
  QueryRows queries_;
  QueryRows d_results_;
  /// For one panel at a time.
  QueryRows results_;
  /// Whether the products that add to the queries' and the keys' cotangents are in i16.
  bool rounds_width_;
  /// For each panel: [query][width], or its transpose if those are, with room for whole tiles.
  int d_query_height_;
  Expr d_query_size_;
  loop::Buffer d_queries_;
  // For each panel: its `RowStatistics`, and its `RowSums` if it needs those.
  RowNumbers statistics_;
  RowNumbers row_sums_;
  loop::Buffer d_log_sum_exp_;
  loop::Buffer needs_sums_;
  /// [key][query].
  loop::Buffer products_;
  loop::Buffer d_weights_;

  // Under `fast`: what computes those two, and the queries' cotangents.
  std::optional<RoundedKeys> rounded_products_;
  std::optional<RoundedCotangents> rounded_d_weights_;
  std::optional<RoundedValues> rounded_keys_;
};

}  // namespace plait::schedule::cpu
