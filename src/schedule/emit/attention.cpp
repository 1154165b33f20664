#include "schedule/emit/attention.hpp"

#include <algorithm>

#include "ops/attention_mask.hpp"

namespace plait::schedule {
namespace {

/// Appends the views on the way from `target` up to `x`, if there is such a way.
bool find_views(const Value& x, const Value& target, std::vector<ir::NodePtr>& views) {
  if (x == target) return true;
  // The nodes within an attention are newer than its operands.
  if (x.node->serial() < target.node->serial()) return false;
  const auto leads_there = [&](const Value& operand) { return find_views(operand, target, views); };
  if (std::ranges::none_of(x.node->operands(), leads_there)) return false;
  if (is_view(x.node->op())) views.insert(views.begin(), x.node);
  return true;
}

}  // namespace

AttentionHead::AttentionHead(KernelWriter& writer, const ir::AttentionParts& parts, Index head)
    : queries(parts.scores.shape().end()[-2]),
      keys(parts.scores.shape().back()),
      width(parts.products.operand(0).shape().back()),
      features(parts.values.shape().back()),
      builder_(writer.builder),
      parts_(parts),
      head_(std::move(head)) {
  find_views(parts.scores, parts.products, views_);
}

Index AttentionHead::product_index(const Expr& query, const Expr& key) const {
  Index index = ir::joined(head_, {query, key});
  for (const ir::NodePtr& view : views_) index = operand_index(*view, index);
  return index;
}

Register AttentionHead::element(Evaluator& evaluator, const Value& x, const Index& index) const {
  const std::optional<ir::FiniteUnless> parts = ir::as_finite_unless(*x.node);
  if (!parts) return evaluator.evaluate(x, index);
  const Register is_used = evaluator.evaluate(parts->is_used, index);
  if (is_used.lanes != 1) return evaluator.evaluate(x, index);
  // In decoding, a test of each element would cost more than its product does.
  const Register result = builder_.variable(evaluator.evaluate(parts->raw, index));
  builder_.when(builder_.unary(UnaryOp::bit_not, is_used),
                [&] { builder_.assign(result, Evaluator(evaluator).evaluate(x, index)); });
  return result;
}

Register AttentionHead::query(Evaluator evaluator, const Expr& query, const Expr& depth) const {
  Index index = product_index(query, 0);
  index.back() = depth;
  return evaluator.evaluate(parts_.products.operand(0), index);
}

Register AttentionHead::key(Evaluator evaluator, const Expr& key, const Expr& depth) const {
  Index index = product_index(0, key);
  index.end()[-2] = std::exchange(index.back(), depth);
  return element(evaluator, parts_.products.operand(1), index);
}

Register AttentionHead::value(Evaluator evaluator, const Expr& key, const Expr& feature) const {
  return element(evaluator, parts_.values, ir::joined(head_, {key, feature}));
}

Register AttentionHead::score(Evaluator evaluator, const Expr& query, const Expr& key,
                              Register product) const {
  evaluator.define(parts_.products, product);
  return evaluator.evaluate(parts_.scores, ir::joined(head_, {query, key}));
}

void AttentionHead::finish(Evaluator evaluator, const Expr& query, const Expr& feature,
                           Register sum, Register total) const {
  const Register zero = builder_.literal(sum, 0);
  const Register scale = builder_.binary(BinaryOp::div, builder_.literal(total, 1), total);
  const Register result = builder_.variable(builder_.binary(BinaryOp::mul, sum, scale));
  builder_.when_less(keys, 1, [&] { builder_.assign(result, zero); });
  if (parts_.zeroes_nan) {
    // If one weight is NaN, all are. Their zeros still meet the values, which may be infinite.
    const Register is_sound = builder_.compare(CompareOp::less, builder_.literal(total, 0), total);
    builder_.when(builder_.unary(UnaryOp::bit_not, is_sound), [&] {
      builder_.assign(result, zero);
      builder_.repeat(keys, [&](const Expr& key) {
        builder_.assign(result,
                        builder_.multiply_add(value(evaluator, key, feature), zero, result));
      });
    });
  }
  evaluator.finish_anchor(ir::joined(head_, {query, feature}), result);
}

}  // namespace plait::schedule
