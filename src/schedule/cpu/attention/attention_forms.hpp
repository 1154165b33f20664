#pragma once

// The two ways to compute some queries of one head. Each asks for its scratch memory when it is
// made, and so before any branch between them.

#include "schedule/cpu/tasks.hpp"
#include "schedule/emit/attention.hpp"

namespace plait::schedule::cpu {

/// For many queries, which are the lanes of its vectors. It goes through the keys in blocks, and
/// rescales what it has summed whenever a query's greatest score rises.
class AttentionInTiles {
 public:
  /// The most panels of queries that share one pass over the keys and values.
  static constexpr int most_panels = 16;
  /// The queries in a panel.
  static int panel_size(const Target& target);

  AttentionInTiles(KernelWriter& writer, const AttentionHead& head);
  void emit(const Range& panels);

 private:
  /// A panel's position among the task's, and its first query.
  using PanelBody = std::function<void(const Expr& place, const Expr& query, const Strip& strip)>;

  void for_each_panel(const PanelBody& body);
  void start_panels();
  void copy_block(const Range& keys);
  /// Zero weights and values, which fill the last iteration of the second product.
  void clear_rows(const Range& rows);
  void multiply(loop::Buffer left, loop::Buffer rows, const Expr& count, const Expr& length,
                const Expr& stride, const loop::Address& panel, const loop::Address& sums,
                const Expr& accumulate);
  /// Turns a block's products into scores, and gives the greatest of each query.
  Register score_block(const Range& keys, const Expr& query, const Strip& strip);
  /// Turns its scores into weights, and brings the panel's sums to their scale.
  void weigh_block(const Range& keys, const Expr& place, Register greatest);
  void finish_panels();

  /// A vector in one of the panels.
  [[nodiscard]] loop::Address row_of(loop::Buffer panels, const Expr& row) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  int size_;
  Expr lane_;
  Range panels_;
  Expr value_stride_;

  // For each panel: [width][query], [feature][query], [query] and [query].
  loop::Buffer queries_;
  loop::Buffer sums_;
  loop::Buffer greatest_;
  loop::Buffer totals_;
  // For the block: [key][width], [key][feature] and [key][query].
  loop::Buffer keys_;
  loop::Buffer values_;
  loop::Buffer scores_;
  // Where the rows of the two left operands start.
  loop::Buffer key_offsets_;
  loop::Buffer feature_offsets_;
};

/// For a few queries, as in decoding. It takes one at a time, and reads keys and values in place.
class AttentionInRows {
 public:
  AttentionInRows(KernelWriter& writer, const AttentionHead& head);
  void emit();

 private:
  void multiply_keys(const Expr& query);
  /// Turns the products into weights, and gives their sum.
  Register weigh_keys(const Expr& query);
  void sum_values(const Expr& query, Register total);

  void for_each_vector_of(const Expr& extent, int lanes,
                          const std::function<void(const Expr&, Evaluator&)>& body);
  /// `x` in the lanes that exist, and `otherwise` in the others.
  Register existing(const Evaluator& evaluator, Register x, double otherwise);

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  int lanes_;
  loop::Buffer query_;
  loop::Buffer scores_;
};

}  // namespace plait::schedule::cpu
