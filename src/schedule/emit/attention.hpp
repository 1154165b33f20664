#pragma once

#include "ops/attention.hpp"
#include "schedule/emit/evaluator.hpp"

namespace plait::schedule {

/// The elements of one head of an attention, however its operands lie in memory.
class AttentionHead {
 public:
  /// `head` is a position on the result's batch axes.
  AttentionHead(KernelWriter& writer, const ir::AttentionParts& parts, Index head);

  Expr queries;
  Expr keys;
  Expr width;
  Expr features;

  Register query(Evaluator evaluator, const Expr& query, const Expr& depth) const;
  Register key(Evaluator evaluator, const Expr& key, const Expr& depth) const;
  Register value(Evaluator evaluator, const Expr& key, const Expr& feature) const;
  /// What the softmax gets for a query and a key whose product is `product`.
  Register score(Evaluator evaluator, const Expr& query, const Expr& key, Register product) const;

  /// Runs the epilogue on a result, given the sums of its weighted values and of those weights.
  void finish(Evaluator evaluator, const Expr& query, const Expr& feature, Register sum,
              Register total) const;

 private:
  /// The position in the products of one of the scores.
  [[nodiscard]] Index product_index(const Expr& query, const Expr& key) const;
  /// An element of the keys or the values. Only those that no query sees are cleaned.
  Register element(Evaluator& evaluator, const Value& x, const Index& index) const;

  loop::Builder& builder_;
  const ir::AttentionParts& parts_;
  Index head_;
  /// Between the scores and the products, from the scores down.
  std::vector<ir::NodePtr> views_;
};

}  // namespace plait::schedule
