#include "schedule/gpu/attention/attention_tile.hpp"

#include <limits>

#include "loop/math.hpp"

namespace plait::schedule::gpu {
namespace {

enum RowState : std::uint8_t { row_rescale, row_greatest, row_total, row_state_count };

}  // namespace

AttentionTile::AttentionTile(KernelWriter& writer, const AttentionHead& head,
                             const AttentionTiling& tiling, Place place)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      tiling_(tiling),
      place_(std::move(place)),
      all_rows_(head.queries * head.group),
      products_(writer, tiling, {place_.first_row, all_rows_}),
      item_(products_.item()),
      sharers_(writer.group_size / tiling.rows()),
      softmax_row_(builder_.let(floor_div(item_, sharers_))),
      sharer_(builder_.let(mod(item_, sharers_))),
      values_(products_.allocate_values()),
      exchange_(builder_.local(DType::f32, writer.group_size)),
      met_non_finite_(builder_.local(DType::i32, 1)) {
  row_state_ = {builder_.local(DType::f32, std::int64_t{tiling.rows()} * row_state_count), 0,
                row_state_count};

  greatest_ = builder_.variable(least_score(builder_));
  total_ = builder_.variable(builder_.literal(greatest_, 0));
  sums_ = products_.new_results();
}

void AttentionTile::emit(const Take& take) {
  products_.for_each_block(choose_keys(), [&](const Range& some) {
    multiply_queries_by_keys(some);
    turn_scores_into_weights(some);
    add_weighted_values(some);
  });
  give_results(take);
}

Range AttentionTile::choose_keys() {
  return products_.agree_on(head_.keys, [&]() -> Range {
    builder_.store({met_non_finite_, 0}, builder_.literal(traits(DType::i32).zero));
    const Range all = head_.keys_in_bounds(queries_of_tile(head_, tiling_, place_.first_row));
    const Expr share = builder_.let(
        ceil_div(ceil_div(all.end - all.begin, tiling_.keys()), place_.parts) * tiling_.keys());
    return {min(all.begin + place_.part * share, all.end),
            min(all.begin + (place_.part + 1) * share, all.end)};
  });
}

void AttentionTile::multiply_queries_by_keys(const Range& keys) {
  products_.store_scores(products_.multiply(
      [&](const Evaluator& evaluator, const Expr& row, const Expr& k) {
        return head_.query(evaluator, row_of_head(builder_, head_, row), k);
      },
      [&](const Evaluator& evaluator, const Expr& key, const Expr& k) {
        return head_.key(evaluator, known_below(builder_, key, head_.keys), k);
      },
      keys, head_.width));
}

/// An item has one row here, so `score_mod` and the exponential are written once.
void AttentionTile::turn_scores_into_weights(const Range& keys) {
  const auto for_each_key = [&](const std::function<void(const Expr&)>& body) {
    builder_.repeat(tiling_.keys() / sharers_,
                    [&](const Expr& turn) { body(turn * sharers_ + sharer_); });
  };
  const Expr number = place_.first_row + softmax_row_;
  const AttentionHead::Row row = row_of_head(builder_, head_, min(number, all_rows_ - 1));
  const Range seen = head_.keys_in_bounds({row.query, row.query + 1});
  const Expr count = builder_.let(max(min(seen.end, keys.end) - seen.begin, 0) *
                                  max(min(all_rows_ - number, 1), 0));
  const auto is_seen = [&](const Expr& column) {
    return is_within(builder_, keys.begin + column - seen.begin, count);
  };
  const auto pair_at = [&](const Expr& column) -> AttentionHead::Pair {
    return {Evaluator(writer_), row, known_below(builder_, keys.begin + column, head_.keys),
            builder_.load(products_.scores.at(softmax_row_, column))};
  };

  const Register hidden = builder_.literal(greatest_, -std::numeric_limits<double>::infinity());
  const Register peak = builder_.variable(greatest_);
  for_each_key([&](const Expr& column) {
    const Register score =
        where(builder_, is_seen(column), hidden, [&] { return head_.score(pair_at(column)); });
    builder_.store(products_.scores.at(softmax_row_, column), score);
    builder_.assign(peak, builder_.binary(BinaryOp::max, peak, score));
  });

  const Register greatest = across_row(BinaryOp::max, peak);
  const auto weight_of = [&](Register score) {
    return emit_exp_of_negative(builder_, builder_.binary(BinaryOp::sub, score, greatest));
  };
  const Register total = builder_.variable(builder_.literal(total_, 0));
  for_each_key([&](const Expr& column) {
    const Register weight = weight_of(builder_.load(products_.scores.at(softmax_row_, column)));
    const auto dropped = [&] {
      return after_dropout(builder_, weight, head_.dropout(pair_at(column)));
    };
    builder_.store(
        products_.scores.at(softmax_row_, column),
        has_dropout(head_.op) ? where(builder_, is_seen(column), weight, dropped) : weight);
    builder_.assign(total, builder_.binary(BinaryOp::add, total, weight));
  });
  const Register rescale = weight_of(greatest_);
  builder_.when_less(sharer_, 1,
                     [&] { builder_.store(row_state_.at(softmax_row_, row_rescale), rescale); });
  builder_.assign(total_, builder_.multiply_add(total_, rescale, total));
  builder_.assign(greatest_, greatest);
}

void AttentionTile::add_weighted_values(const Range& keys) {
  // A zero weight times a NaN would be NaN.
  const auto finite_value = [&](const Evaluator& evaluator, const Expr& key, const Expr& feature) {
    const Register x = head_.value(evaluator, known_below(builder_, key, head_.keys), feature);
    const Register finite = is_finite(builder_, x);
    builder_.when(builder_.reduce_lanes(BinaryOp::min, finite), nullptr, [&] {
      builder_.store({met_non_finite_, 0}, builder_.literal(traits(DType::i32).one));
    });
    return builder_.select(finite, x, builder_.literal(x, 0));
  };
  const std::vector<Register> sums =
      products_.mix(values_, finite_value, keys, {place_.first_feature, head_.features});
  for (int i = 0; i < std::ssize(sums); ++i) {
    const Register rescale =
        builder_.load(row_state_.at(products_.row_of_item(i / tiling_.item_vectors), row_rescale));
    builder_.assign(sums_[i], builder_.multiply_add(sums_[i], rescale, sums[i]));
  }
}

void AttentionTile::give_results(const Take& take) {
  const Register total = across_row(BinaryOp::add, total_);
  builder_.when_less(sharer_, 1, [&] {
    builder_.store(row_state_.at(softmax_row_, row_greatest), greatest_);
    builder_.store(row_state_.at(softmax_row_, row_total), total);
  });
  builder_.emit(loop::Barrier{});
  const Register met = builder_.cast(builder_.load({met_non_finite_, 0}), DType::boolean);
  // Without any features, a row still has its log-sum-exp.
  products_.for_each_result(sums_, {place_.first_feature, max(head_.features, 1)},
                            [&](const Expr& row, const Expr& feature, Register sums) {
                              take(place_.first_row + row, feature,
                                   {builder_.load(row_state_.at(row, row_greatest)),
                                    builder_.load(row_state_.at(row, row_total)), sums, met});
                            });
}

Register AttentionTile::across_row(BinaryOp op, Register own) {
  builder_.store({exchange_, item_}, own);
  builder_.emit(loop::Barrier{});
  return fold(
      writer_, op, builder_.literal(identity_of(op, DType::f32)), sharers_,
      [&](const Expr& i) { return builder_.load({exchange_, softmax_row_ * sharers_ + i}); });
}

}  // namespace plait::schedule::gpu
