#pragma once

// What the kernels of attention's backward op share. With weights `w = softmax(scores)`:
//
//     d_weights = d_result . values            d_values  = w' . d_result
//     delta     = sum(w * d_weights) - d_lse   d_queries = d_products . keys * scale
//     d_scores  = w * (d_weights - delta)      d_keys    = d_products' . queries * scale
//
// where `score_vjp` gives `d_products` from `d_scores`.

#include <array>

#include "schedule/emit/attention.hpp"

namespace plait::schedule {

/// All that a query's weights and their cotangents need of its other keys.
struct RowStatistics {
  /// A weight is `exp(score - greatest) * share`.
  Register greatest;
  Register share;
  Register delta;
};

/// The sums from which those follow, over some of the keys.
struct RowSums {
  Register greatest;
  /// Of `exp(score - greatest)`, and of that times the weight's cotangent.
  Register total;
  Register weighted;
};

/// One head of a kernel's backward op.
class BackwardHead : public AttentionHead {
 public:
  BackwardHead(KernelWriter& writer, Index head);

  /// As `ir::may_have_padding`.
  bool may_have_padding;

  Register result(Evaluator evaluator, const Row& row, const Expr& feature) const;
  Register result_cotangent(Evaluator evaluator, const Row& row, const Expr& feature) const;
  [[nodiscard]] Register log_sum_exp(const Row& row) const;
  [[nodiscard]] Register log_sum_exp_cotangent(const Row& row) const;
  /// An element of a key or a value, as a factor of a cotangent.
  [[nodiscard]] Register without_padding(Register element) const;

  /// The queries that may see any of `some_keys`, by the length and the offsets, even if those are
  /// hints.
  [[nodiscard]] Range queries_within_offsets(const Range& some_keys) const;

  /// Usually the forward op's results give the statistics: the log-sum-exp is `greatest`, and
  /// `result . d_result` is the sum in `delta`. This tells, for each lane, where they do not: if
  /// the result has been rounded to 16 bits, if either is not finite, or if the log-sum-exp is so
  /// large that its own rounding matters, as for a query whose every key has a penalty.
  [[nodiscard]] Register needs_sums(Register log_sum_exp, Register delta) const;
  /// The sums of no keys.
  [[nodiscard]] RowSums first_sums(const Expr& member, int lanes = 1) const;
  /// The same sums, relative to `score` wherever that is the greater.
  [[nodiscard]] RowSums raised_to(const RowSums& sums, Register score) const;
  /// With one more key, whose score is not above the greatest.
  [[nodiscard]] RowSums with_key(const RowSums& sums, Register score, Register d_weight) const;
  /// The sums over the keys of both.
  [[nodiscard]] RowSums merged(const RowSums& a, const RowSums& b) const;
  [[nodiscard]] RowStatistics statistics_of(const RowSums& all, Register d_log_sum_exp) const;

  /// The weight that the pair's value has had, and the cotangent of its product. `d_weight` is that
  /// of this weight, after any dropout.
  [[nodiscard]] std::array<Register, 2> differentiate(Pair pair, Register score, Register d_weight,
                                                      const RowStatistics& row) const;

  /// Scales the sum of `d_products . keys`, and runs the epilogue on it.
  void finish_query(Evaluator& evaluator, const Row& row, const Expr& depth, Register sum) const;

 private:
  [[nodiscard]] Register softmax(Register score, const RowStatistics& row) const;
  [[nodiscard]] Register term_of(Register score, Register greatest) const;
  /// Zero where either factor is, even if the other is NaN.
  [[nodiscard]] Register product_or_zero(Register a, Register b) const;

  ir::AttentionResiduals given_;
  /// A stand-in for the scores' cotangents, and what `score_vjp` makes of it.
  Value d_scores_;
  Value d_products_;
};

/// A result of a kernel's backward op that has a row for each key.
struct KeyCotangent {
  /// Those of the keys and of the values, as far as they are used.
  static std::vector<KeyCotangent> needed_by(const KernelWriter& writer);

  Value value;
  bool is_of_values;
  Expr columns;

  /// `index` is the head's, then the key and the column.
  void store(KernelWriter& writer, Evaluator& evaluator, const Index& index, Register sum) const;
};

}  // namespace plait::schedule
