#include "schedule/cpu/attention/attention_in_rows.hpp"

#include <algorithm>
#include <limits>

#include "schedule/cpu/attention/softmax.hpp"
#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

/// The keys whose products `reduce_four` sums at once.
constexpr int keys_in_a_step = 4;
/// The sums that each head keeps in registers: one for each of those keys, or as many vectors of
/// features.
constexpr int sums_of_a_member = 4;

/// The heads of a group that share each load of a key or a value. More would not fit the registers.
int members_in_a_batch(const Target& target, const Expr& group) {
  const std::int64_t count = std::max<std::int64_t>(group.constant().value_or(1), 1);
  const std::int64_t most = (target.vector_registers - 1) / (sums_of_a_member + 1);
  const std::int64_t batches = (count + most - 1) / most;
  return static_cast<int>((count + batches - 1) / batches);
}

}  // namespace

AttentionInRows::AttentionInRows(KernelWriter& writer, const AttentionHead& head,
                                 const ChunkSums& sums, Expr head_number)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      sums_(sums),
      head_number_(std::move(head_number)),
      lanes_(writer.library.target().lanes(DType::f32)),
      batch_size_(members_in_a_batch(writer.library.target(), head.group)),
      queries_(writer.scratch(DType::f32, sums.queries * head.group * head.width)),
      scores_(writer.scratch(DType::f32, head.group * chunk_keys)) {}

void AttentionInRows::emit(const Expr& part, const Expr& parts) {
  const Range all = chunks_in_bounds(builder_, head_);
  const Range own = Split{builder_.let(max(all.end - all.begin, 0)), parts}.range(builder_, part);
  head_number_ = builder_.let(head_number_);
  last_key_ = builder_.let(min((all.begin + own.end) * chunk_keys, head_.valid_keys().end) - 1);
  copy_queries();
  builder_.repeat(own.begin, own.end, [&](const Expr& number) {
    chunk_ = builder_.let(all.begin + number);
    builder_.repeat(head_.queries, [&](const Expr& query) {
      query_ = query;
      const Range seen = head_.keys_in_bounds({query, query + 1});
      keys_.begin = builder_.let(max(seen.begin, chunk_ * chunk_keys));
      keys_.end = builder_.let(max(min(seen.end, (chunk_ + 1) * chunk_keys), keys_.begin));
      multiply_keys();
      builder_.repeat(head_.group, [&](const Expr& member) { weigh_keys(member); });
      sum_values(/*finite_only=*/false);
      if (hides_values(head_.op)) leave_out_non_finite_values();
    });
  });
}

void AttentionInRows::copy_queries() {
  for_each_point(builder_, {head_.queries, head_.group}, [&](const Index& at) {
    const AttentionHead::Row row = {at[1], at[0]};
    for_each_vector_of(writer_, head_.width, lanes_for(head_.width, lanes_),
                       [&](const Expr& depth, Evaluator& evaluator) {
                         evaluator.store(query_at(row, depth), head_.query(evaluator, row, depth));
                       });
  });
}

void AttentionInRows::for_each_batch(const std::function<void(const Expr&, const Expr&)>& body) {
  builder_.repeat(ceil_div(head_.group, batch_size_), [&](const Expr& batch) {
    // The last batch overlaps the one before it, so that none is partial.
    body(batch, builder_.let(min(batch * batch_size_, head_.group - batch_size_)));
  });
}

void AttentionInRows::multiply_keys() {
  const int lanes = std::max(lanes_for(head_.width, lanes_), keys_in_a_step);
  const Expr lane = builder_.lanes(keys_in_a_step);
  builder_.repeat(ceil_div(keys_.end - keys_.begin, keys_in_a_step), [&](const Expr& step) {
    const Expr first = builder_.let(keys_.begin + step * keys_in_a_step);
    std::array<Expr, keys_in_a_step> keys;
    for (int i = 0; i < keys_in_a_step; ++i) {
      keys[i] = known_below(builder_, min(first + i, keys_.end - 1), head_.keys);
    }
    for_each_batch([&](const Expr& batch, const Expr& member) {
      const Expr batches = ceil_div(head_.group, batch_size_);
      for (int i = 0; i < keys_in_a_step; ++i) head_.prefetch_value(first + i, batch, batches);
      std::vector<std::array<Register, keys_in_a_step>> sums(batch_size_);
      for (auto& row : sums) {
        for (Register& sum : row) sum = zeroed_sum(lanes);
      }
      for_each_vector_of(writer_, head_.width, lanes, [&](const Expr& depth, Evaluator& evaluator) {
        std::vector<Register> queries(batch_size_);
        for (int m = 0; m < batch_size_; ++m) {
          queries[m] = evaluator.load(query_at({member + m, query_}, depth));
        }
        for (int i = 0; i < keys_in_a_step; ++i) {
          const Register key = in_existing_lanes(builder_, evaluator.strip(),
                                                 head_.key(evaluator, keys[i], depth), 0);
          for (int m = 0; m < batch_size_; ++m) {
            builder_.assign(sums[m][i], builder_.multiply_add(queries[m], key, sums[m][i]));
          }
        }
      });
      for (int m = 0; m < batch_size_; ++m) {
        builder_.store(score_at(member + m, first + lane),
                       reduce_four(builder_, BinaryOp::add, sums[m]));
      }
    });
  });
}

void AttentionInRows::weigh_keys(const Expr& member) {
  const auto for_each_vector_of_keys = [&](const auto& body) {
    for_each_vector_of(writer_, builder_.let(max(keys_.end - keys_.begin, 0)), lanes_,
                       [&](const Expr& position, Evaluator& evaluator) {
                         body(keys_.begin + position, evaluator);
                       });
  };
  const Register greatest = builder_.variable(least_score(builder_, lanes_));
  for_each_vector_of_keys([&](const Expr& key, Evaluator& evaluator) {
    const Register score =
        head_.score({evaluator, {member, query_}, key, evaluator.load(score_at(member, key))});
    evaluator.store(score_at(member, key), score);
    const Register seen = in_existing_lanes(builder_, evaluator.strip(), score,
                                            -std::numeric_limits<double>::infinity());
    builder_.assign(greatest, greater_number(builder_, greatest, seen));
  });
  const Register shift = builder_.reduce_lanes(BinaryOp::max, greatest);

  const Register totals = builder_.variable(builder_.literal(greatest, 0));
  for_each_vector_of_keys([&](const Expr& key, Evaluator& evaluator) {
    const Register weight = softmax_weight(writer_, evaluator.load(score_at(member, key)), shift);
    const Register kept =
        after_dropout(builder_, weight, head_.dropout({evaluator, {member, query_}, key, weight}));
    evaluator.store(
        score_at(member, key),
        builder_.binary(BinaryOp::mul, kept, builder_.literal(weight, 1.0 / chunk_keys)));
    builder_.assign(totals,
                    builder_.binary(BinaryOp::add, totals,
                                    in_existing_lanes(builder_, evaluator.strip(), weight, 0)));
  });
  builder_.store({sums_.greatest, place_of(member)}, shift);
  builder_.store({sums_.totals, place_of(member)}, builder_.reduce_lanes(BinaryOp::add, totals));
}

void AttentionInRows::sum_values(bool finite_only) {
  const int lanes = lanes_for(head_.features, sums_of_a_member * lanes_);
  const Expr strips = ceil_div(head_.features, lanes);
  const Expr passes = ceil_div(head_.group, batch_size_) * strips;
  for_each_batch([&](const Expr& batch, const Expr& member) {
    for_each_vector_of(
        writer_, head_.features, lanes, [&](const Expr& feature, Evaluator& evaluator) {
          const Expr pass = batch * strips + floor_div(feature, lanes);
          std::vector<Register> sums(batch_size_);
          for (Register& sum : sums) sum = zeroed_sum(lanes);
          builder_.repeat(keys_.begin, keys_.end, [&](const Expr& position) {
            const Expr key = known_below(builder_, position, head_.keys);
            Register value = head_.value(evaluator, key, feature);
            if (finite_only) {
              value =
                  builder_.select(is_finite(builder_, value), value, builder_.literal(value, 0));
            } else {
              head_.prefetch_key(min(position + chunk_keys, last_key_), pass, passes);
            }
            for (int m = 0; m < batch_size_; ++m) {
              const Register weight = builder_.load(score_at(member + m, key));
              builder_.assign(sums[m], builder_.multiply_add(value, weight, sums[m]));
            }
          });
          for (int m = 0; m < batch_size_; ++m)
            evaluator.store(sum_at(member + m, feature), sums[m]);
        });
  });
}

void AttentionInRows::leave_out_non_finite_values() {
  // Whatever its weight, such a value leaves a sum that is not finite, and zero times that is NaN.
  const Register zero = builder_.literal(traits(DType::f32).zero, lanes_);
  const Register probes = builder_.variable(zero);
  for_each_vector_of(writer_, head_.features, lanes_,
                     [&](const Expr& feature, Evaluator& evaluator) {
                       const Register sums = evaluator.load(sum_at(0, feature));
                       builder_.assign(probes, builder_.multiply_add(sums, zero, probes));
                     });
  const Register probe = builder_.reduce_lanes(BinaryOp::add, probes);
  builder_.repeat(head_.group, [&](const Expr& member) {
    builder_.store({sums_.left_out, place_of(member)}, probe);
  });
  builder_.when(is_finite(builder_, probe), nullptr, [&] { sum_values(/*finite_only=*/true); });
}

Register AttentionInRows::zeroed_sum(int lanes) {
  return builder_.variable(builder_.literal(traits(DType::f32).zero, lanes));
}

Expr AttentionInRows::place_of(const Expr& member) const {
  return sums_.place_of(head_number_, {member, query_}) + chunk_;
}

loop::Address AttentionInRows::query_at(const AttentionHead::Row& row, const Expr& depth) const {
  return {queries_, (row.query * head_.group + row.member) * head_.width + depth};
}

loop::Address AttentionInRows::score_at(const Expr& member, const Expr& key) const {
  return {scores_, member * chunk_keys + key - keys_.begin};
}

loop::Address AttentionInRows::sum_at(const Expr& member, const Expr& feature) const {
  return {sums_.weighted_values, place_of(member) * head_.features + feature};
}

}  // namespace plait::schedule::cpu
