#pragma once

// The two ways to compute some queries of one head of keys. Each asks for its scratch memory when
// it is made, and so before any branch between them.

#include "schedule/cpu/attention/key_skipping.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/emit/attention.hpp"

namespace plait::schedule::cpu {

/// What a query's greatest score starts as. It is never minus infinity, which less itself would be
/// NaN where all keys are masked.
Register first_greatest_score(loop::Builder& builder, Register sink);

/// For many queries, which are the lanes of its vectors. It goes through the keys in blocks, and
/// rescales what it has summed whenever a query's greatest score rises.
class AttentionInTiles {
 public:
  /// The most panels of queries that share one pass over the keys and values.
  static constexpr int most_panels = 16;
  /// The queries in a panel.
  static int panel_size(const Target& target);

  AttentionInTiles(KernelWriter& writer, const AttentionHead& head);
  /// Panels are numbered through the heads of the group first, and then through the queries.
  void emit(const Range& panels);

 private:
  struct Panel {
    /// Its position among the task's.
    Expr place;
    Expr member;
    /// Its position among the panels of one head, and the queries that it has.
    Expr vector;
    Range queries;
  };

  void for_each_panel(const std::function<void(const Panel&)>& body);
  /// Calls `body` with the panel's queries as lanes.
  void in_lanes(const Panel& panel,
                const std::function<void(const AttentionHead::Row&, const Evaluator&)>& body);

  void start_panel(const Panel& panel);
  void copy_block(const Range& block);
  /// Adds `keys`, which are part of the block that starts at `block_begin`, to a panel's sums.
  /// `earlier` counts the keys that it has had.
  void attend(const Panel& panel, const Range& keys, const Expr& block_begin, const Expr& earlier);
  void multiply(const loop::Address& left, loop::Buffer rows, const Expr& count, const Expr& length,
                const Expr& stride, const loop::Address& panel, const loop::Address& sums,
                const Expr& accumulate);
  /// Turns the products into scores, and gives the greatest of each query.
  Register score_keys(const Panel& panel, const Range& keys);
  /// Turns the scores into weights, and brings the panel's sums to their scale.
  void weigh_keys(const Panel& panel, const Expr& count, const Expr& earlier, Register greatest);
  void finish_panel(const Panel& panel, std::optional<Register> lacks_non_finite);

  /// A vector in one of the panels.
  [[nodiscard]] loop::Address row_of(loop::Buffer panels, const Expr& row) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  int size_;
  Expr lane_;
  Range panels_;
  Expr value_stride_;
  /// If the op hides values: the sum of those that the copies have replaced with zeros.
  std::optional<Register> left_out_;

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

/// For a few queries, as in decoding. It takes one at a time, for several heads of the group, and
/// reads keys and values in place.
class AttentionInRows {
 public:
  /// The most heads that share one pass over the keys and values.
  static constexpr int most_members = 16;

  AttentionInRows(KernelWriter& writer, const AttentionHead& head);
  void emit(const Range& members);

 private:
  /// `place` is the member's position among the task's.
  void for_each_member(const std::function<void(const Expr& member, const Expr& place)>& body);
  void multiply_keys(const Expr& query);
  /// Turns the products into weights.
  void weigh_keys(const AttentionHead::Row& row, const Expr& place);
  /// With `finite_only`, NaN and infinities count as zeros.
  void sum_values(bool finite_only);
  /// Sums the values again without their NaN and infinities if there were any, and tells whether.
  Register leave_out_non_finite_values();

  void for_each_vector_of(const Expr& extent, int lanes,
                          const std::function<void(const Expr&, Evaluator&)>& body);
  /// `x` in the lanes that exist, and `otherwise` in the others.
  Register existing(const Evaluator& evaluator, Register x, double otherwise);

  KernelWriter& writer_;
  loop::Builder& builder_;
  const AttentionHead& head_;
  int lanes_;
  Range members_;
  /// Those that the query at hand may see.
  Range keys_;

  // For each member: [width], [key], [feature], and one number twice.
  loop::Buffer queries_;
  loop::Buffer scores_;
  loop::Buffer sums_;
  loop::Buffer greatest_;
  loop::Buffer totals_;
};

}  // namespace plait::schedule::cpu
