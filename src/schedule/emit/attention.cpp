#include "schedule/emit/attention.hpp"

#include <limits>

#include "ir/build.hpp"
#include "loop/math.hpp"

namespace plait::schedule {
namespace {

/// Starts and lengths are clamped to this, so that no sum with an offset overflows.
constexpr std::int64_t farthest_position = std::int64_t{1} << 40;

/// Leaves room for the rounding of the sums that are compared with the hints' limits.
constexpr double hint_margin = 0.1;

constexpr std::int64_t prefetched_line_bytes = 64;
constexpr std::int64_t most_unrolled_prefetches = 8;

/// Adding -0 changes no number, not even the sign of a zero.
Register no_term(loop::Builder& builder, int lanes = 1) {
  return builder.literal(Scalar::from_double(DType::f32, -0.0), lanes);
}

Register non_finite_term(loop::Builder& builder, Register value, Register weight) {
  return builder.select(is_finite(builder, value), no_term(builder),
                        builder.binary(BinaryOp::mul, value, weight));
}

}  // namespace

AttentionHead::AttentionHead(KernelWriter& writer, Index head)
    : op(*attention_of(*writer.kernel.anchor.value().node)),
      writer_(writer),
      builder_(writer.builder),
      operands_(ir::AttentionOperands::of(*writer.kernel.anchor.value().node)),
      head_(std::move(head)),
      products_(ir::parameter("products", {DType::f32, operands_.scores_shape()})),
      scale_(Evaluator(writer).evaluate(operands_.scale, {})) {
  const Shape& shape = products_.shape();
  group = shape.end()[-3];
  queries = shape.end()[-2];
  keys = shape.back();
  width = operands_.queries.shape().back();
  features = operands_.values.shape().back();

  score_arguments_ = {products_};
  for (const Value& x : operands_.score_operands) {
    if (x.shape().end()[-2] == 1 || x.shape().back() == 1 || byte_size(x.dtype()) > 4) {
      score_arguments_.push_back(x);
      continue;
    }
    matrices.push_back(x);
    score_arguments_.push_back(matrix_stand_ins_.emplace_back(ir::parameter("matrix", x.type())));
  }
  scores_ = ir::Score::of(on_all_scores(*op.score_mod));
  start_ = operands_.query_starts ? bound_position(*operands_.query_starts) : 0;
  length_ = operands_.lengths ? builder_.let(max(min(bound_position(*operands_.lengths), keys), 0))
                              : keys;
  if (!writer.library.target().gpu) non_finite_ = writer.scratch(DType::f32, features);
}

std::vector<Value> AttentionHead::on_all_scores(const ir::Function& formula,
                                                const std::vector<Value>& others) const {
  std::vector<Value> results = map_elementwise(formula, ir::joined(score_arguments_, others));
  for (Value& result : results) result = broadcast_to(result, products_.shape());
  return results;
}

Register AttentionHead::spread_element(Evaluator evaluator, const Value& x, Index index) const {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] == 1) index[axis] = 0;
  }
  return evaluator.evaluate(x, index);
}

Expr AttentionHead::bound_position(const Value& x) const {
  const Register given = spread_element(Evaluator(writer_), x, head_);
  const Register above = builder_.binary(BinaryOp::max, given, builder_.index(-farthest_position));
  return builder_.bind(builder_.binary(BinaryOp::min, above, builder_.index(farthest_position)),
                       {-farthest_position, farthest_position});
}

Register AttentionHead::query(Evaluator evaluator, const Row& row, const Expr& depth) const {
  const Register element =
      evaluator.evaluate(operands_.queries, ir::joined(head_, {row.member, row.query, depth}));
  return builder_.binary(BinaryOp::mul, builder_.cast(element, DType::f32), scale_);
}

Register AttentionHead::key(Evaluator evaluator, const Expr& key, const Expr& depth) const {
  return builder_.cast(evaluator.evaluate(operands_.keys, ir::joined(head_, {key, depth})),
                       DType::f32);
}

Register AttentionHead::value(Evaluator evaluator, const Expr& key, const Expr& feature) const {
  return builder_.cast(evaluator.evaluate(operands_.values, ir::joined(head_, {key, feature})),
                       DType::f32);
}

void AttentionHead::prefetch_row(const Value& x, const Expr& key, const Expr& part,
                                 const Expr& parts) const {
  const Symbol column = Symbol::index("column", x.shape().back());
  const Element element = writer_.locate(x, ir::joined(head_, {key, column}));
  if (!writer_.is_stored(element.value)) return;
  const loop::Address row = writer_.address_of(element.value, element.index);
  if (stride_of(row.offset, column) != Expr(1)) return;
  const Expr start = substitute(row.offset, {{column, 0}});
  const auto line = prefetched_line_bytes / static_cast<std::int64_t>(byte_size(x.dtype()));
  const Expr lines = ceil_div(ceil_div(x.shape().back(), line), max(parts, 1));
  const auto prefetch = [&](const Expr& i) {
    builder_.emit(
        loop::Prefetch{{row.buffer, start + (part * lines + i) * line}, /*into_level1=*/true});
  };
  if (!prove_less_equal(lines, most_unrolled_prefetches) || !lines.constant()) {
    return builder_.repeat(lines, prefetch);
  }
  for (std::int64_t i = 0; i < lines.constant(); ++i) prefetch(i);
}

Register AttentionHead::matrix_element(const Evaluator& evaluator, std::size_t matrix,
                                       const Row& row, const Expr& key) const {
  return spread_element(evaluator, matrices[matrix],
                        ir::joined(head_, {row.member, row.query, key}));
}

Register AttentionHead::apply_score_mod(Evaluator evaluator, const Value& result, const Row& row,
                                        const Expr& key,
                                        const std::vector<Register>& elements) const {
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    evaluator.define(matrix_stand_ins_[i],
                     elements.empty() ? matrix_element(evaluator, i, row, key) : elements[i]);
  }
  return evaluator.evaluate(result, ir::joined(head_, {row.member, row.query, key}));
}

Register AttentionHead::element_for(Pair pair, const Value& result) const {
  pair.evaluator.define(products_, pair.product);
  return builder_.splat(apply_score_mod(pair.evaluator, result, pair.row, pair.key, pair.elements),
                        pair.product.lanes);
}

Register AttentionHead::score(const Pair& pair) const { return element_for(pair, scores_.value); }

std::optional<Register> AttentionHead::dropout(const Pair& pair) const {
  if (!scores_.dropout) return std::nullopt;
  return element_for(pair, *scores_.dropout);
}

Register AttentionHead::sink(const Expr& member) const {
  if (!operands_.sinks) return builder_.literal(traits(DType::f32).lowest);
  return spread_element(Evaluator(writer_), *operands_.sinks, ir::joined(head_, {member}));
}

Range AttentionHead::keys_within_offsets(const Range& some_queries) const {
  Range range = valid_keys();
  if (op.causal_offset) {
    range.end =
        builder_.let(max(min(position_of(some_queries.end) + *op.causal_offset, length_), 0));
  }
  if (op.window_offset) {
    range.begin =
        builder_.let(max(min(position_of(some_queries.begin) + *op.window_offset, range.end), 0));
  }
  return range;
}

Range AttentionHead::keys_in_bounds(const Range& some_queries) const {
  return op.offsets_are_hints ? valid_keys() : keys_within_offsets(some_queries);
}

void AttentionHead::store_log_sum_exp(const Row& row, const Sums& sums) const {
  const Value log_sum_exp = {writer_.kernel.anchor.value().node, 1};
  if (!writer_.is_output(log_sum_exp)) return;
  const Register log = emit_unary(builder_, UnaryOp::log, sums.total);
  builder_.store(writer_.address_of(log_sum_exp, ir::joined(head_, {row.member, row.query})),
                 builder_.binary(BinaryOp::add, sums.greatest, log));
}

void AttentionHead::finish(const Row& row, const Sums& sums) const {
  store_log_sum_exp(row, sums);
  const Register share = reciprocal_of_total(sums);
  if (sums.lacks_non_finite) {
    builder_.when(*sums.lacks_non_finite, [&] { sum_non_finite_values(row, sums.greatest); });
  }
  for_each_vector_of(writer_, features, lanes_along(features),
                     [&](const Expr& feature, Evaluator& evaluator) {
                       finish_with(row, sums, share, evaluator, feature,
                                   [&] { return evaluator.load({non_finite_, feature}); });
                     });
}

void AttentionHead::finish_features(const Row& row, const Sums& sums, Evaluator& evaluator,
                                    const Expr& feature) const {
  finish_with(row, sums, reciprocal_of_total(sums), evaluator, feature, [&] {
    const Register sum = builder_.variable(no_term(builder_, evaluator.strip().lanes));
    for_each_key_in_bounds(row, [&](const Expr& key) {
      const Register element = value(evaluator, key, feature);
      builder_.when(
          builder_.reduce_lanes(BinaryOp::min, is_finite(builder_, element)), nullptr, [&] {
            with_weight(row, key, sums.greatest, [&](Register weight) {
              builder_.assign(sum, builder_.binary(BinaryOp::add, sum,
                                                   non_finite_term(builder_, element, weight)));
            });
          });
    });
    return sum;
  });
}

/// The sums of a query that sees no key are zeros, and stay so unless IEEE 754 says otherwise.
Register AttentionHead::reciprocal_of_total(const Sums& sums) const {
  const Register one = builder_.literal(sums.total, 1);
  const Register is_blind =
      op.follows_ieee
          ? builder_.compare(CompareOp::equal, builder_.index(keys), builder_.index(0))
          : builder_.compare(CompareOp::equal, sums.total, builder_.literal(sums.total, 0));
  return builder_.binary(BinaryOp::div, one, builder_.select(is_blind, one, sums.total));
}

void AttentionHead::finish_with(const Row& row, const Sums& sums, Register share,
                                Evaluator& evaluator, const Expr& feature,
                                const std::function<Register()>& non_finite_sum) const {
  const Register result = builder_.variable(
      builder_.binary(BinaryOp::mul, sums.weighted_values(evaluator, feature), share));
  if (sums.lacks_non_finite) {
    builder_.when(*sums.lacks_non_finite, [&] {
      builder_.assign(result, builder_.binary(BinaryOp::add, result, non_finite_sum()));
    });
  }
  if (op.zeroes_nan_weights) {
    // If one weight is NaN, all are.
    builder_.when(builder_.compare(CompareOp::less, builder_.literal(sums.total, 0), sums.total),
                  nullptr,
                  [&] { builder_.assign(result, sum_of_zero_weights(evaluator, feature)); });
  }
  evaluator.finish_anchor(ir::joined(head_, {row.member, row.query, feature}),
                          builder_.cast(result, operands_.queries.dtype()));
}

void AttentionHead::sum_non_finite_values(const Row& row, Register greatest) const {
  builder_.repeat(features, [&](const Expr& feature) {
    builder_.store({non_finite_, feature}, no_term(builder_));
  });
  for_each_key_in_bounds(row, [&](const Expr& key) {
    with_weight(row, key, greatest, [&](Register weight) {
      for_each_vector_of(
          writer_, features, lanes_along(features), [&](const Expr& feature, Evaluator& evaluator) {
            const Register term = non_finite_term(builder_, value(evaluator, key, feature), weight);
            const loop::Address sum = {non_finite_, feature};
            evaluator.store(sum, builder_.binary(BinaryOp::add, evaluator.load(sum), term));
          });
    });
  });
}

void AttentionHead::for_each_key_in_bounds(const Row& row,
                                           const std::function<void(const Expr&)>& body) const {
  const Range range = keys_in_bounds({row.query, row.query + 1});
  builder_.repeat(range.begin, range.end,
                  [&](const Expr& position) { body(known_below(builder_, position, keys)); });
}

void AttentionHead::with_weight(const Row& row, const Expr& key, Register greatest,
                                const std::function<void(Register)>& body) const {
  // If the op hides none, an infinity meets even a weight of zero, and gives NaN.
  if (!hides_values(op)) return body(weight_of(row, key, greatest));
  builder_.when(apply_score_mod(Evaluator(writer_), scores_.is_seen, row, key, {}),
                [&] { body(builder_.literal(greatest, 1)); });
}

int AttentionHead::lanes_along(const Expr& extent) const {
  const Target& target = writer_.library.target();
  return target.gpu ? 1 : lanes_for(extent, target.lanes(DType::f32));
}

Register AttentionHead::weight_of(const Row& row, const Expr& key, Register greatest) const {
  const int lanes = lanes_along(width);
  const Register sum = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes));
  for_each_vector_of(writer_, width, lanes, [&](const Expr& depth, Evaluator& evaluator) {
    const Register own = query(evaluator, row, depth);
    const Register term = builder_.binary(BinaryOp::mul, own, this->key(evaluator, key, depth));
    builder_.assign(sum, builder_.binary(BinaryOp::add, sum,
                                         in_existing_lanes(builder_, evaluator.strip(), term, 0)));
  });
  const Pair pair = {Evaluator(writer_), row, key, builder_.reduce_lanes(BinaryOp::add, sum)};
  const Register weight =
      emit_unary(builder_, UnaryOp::exp, builder_.binary(BinaryOp::sub, score(pair), greatest));
  return after_dropout(builder_, weight, dropout(pair));
}

Register AttentionHead::sum_of_zero_weights(const Evaluator& evaluator, const Expr& feature) const {
  const Register zero = builder_.literal(traits(DType::f32).zero, evaluator.strip().lanes);
  const Register sum = builder_.variable(zero);
  builder_.repeat(keys, [&](const Expr& key) {
    builder_.assign(sum, builder_.multiply_add(value(evaluator, key, feature), zero, sum));
  });
  return sum;
}

void for_each_vector_of(KernelWriter& writer, const Expr& extent, int lanes,
                        const std::function<void(const Expr&, Evaluator&)>& body) {
  for_each_vector(writer.builder, extent, lanes, [&](const Expr& position, const Strip& strip) {
    Evaluator evaluator = Evaluator(writer).within(strip);
    body(position, evaluator);
  });
}

Register in_existing_lanes(loop::Builder& builder, const Strip& strip, Register x,
                           double otherwise) {
  return strip.mask ? builder.select(*strip.mask, x, builder.literal(x, otherwise)) : x;
}

Register after_dropout(loop::Builder& builder, Register x, std::optional<Register> dropout) {
  return dropout ? builder.binary(BinaryOp::mul, x, *dropout) : x;
}

Register least_score(loop::Builder& builder, int lanes) {
  return builder.literal(Scalar::from_double(DType::f32, std::numeric_limits<float>::lowest()),
                         lanes);
}

Register are_moderate(loop::Builder& builder, Register squares) {
  return builder.compare(
      CompareOp::less, squares,
      builder.literal(squares, ir::AttentionHints::largest_product * hint_margin));
}

Register is_real_score(loop::Builder& builder, Register score) {
  return builder.compare(
      CompareOp::greater, score,
      builder.literal(score, ir::AttentionHints::highest_hidden_score * hint_margin));
}

Register is_finite(loop::Builder& builder, Register x) {
  return builder.compare(CompareOp::less, builder.unary(UnaryOp::abs, x),
                         builder.literal(x, std::numeric_limits<double>::infinity()));
}

}  // namespace plait::schedule
