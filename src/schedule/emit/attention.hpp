#pragma once

#include "ir/decomposable/attention.hpp"
#include "schedule/emit/evaluator.hpp"
#include "schedule/emit/loops.hpp"

namespace plait::schedule {

/// One head of the keys and values of a kernel's attention, with the group of query heads that
/// share it. It gives their elements as f32, however they lie in memory.
class AttentionHead {
 public:
  /// A query of one head of the group.
  struct Row {
    Expr member;
    Expr query;
  };

  /// A query and a key, or a vector of either, with their scaled product.
  struct Pair {
    Evaluator evaluator;
    Row row;
    Expr key;
    Register product;
    /// Those of the `matrices`, if they are at hand.
    std::vector<Register> elements = {};
  };

  /// `head` is a position on the op's batch axes.
  AttentionHead(KernelWriter& writer, Index head);

  const ir::Attention& op;
  Expr group;
  Expr queries;
  Expr keys;
  Expr width;
  Expr features;
  /// The operands of `score_mod` that vary with both the query and the key, such as a bias, if
  /// their elements fit four bytes.
  std::vector<Value> matrices;

  /// With the scale.
  Register query(Evaluator evaluator, const Row& row, const Expr& depth) const;
  Register key(Evaluator evaluator, const Expr& key, const Expr& depth) const;
  Register value(Evaluator evaluator, const Expr& key, const Expr& feature) const;
  /// Each starts to fetch one of so many `parts` of a row, if that lies in one piece in memory. The
  /// key need not exist.
  void prefetch_key(const Expr& key, const Expr& part, const Expr& parts) const {
    prefetch_row(operands_.keys, key, part, parts);
  }
  void prefetch_value(const Expr& key, const Expr& part, const Expr& parts) const {
    prefetch_row(operands_.values, key, part, parts);
  }

  Register matrix_element(const Evaluator& evaluator, std::size_t matrix, const Row& row,
                          const Expr& key) const;
  /// What `score_mod` makes of a product.
  [[nodiscard]] Register score(const Pair& pair) const;
  /// The factor of the pair's weight, if the op has dropout. Only the lanes of the product matter.
  [[nodiscard]] std::optional<Register> dropout(const Pair& pair) const;
  /// The score of a member's sink; minus infinity if there is none.
  [[nodiscard]] Register sink(const Expr& member) const;

  /// The keys that are valid.
  [[nodiscard]] Range valid_keys() const { return {0, length_}; }
  /// Those of them that the offsets leave to any of `some_queries`, whether or not they are hints.
  [[nodiscard]] Range keys_within_offsets(const Range& some_queries) const;
  /// The same, if they are no hints.
  [[nodiscard]] Range keys_in_bounds(const Range& some_queries) const;
  /// The position that the offsets count from.
  [[nodiscard]] Expr position_of(const Expr& query) const { return start_ + query; }

  /// A row's softmax so far, relative to its greatest score.
  struct Sums {
    Register greatest;
    Register total;
    /// The sum of the weighted values, for a vector of features.
    std::function<Register(Evaluator&, const Expr& feature)> weighted_values;
    /// Whether the sums have had zeros in the place of NaN or infinities.
    std::optional<Register> lacks_non_finite;
  };
  /// Runs the epilogue on a row's results, and stores its log-sum-exp if that is needed.
  void finish(const Row& row, const Sums& sums) const;
  /// The same in pieces, which need no scratch memory: the items of a GPU share a row.
  void store_log_sum_exp(const Row& row, const Sums& sums) const;
  void finish_features(const Row& row, const Sums& sums, Evaluator& evaluator,
                       const Expr& feature) const;

 protected:
  /// `score_mod` or its vjp as a tensor of scores. `others` follow the operands of `score_mod`.
  [[nodiscard]] std::vector<Value> on_all_scores(const ir::Function& formula,
                                                 const std::vector<Value>& others = {}) const;
  /// An element of one of those.
  [[nodiscard]] Register element_for(Pair pair, const Value& result) const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  ir::AttentionOperands operands_;
  Index head_;
  /// A stand-in for the scaled products.
  Value products_;
  Register scale_;

 private:
  [[nodiscard]] int lanes_along(const Expr& extent) const;
  [[nodiscard]] Register reciprocal_of_total(const Sums& sums) const;
  void finish_with(const Row& row, const Sums& sums, Register share, Evaluator& evaluator,
                   const Expr& feature, const std::function<Register()>& non_finite_sum) const;
  /// An element of an operand that has extent 1 where it is the same all along.
  Register spread_element(Evaluator evaluator, const Value& x, Index index) const;
  [[nodiscard]] Expr bound_position(const Value& x) const;
  void prefetch_row(const Value& x, const Expr& key, const Expr& part, const Expr& parts) const;
  /// A result of `score_mod`.
  Register apply_score_mod(Evaluator evaluator, const Value& result, const Row& row,
                           const Expr& key, const std::vector<Register>& elements) const;
  /// Sums the NaN and infinities among the values that reach a row into `non_finite_`.
  void sum_non_finite_values(const Row& row, Register greatest) const;
  void for_each_key_in_bounds(const Row& row, const std::function<void(const Expr&)>& body) const;
  /// Gives `body` what a NaN or an infinity in a key's value is multiplied by, if it reaches the
  /// row.
  void with_weight(const Row& row, const Expr& key, Register greatest,
                   const std::function<void(Register)>& body) const;
  /// One key's weight, computed afresh.
  [[nodiscard]] Register weight_of(const Row& row, const Expr& key, Register greatest) const;
  /// What a row gives whose weights are NaN and count as zeros, which still meet the values.
  Register sum_of_zero_weights(const Evaluator& evaluator, const Expr& feature) const;

  /// The operands of `score_mod`, with stand-ins for the matrices; and its results on them.
  std::vector<Value> score_arguments_;
  std::vector<Value> matrix_stand_ins_;
  ir::Score scores_;

  Expr start_;
  Expr length_;
  loop::Buffer non_finite_;
};

/// Loops over an axis in vectors, with an evaluator for each.
void for_each_vector_of(KernelWriter& writer, const Expr& extent, int lanes,
                        const std::function<void(const Expr& position, Evaluator&)>& body);
/// `x` in the lanes of `strip` that exist, and `otherwise` in the others.
Register in_existing_lanes(loop::Builder& builder, const Strip& strip, Register x,
                           double otherwise);

/// A weight or its cotangent, times what `AttentionHead::dropout` has given.
Register after_dropout(loop::Builder& builder, Register x, std::optional<Register> dropout);

/// What a query's greatest score starts as. It is never minus infinity, which less itself would be
/// NaN where all keys are masked.
Register least_score(loop::Builder& builder, int lanes = 1);

// What a kernel must know to skip keys by `ir::AttentionHints`.

/// Whether vectors whose `squares` add up to so much have products for which the hints hold.
Register are_moderate(loop::Builder& builder, Register squares);
/// Whether `score` is so far above a hidden key's that the weight of that is zero.
Register is_real_score(loop::Builder& builder, Register score);

/// Whether a float is neither NaN nor infinite.
Register is_finite(loop::Builder& builder, Register x);

}  // namespace plait::schedule
