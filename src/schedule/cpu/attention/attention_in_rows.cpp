#include <limits>

#include "loop/math.hpp"
#include "schedule/cpu/attention/attention_forms.hpp"

namespace plait::schedule::cpu {
namespace {

/// The values that each head weighs in turn. More would leave the memory idle meanwhile, and fewer
/// would round the sums more often.
constexpr std::int64_t keys_in_a_sum = 32;
/// Vectors of features at a time, so that a multiply-add need not wait for the one before.
constexpr int feature_vectors = 4;

}  // namespace

AttentionInRows::AttentionInRows(KernelWriter& writer, const AttentionHead& head)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      lanes_(writer.library.target().lanes(DType::f32)),
      queries_(writer.scratch(DType::f32, min(head.group, most_members) * head.width)),
      scores_(writer.scratch(DType::f32, min(head.group, most_members) * head.keys)),
      sums_(writer.scratch(DType::f32, min(head.group, most_members) * head.features)),
      greatest_(writer.scratch(DType::f32, most_members)),
      totals_(writer.scratch(DType::f32, most_members)) {}

void AttentionInRows::emit(const Range& members) {
  members_ = head_.group == 1 ? Range{0, 1} : members;
  builder_.repeat(head_.queries, [&](const Expr& query) {
    keys_ = head_.keys_in_bounds({query, query + 1});
    multiply_keys(query);
    for_each_member(
        [&](const Expr& member, const Expr& place) { weigh_keys({member, query}, place); });
    sum_values(/*finite_only=*/false);
    std::optional<Register> lacks_non_finite;
    if (hides_values(head_.op)) lacks_non_finite = leave_out_non_finite_values();

    for_each_member([&](const Expr& member, const Expr& place) {
      const auto weighted_values = [&](Evaluator& evaluator, const Expr& feature) {
        return evaluator.load({sums_, place * head_.features + feature});
      };
      head_.finish({member, query},
                   {builder_.load({greatest_, place}), builder_.load({totals_, place}),
                    weighted_values, lacks_non_finite});
    });
  });
}

void AttentionInRows::for_each_member(const std::function<void(const Expr&, const Expr&)>& body) {
  builder_.repeat(members_.end - members_.begin, [&](const Expr& place) {
    body(known_below(builder_, members_.begin + place, head_.group), place);
  });
}

void AttentionInRows::multiply_keys(const Expr& query) {
  const int lanes = lanes_for(head_.width, 2 * lanes_);
  for_each_member([&](const Expr& member, const Expr& place) {
    for_each_vector_of(head_.width, lanes, [&](const Expr& depth, Evaluator& evaluator) {
      evaluator.store({queries_, place * head_.width + depth},
                      head_.query(evaluator, {member, query}, depth));
    });
  });
  builder_.repeat(keys_.begin, keys_.end, [&](const Expr& position) {
    const Expr key = known_below(builder_, position, head_.keys);
    for_each_member([&](const Expr& /*member*/, const Expr& place) {
      const Register sum = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes));
      for_each_vector_of(head_.width, lanes, [&](const Expr& depth, Evaluator& evaluator) {
        const Register element = existing(evaluator, head_.key(evaluator, key, depth), 0);
        const Register own = evaluator.load({queries_, place * head_.width + depth});
        builder_.assign(sum, builder_.multiply_add(own, element, sum));
      });
      builder_.store({scores_, place * head_.keys + key},
                     builder_.reduce_lanes(BinaryOp::add, sum));
    });
  });
}

void AttentionInRows::weigh_keys(const AttentionHead::Row& row, const Expr& place) {
  const auto for_each_vector_of_keys = [&](const auto& body) {
    for_each_vector_of(builder_.let(keys_.end - keys_.begin), lanes_,
                       [&](const Expr& position, Evaluator& evaluator) {
                         const Expr key = keys_.begin + position;
                         body(key, loop::Address{scores_, place * head_.keys + key}, evaluator);
                       });
  };
  const Register sink = head_.sink(row.member);
  const Register greatest =
      builder_.variable(builder_.splat(first_greatest_score(builder_, sink), lanes_));
  for_each_vector_of_keys([&](const Expr& key, const loop::Address& address, Evaluator& evaluator) {
    const Register score = head_.score(evaluator, row, key, evaluator.load(address));
    evaluator.store(address, score);
    const Register seen = existing(evaluator, score, -std::numeric_limits<double>::infinity());
    builder_.assign(greatest, greater_number(builder_, greatest, seen));
  });
  const Register shift = builder_.reduce_lanes(BinaryOp::max, greatest);
  const auto weight_of = [&](Register score) {
    return emit_exp_of_negative(builder_, builder_.binary(BinaryOp::sub, score, shift));
  };

  const Register totals = builder_.variable(builder_.literal(traits(DType::f64).zero, lanes_));
  for_each_vector_of_keys([&](const Expr&, const loop::Address& address, Evaluator& evaluator) {
    const Register weight = weight_of(evaluator.load(address));
    evaluator.store(address, weight);
    const Register wide = builder_.cast(existing(evaluator, weight, 0), DType::f64);
    builder_.assign(totals, builder_.binary(BinaryOp::add, totals, wide));
  });
  Register total = builder_.cast(builder_.reduce_lanes(BinaryOp::add, totals), DType::f32);
  if (head_.op.has_sinks) total = builder_.binary(BinaryOp::add, total, weight_of(sink));
  builder_.store({greatest_, place}, shift);
  builder_.store({totals_, place}, total);
}

void AttentionInRows::sum_values(bool finite_only) {
  const Register zero = builder_.literal(traits(DType::f32).zero);
  for_each_vector_of(
      (members_.end - members_.begin) * head_.features, lanes_,
      [&](const Expr& i, Evaluator& evaluator) { evaluator.store({sums_, i}, zero); });
  const int lanes = lanes_for(head_.features, feature_vectors * lanes_);
  builder_.repeat(ceil_div(keys_.end - keys_.begin, keys_in_a_sum), [&](const Expr& block) {
    const Expr first = builder_.let(keys_.begin + block * keys_in_a_sum);
    const Expr end = builder_.let(min(first + keys_in_a_sum, keys_.end));
    for_each_member([&](const Expr& /*member*/, const Expr& place) {
      for_each_vector_of(head_.features, lanes, [&](const Expr& feature, Evaluator& evaluator) {
        const Register part = builder_.variable(builder_.splat(zero, lanes));
        builder_.repeat(first, end, [&](const Expr& position) {
          const Expr key = known_below(builder_, position, head_.keys);
          Register value = head_.value(evaluator, key, feature);
          if (finite_only) value = builder_.select(is_finite(builder_, value), value, zero);
          const Register weight = builder_.load({scores_, place * head_.keys + key});
          builder_.assign(part, builder_.multiply_add(value, weight, part));
        });
        const loop::Address sum = {sums_, place * head_.features + feature};
        evaluator.store(sum, builder_.binary(BinaryOp::add, evaluator.load(sum), part));
      });
    });
  });
}

Register AttentionInRows::leave_out_non_finite_values() {
  // Whatever its weight, such a value leaves a sum that is not finite, and zero times that is NaN.
  const Register zero = builder_.literal(traits(DType::f32).zero, lanes_);
  const Register probe = builder_.variable(zero);
  for_each_vector_of((members_.end - members_.begin) * head_.features, lanes_,
                     [&](const Expr& i, Evaluator& evaluator) {
                       const Register sums = existing(evaluator, evaluator.load({sums_, i}), 0);
                       builder_.assign(probe, builder_.multiply_add(sums, zero, probe));
                     });
  const Register has_any = builder_.unary(
      UnaryOp::bit_not, is_finite(builder_, builder_.reduce_lanes(BinaryOp::add, probe)));
  builder_.when(has_any, [&] { sum_values(/*finite_only=*/true); });
  return has_any;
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
