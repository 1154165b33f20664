#include "schedule/gpu/attention/attention_tile.hpp"

#include <algorithm>
#include <limits>

#include "loop/math.hpp"

namespace plait::schedule::gpu {
namespace {

// With these, a group of 256 items takes 29 KB of the 32 KB of local memory that every GPU has.

/// The elements of each query and key that are in local memory at a time.
constexpr int width_step = 32;
/// Those of all the values.
constexpr int staged_values = 2048;
/// The positions that one straight stretch of code takes, which the GPU's compiler loads at once.
constexpr int unrolled_steps = vector_lanes;

/// With a vector more, neighbouring rows start in different banks.
constexpr int skewed(int columns) { return columns + vector_lanes; }

enum RowState : std::uint8_t { row_rescale, row_greatest, row_total, row_state_count };

}  // namespace

AttentionHead::Row row_of_head(loop::Builder& builder, const AttentionHead& head, const Expr& row) {
  const Index at = position_in(builder, {head.queries, head.group}, row);
  return {at[1], at[0]};
}

AttentionTile::AttentionTile(KernelWriter& writer, const AttentionHead& head,
                             const AttentionTiling& tiling, Place place)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      tiling_(tiling),
      place_(std::move(place)),
      all_rows_(head.queries * head.group),
      item_(item_number(writer)),
      down_(builder_.let(floor_div(item_, tiling.items_across))),
      across_(builder_.let(mod(item_, tiling.items_across))),
      sharers_(writer.group_size / tiling.rows()),
      softmax_row_(builder_.let(floor_div(item_, sharers_))),
      sharer_(builder_.let(mod(item_, sharers_))),
      exchange_(builder_.local(DType::f32, writer.group_size)),
      shared_range_(builder_.local(DType::i64, 2)),
      met_non_finite_(builder_.local(DType::i32, 1)) {
  const int rows = tiling.rows();
  const loop::Buffer shared = builder_.local(
      DType::f32,
      std::max((rows + tiling.keys()) * skewed(width_step), rows * skewed(tiling.keys())));
  queries_ = {shared, 0, skewed(width_step)};
  keys_ = {shared, rows * skewed(width_step), skewed(width_step)};
  scores_ = {shared, 0, skewed(tiling.keys())};
  values_ = {builder_.local(DType::f32, staged_values), 0, tiling.features()};
  row_state_ = {builder_.local(DType::f32, std::int64_t{rows} * row_state_count), 0,
                row_state_count};

  // Not minus infinity, which less itself would be NaN where all keys are hidden.
  greatest_ = builder_.variable(
      builder_.literal(Scalar::from_double(DType::f32, std::numeric_limits<float>::lowest())));
  total_ = builder_.variable(builder_.literal(greatest_, 0));
  sums_ = new_sums(tiling.item_rows * tiling.item_vectors, vector_lanes);
}

void AttentionTile::emit(const Take& take) {
  const Range keys = choose_keys();
  builder_.repeat(ceil_div(keys.end - keys.begin, tiling_.keys()), [&](const Expr& block) {
    const Range some = {builder_.let(keys.begin + block * tiling_.keys()), keys.end};
    multiply_queries_by_keys(some);
    turn_scores_into_weights(some);
    add_weighted_values(some);
  });
  give_results(take);
}

/// One item chooses for all: after a failure, they might read different lengths, and then would not
/// reach the same barriers.
Range AttentionTile::choose_keys() {
  builder_.when_less(item_, 1, [&] {
    const Expr last_row = min(place_.first_row + tiling_.rows(), all_rows_) - 1;
    const Range all = head_.keys_in_bounds(
        {floor_div(place_.first_row, head_.group), floor_div(last_row, head_.group) + 1});
    const Expr share = builder_.let(
        ceil_div(ceil_div(all.end - all.begin, tiling_.keys()), place_.parts) * tiling_.keys());
    for (const int end : {0, 1}) {
      builder_.store({shared_range_, end},
                     builder_.index(min(all.begin + (place_.part + end) * share, all.end)));
    }
    builder_.store({met_non_finite_, 0}, builder_.literal(traits(DType::i32).zero));
  });
  builder_.emit(loop::Barrier{});
  const sym::Bounds bounds = {0, head_.keys.bounds().highest};
  const Expr begin = builder_.bind(builder_.load({shared_range_, 0}), bounds);
  return {begin, builder_.bind(builder_.load({shared_range_, 1}), bounds)};
}

void AttentionTile::multiply_queries_by_keys(const Range& keys) {
  const auto key_of_item = [&](int j) { return across_ + j * tiling_.items_across; };
  const std::vector<Register> products = new_sums(tiling_.item_rows * vector_lanes, 1);
  const auto multiply = [&](const Expr& depth) {
    std::vector<Register> right(vector_lanes);
    for (int j = 0; j < vector_lanes; ++j)
      right[j] = builder_.load(keys_.at(key_of_item(j), depth));
    for (int i = 0; i < tiling_.item_rows; ++i) {
      const Register left = builder_.load(queries_.at(row_of_item(i), depth));
      for (int j = 0; j < vector_lanes; ++j) {
        const Register sum = products[i * vector_lanes + j];
        builder_.assign(sum, builder_.multiply_add(left, right[j], sum));
      }
    }
  };
  builder_.repeat(ceil_div(head_.width, width_step), [&](const Expr& step) {
    stage(queries_, tiling_.rows(), width_step, {place_.first_row, step * width_step},
          {all_rows_, head_.width},
          [&](const Evaluator& evaluator, const Expr& row, const Expr& k) {
            return head_.query(evaluator, row_of_head(builder_, head_, row), k);
          });
    stage(keys_, tiling_.keys(), width_step, {keys.begin, step * width_step},
          {keys.end, head_.width}, [&](const Evaluator& evaluator, const Expr& key, const Expr& k) {
            return head_.key(evaluator, known_below(builder_, key, head_.keys), k);
          });
    builder_.emit(loop::Barrier{});
    builder_.when_less(place_.first_row + row_of_item(0), all_rows_, [&] {
      builder_.repeat(width_step / unrolled_steps, [&](const Expr& part) {
        builder_.repeat(unrolled_steps,
                        [&](const Expr& i) { multiply(part * unrolled_steps + i); });
      });
    });
    builder_.emit(loop::Barrier{});
  });
  for (int i = 0; i < tiling_.item_rows; ++i) {
    for (int j = 0; j < vector_lanes; ++j) {
      builder_.store(scores_.at(row_of_item(i), key_of_item(j)), products[i * vector_lanes + j]);
    }
  }
  builder_.emit(loop::Barrier{});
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

  const Register hidden = builder_.literal(greatest_, -std::numeric_limits<double>::infinity());
  const Register peak = builder_.variable(greatest_);
  for_each_key([&](const Expr& column) {
    const Expr key = keys.begin + column;
    const Register score =
        where(builder_, is_within(builder_, key - seen.begin, count), hidden, [&] {
          return head_.score(Evaluator(writer_), row, known_below(builder_, key, head_.keys),
                             builder_.load(scores_.at(softmax_row_, column)));
        });
    builder_.store(scores_.at(softmax_row_, column), score);
    builder_.assign(peak, builder_.binary(BinaryOp::max, peak, score));
  });

  const Register greatest = across_row(BinaryOp::max, peak);
  const auto weight_of = [&](Register score) {
    return emit_exp_of_negative(builder_, builder_.binary(BinaryOp::sub, score, greatest));
  };
  const Register total = builder_.variable(builder_.literal(total_, 0));
  for_each_key([&](const Expr& column) {
    const Register weight = weight_of(builder_.load(scores_.at(softmax_row_, column)));
    builder_.store(scores_.at(softmax_row_, column), weight);
    builder_.assign(total, builder_.binary(BinaryOp::add, total, weight));
  });
  const Register rescale = weight_of(greatest_);
  builder_.when_less(sharer_, 1,
                     [&] { builder_.store(row_state_.at(softmax_row_, row_rescale), rescale); });
  builder_.assign(total_, builder_.multiply_add(total_, rescale, total));
  builder_.assign(greatest_, greatest);
}

/// A block's sums start from zero, so that those of a long row do not drift.
void AttentionTile::add_weighted_values(const Range& keys) {
  const int vectors = tiling_.item_vectors;
  const int step_keys = std::min(staged_values / tiling_.features(), tiling_.keys());
  const Expr lane = builder_.lanes(vector_lanes);
  const std::vector<Register> sums = new_sums(tiling_.item_rows * vectors, vector_lanes);
  const auto multiply = [&](const Expr& first_key, const Expr& key) {
    std::vector<Register> right(vectors);
    for (int j = 0; j < vectors; ++j) {
      const Expr feature = (across_ + j * tiling_.items_across) * vector_lanes + lane;
      right[j] = builder_.load(values_.at(key, feature), vector_lanes);
    }
    for (int i = 0; i < tiling_.item_rows; ++i) {
      const Register weight = builder_.load(scores_.at(row_of_item(i), first_key + key));
      for (int j = 0; j < vectors; ++j) {
        const Register sum = sums[i * vectors + j];
        builder_.assign(sum, builder_.multiply_add(weight, right[j], sum));
      }
    }
  };
  // A zero weight times a NaN would be NaN.
  const auto finite_value = [&](const Evaluator& evaluator, const Expr& key, const Expr& feature) {
    const Register x = head_.value(evaluator, known_below(builder_, key, head_.keys), feature);
    const Register finite = is_finite(builder_, x);
    builder_.when(builder_.reduce_lanes(BinaryOp::min, finite), nullptr, [&] {
      builder_.store({met_non_finite_, 0}, builder_.literal(traits(DType::i32).one));
    });
    return builder_.select(finite, x, builder_.literal(x, 0));
  };
  builder_.repeat(tiling_.keys() / step_keys, [&](const Expr& step) {
    stage(values_, step_keys, tiling_.features(),
          {keys.begin + step * step_keys, place_.first_feature}, {keys.end, head_.features},
          finite_value);
    builder_.emit(loop::Barrier{});
    builder_.when_less(place_.first_row + row_of_item(0), all_rows_, [&] {
      builder_.repeat(step_keys / unrolled_steps, [&](const Expr& part) {
        builder_.repeat(unrolled_steps, [&](const Expr& i) {
          multiply(step * step_keys, part * unrolled_steps + i);
        });
      });
    });
    builder_.emit(loop::Barrier{});
  });
  for (int i = 0; i < std::ssize(sums); ++i) {
    const Register rescale = builder_.load(row_state_.at(row_of_item(i / vectors), row_rescale));
    builder_.assign(sums_[i], builder_.multiply_add(sums_[i], rescale, sums[i]));
  }
}

/// Registers cannot be indexed, so they move up by one each iteration: `take` is written once.
void AttentionTile::give_results(const Take& take) {
  const Register total = across_row(BinaryOp::add, total_);
  builder_.when_less(sharer_, 1, [&] {
    builder_.store(row_state_.at(softmax_row_, row_greatest), greatest_);
    builder_.store(row_state_.at(softmax_row_, row_total), total);
  });
  builder_.emit(loop::Barrier{});
  const Register met = builder_.cast(builder_.load({met_non_finite_, 0}), DType::boolean);
  builder_.repeat(std::ssize(sums_), [&](const Expr& i) {
    const Expr row = row_of_item(floor_div(i, tiling_.item_vectors));
    const Expr vector = mod(i, tiling_.item_vectors) * tiling_.items_across + across_;
    const Expr feature = place_.first_feature + vector * vector_lanes;
    builder_.when_less(place_.first_row + row, all_rows_, [&] {
      // Without any features, a row still has its log-sum-exp.
      builder_.when_less(feature, max(head_.features, 1), [&] {
        take(place_.first_row + row, feature,
             {builder_.load(row_state_.at(row, row_greatest)),
              builder_.load(row_state_.at(row, row_total)), sums_.front(), met});
      });
    });
    for (std::size_t j = 1; j < sums_.size(); ++j) builder_.assign(sums_[j - 1], sums_[j]);
  });
}

void AttentionTile::stage(const Matrix& to, int rows, int columns, const Index& corner,
                          const Shape& ends, const Element& element) {
  const int lanes = mod(ends[1], vector_lanes) == 0 ? vector_lanes : 1;
  const Shape box = {rows, columns / lanes};
  builder_.repeat(ceil_div(product(box), writer_.group_size), [&](const Expr& turn) {
    const Expr number = turn * writer_.group_size + item_;
    builder_.when_less(number, product(box), [&] {
      const Index at = position_in(builder_, box, number);
      const Strip strip = new_strip(builder_, lanes);
      const Index from = {corner[0] + at[0], floor_div(corner[1], lanes) + at[1]};
      const Shape limits = {ends[0], floor_div(ends[1], lanes)};
      const Register zeros = builder_.literal(traits(DType::f32).zero, lanes);
      const Register x = where(builder_, is_inside(builder_, from, limits), zeros, [&] {
        const Expr column = known_below(builder_, from[1], limits[1]) * lanes + lane_of(strip);
        return builder_.splat(element(Evaluator(writer_).within(strip), from[0], column), lanes);
      });
      builder_.store(to.at(at[0], at[1] * lanes + lane_of(strip)), x);
    });
  });
}

Register AttentionTile::across_row(BinaryOp op, Register own) {
  builder_.store({exchange_, item_}, own);
  builder_.emit(loop::Barrier{});
  return fold(
      writer_, op, builder_.literal(identity_of(op, DType::f32)), sharers_,
      [&](const Expr& i) { return builder_.load({exchange_, softmax_row_ * sharers_ + i}); });
}

std::vector<Register> AttentionTile::new_sums(int count, int lanes) {
  std::vector<Register> sums(count);
  for (Register& sum : sums)
    sum = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes));
  return sums;
}

}  // namespace plait::schedule::gpu
