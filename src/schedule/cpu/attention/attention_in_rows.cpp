#include <limits>

#include "loop/math.hpp"
#include "schedule/cpu/attention/attention_forms.hpp"

namespace plait::schedule::cpu {
namespace {

/// The weighted values that are summed before they join the total. Longer runs drift.
constexpr std::int64_t keys_in_a_sum = 256;
/// Vectors of features at a time, so that a multiply-add need not wait for the one before.
constexpr int feature_vectors = 4;

}  // namespace

AttentionInRows::AttentionInRows(KernelWriter& writer, const AttentionHead& head)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      lanes_(writer.library.target().lanes(DType::f32)),
      query_(writer.scratch(DType::f32, head.width)),
      scores_(writer.scratch(DType::f32, head.keys)) {}

void AttentionInRows::emit() {
  builder_.repeat(head_.queries, [&](const Expr& query) {
    multiply_keys(query);
    sum_values(query, weigh_keys(query));
  });
}

void AttentionInRows::multiply_keys(const Expr& query) {
  const int lanes = lanes_for(head_.width, 2 * lanes_);
  for_each_vector_of(head_.width, lanes, [&](const Expr& depth, Evaluator& evaluator) {
    evaluator.store({query_, depth}, head_.query(evaluator, query, depth));
  });
  builder_.repeat(head_.keys, [&](const Expr& key) {
    const Register sum = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes));
    for_each_vector_of(head_.width, lanes, [&](const Expr& depth, Evaluator& evaluator) {
      const Register element = existing(evaluator, head_.key(evaluator, key, depth), 0);
      builder_.assign(sum, builder_.multiply_add(evaluator.load({query_, depth}), element, sum));
    });
    builder_.store({scores_, key}, builder_.reduce_lanes(BinaryOp::add, sum));
  });
}

Register AttentionInRows::weigh_keys(const Expr& query) {
  const Register greatest = builder_.variable(builder_.literal(traits(DType::f32).lowest, lanes_));
  for_each_vector_of(head_.keys, lanes_, [&](const Expr& key, Evaluator& evaluator) {
    const Register score = head_.score(evaluator, query, key, evaluator.load({scores_, key}));
    evaluator.store({scores_, key}, score);
    const Register seen = existing(evaluator, score, -std::numeric_limits<double>::infinity());
    builder_.assign(greatest, greater_number(builder_, greatest, seen));
  });
  const Register shift = builder_.reduce_lanes(BinaryOp::max, greatest);

  const Register total = builder_.variable(builder_.literal(traits(DType::f64).zero, lanes_));
  for_each_vector_of(head_.keys, lanes_, [&](const Expr& key, Evaluator& evaluator) {
    const Register weight = emit_exp_of_negative(
        builder_, builder_.binary(BinaryOp::sub, evaluator.load({scores_, key}), shift));
    evaluator.store({scores_, key}, weight);
    const Register wide = builder_.cast(existing(evaluator, weight, 0), DType::f64);
    builder_.assign(total, builder_.binary(BinaryOp::add, total, wide));
  });
  return builder_.cast(builder_.reduce_lanes(BinaryOp::add, total), DType::f32);
}

void AttentionInRows::sum_values(const Expr& query, Register total) {
  const int lanes = lanes_for(head_.features, feature_vectors * lanes_);
  for_each_vector_of(head_.features, lanes, [&](const Expr& feature, Evaluator& evaluator) {
    const Register zero = builder_.literal(traits(DType::f32).zero, lanes);
    const Register sum = builder_.variable(zero);
    builder_.repeat(ceil_div(head_.keys, keys_in_a_sum), [&](const Expr& block) {
      const Register part = builder_.variable(zero);
      const Expr first = block * keys_in_a_sum;
      builder_.repeat(first, min(first + keys_in_a_sum, head_.keys), [&](const Expr& position) {
        const Expr key = known_below(builder_, position, head_.keys);
        builder_.assign(part, builder_.multiply_add(head_.value(evaluator, key, feature),
                                                    builder_.load({scores_, key}), part));
      });
      builder_.assign(sum, builder_.binary(BinaryOp::add, sum, part));
    });
    head_.finish(evaluator, query, feature, sum, total);
  });
}

void AttentionInRows::for_each_vector_of(const Expr& extent, int lanes,
                                         const std::function<void(const Expr&, Evaluator&)>& body) {
  for_each_vector(builder_, extent, lanes, [&](const Expr& position, const Strip& strip) {
    Evaluator evaluator = Evaluator(writer_).within(strip);
    body(position, evaluator);
  });
}

Register AttentionInRows::existing(const Evaluator& evaluator, Register x, double otherwise) {
  const std::optional<Register>& mask = evaluator.strip().mask;
  return mask ? builder_.select(*mask, x, builder_.literal(x, otherwise)) : x;
}

}  // namespace plait::schedule::cpu
