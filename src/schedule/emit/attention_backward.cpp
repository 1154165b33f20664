#include "schedule/emit/attention_backward.hpp"

#include "ir/build.hpp"
#include "loop/math.hpp"

namespace plait::schedule {
namespace {

/// Up to this size, the rounding of a log-sum-exp changes a weight by at most 4e-6 of it. A lower
/// limit would cost more queries a second pass over their keys.
constexpr double largest_exact_log_sum_exp = 128;

}  // namespace

BackwardHead::BackwardHead(KernelWriter& writer, Index head)
    : AttentionHead(writer, std::move(head)),
      may_have_padding(ir::may_have_padding(op, operands_)),
      given_(ir::AttentionResiduals::of(writer.kernel.anchor.value().node->operands())),
      d_scores_(ir::parameter("d_scores", products_.type())),
      d_products_(
          on_all_scores(*writer.kernel.anchor.value().as<ir::AttentionBackward>()->score_vjp,
                        {d_scores_})
              .front()) {}

Register BackwardHead::result(Evaluator evaluator, const Row& row, const Expr& feature) const {
  const Index index = ir::joined(head_, {row.member, row.query, feature});
  return builder_.cast(evaluator.evaluate(given_.result, index), DType::f32);
}

Register BackwardHead::result_cotangent(Evaluator evaluator, const Row& row,
                                        const Expr& feature) const {
  const Index index = ir::joined(head_, {row.member, row.query, feature});
  return builder_.cast(evaluator.evaluate(given_.result_cotangent, index), DType::f32);
}

Register BackwardHead::log_sum_exp(const Row& row) const {
  return Evaluator(writer_).evaluate(given_.log_sum_exp,
                                     ir::joined(head_, {row.member, row.query}));
}

Register BackwardHead::log_sum_exp_cotangent(const Row& row) const {
  return Evaluator(writer_).evaluate(given_.log_sum_exp_cotangent,
                                     ir::joined(head_, {row.member, row.query}));
}

Register BackwardHead::without_padding(Register element) const {
  if (!may_have_padding) return element;
  return builder_.select(is_finite(builder_, element), element, builder_.literal(element, 0));
}

Range BackwardHead::queries_within_offsets(const Range& some_keys) const {
  const Expr end_of_keys = min(some_keys.end, valid_keys().end);
  Range range = {0, queries * max(min(end_of_keys - some_keys.begin, 1), 0)};
  if (op.window_offset) {
    range.end = builder_.let(max(min(end_of_keys - position_of(*op.window_offset), range.end), 0));
  }
  if (op.causal_offset) {
    range.begin =
        builder_.let(max(min(some_keys.begin - position_of(*op.causal_offset), range.end), 0));
  }
  return range;
}

Register BackwardHead::needs_sums(Register log_sum_exp, Register delta) const {
  if (given_.result.dtype() != DType::f32) {
    return builder_.literal(traits(DType::boolean).one, delta.lanes);
  }
  const Register is_exact =
      builder_.compare(CompareOp::less, builder_.unary(UnaryOp::abs, log_sum_exp),
                       builder_.literal(log_sum_exp, largest_exact_log_sum_exp));
  return builder_.unary(UnaryOp::bit_not,
                        builder_.binary(BinaryOp::bit_and, is_exact, is_finite(builder_, delta)));
}

RowSums BackwardHead::first_sums(const Expr& member, int lanes) const {
  const Register score = sink(member);
  const Register greatest = greater_number(builder_, least_score(builder_), score);
  const Register zero = builder_.literal(traits(DType::f32).zero, lanes);
  return {builder_.splat(greatest, lanes),
          op.has_sinks ? builder_.splat(term_of(score, greatest), lanes) : zero, zero};
}

RowSums BackwardHead::raised_to(const RowSums& sums, Register score) const {
  const Register greatest = greater_number(builder_, sums.greatest, score);
  const Register shrink = term_of(sums.greatest, greatest);
  return {greatest, builder_.binary(BinaryOp::mul, sums.total, shrink),
          product_or_zero(sums.weighted, shrink)};
}

RowSums BackwardHead::with_key(const RowSums& sums, Register score, Register d_weight) const {
  const Register term = term_of(score, sums.greatest);
  return {sums.greatest, builder_.binary(BinaryOp::add, sums.total, term),
          builder_.binary(BinaryOp::add, sums.weighted, product_or_zero(term, d_weight))};
}

RowSums BackwardHead::merged(const RowSums& a, const RowSums& b) const {
  const RowSums x = raised_to(a, b.greatest);
  const RowSums y = raised_to(b, a.greatest);
  return {x.greatest, builder_.binary(BinaryOp::add, x.total, y.total),
          builder_.binary(BinaryOp::add, x.weighted, y.weighted)};
}

RowStatistics BackwardHead::statistics_of(const RowSums& all, Register d_log_sum_exp) const {
  const Register zero = builder_.literal(all.total, 0);
  const Register one = builder_.literal(all.total, 1);
  Register share = builder_.binary(BinaryOp::div, one, all.total);
  if (!op.follows_ieee) {
    share = builder_.select(builder_.compare(CompareOp::equal, all.total, zero), one, share);
  }
  if (op.zeroes_nan_weights) {
    share = builder_.select(builder_.compare(CompareOp::less, zero, all.total), share, zero);
  }
  return {all.greatest, share,
          builder_.binary(BinaryOp::sub, product_or_zero(all.weighted, share), d_log_sum_exp)};
}

Register BackwardHead::softmax(Register score, const RowStatistics& row) const {
  const Register weight = builder_.binary(BinaryOp::mul, term_of(score, row.greatest), row.share);
  if (!op.zeroes_nan_weights) return weight;
  const Register zero = builder_.literal(weight, 0);
  return builder_.select(builder_.compare(CompareOp::equal, row.share, zero), zero, weight);
}

std::array<Register, 2> BackwardHead::differentiate(Pair pair, Register score, Register d_weight,
                                                    const RowStatistics& row) const {
  const std::optional<Register> factor = dropout(pair);
  const Register weight = softmax(score, row);
  const Register excess =
      builder_.binary(BinaryOp::sub, after_dropout(builder_, d_weight, factor), row.delta);
  pair.evaluator.define(d_scores_, product_or_zero(weight, excess));
  return {after_dropout(builder_, weight, factor), element_for(std::move(pair), d_products_)};
}

void BackwardHead::finish_query(Evaluator& evaluator, const Row& row, const Expr& depth,
                                Register sum) const {
  evaluator.finish_anchor(
      ir::joined(head_, {row.member, row.query, depth}),
      builder_.cast(builder_.binary(BinaryOp::mul, sum, scale_), operands_.queries.dtype()));
}

Register BackwardHead::term_of(Register score, Register greatest) const {
  return emit_exp_of_negative(builder_, builder_.binary(BinaryOp::sub, score, greatest));
}

Register BackwardHead::product_or_zero(Register a, Register b) const {
  const Register product = builder_.binary(BinaryOp::mul, a, b);
  const Register zero = builder_.literal(product, 0);
  const Register has_no_zero =
      builder_.binary(BinaryOp::bit_and, builder_.compare(CompareOp::not_equal, a, zero),
                      builder_.compare(CompareOp::not_equal, b, zero));
  return builder_.select(has_no_zero, product, zero);
}

std::vector<KeyCotangent> KeyCotangent::needed_by(const KernelWriter& writer) {
  using Position = ir::AttentionCotangents;
  std::vector<KeyCotangent> needed;
  for (const int position : {Position::keys, Position::values}) {
    const Value x = {writer.kernel.anchor.value().node, position};
    if (writer.is_output(x)) needed.push_back({x, position == Position::values, x.shape().back()});
  }
  return needed;
}

void KeyCotangent::store(KernelWriter& writer, Evaluator& evaluator, const Index& index,
                         Register sum) const {
  evaluator.store(writer.address_of(value, index), writer.builder.cast(sum, value.dtype()));
}

}  // namespace plait::schedule
