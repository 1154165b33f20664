// What attention and its backward op mean, in primitives.

#include <limits>

#include "ir/build.hpp"
#include "ir/decomposable/attention.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

constexpr double infinite_score = std::numeric_limits<double>::infinity();
/// The keys whose flags share a word.
constexpr std::int64_t keys_per_word = 32;

Value is_equal_to(const Value& x, double number) {
  return compare(CompareOp::equal, x, like(x, number));
}

Value with_trailing_axes(const Value& x, int count) {
  return unsqueeze(x, axis_range(x.rank(), x.rank() + count));
}

Value finite_or_zero(const Value& x) {
  const Value is_finite = compare(CompareOp::less, unary(UnaryOp::abs, x), like(x, infinite_score));
  return select(is_finite, x, like(x, 0));
}

/// Zero where either factor is, even if the other is NaN. Where both are finite it is their
/// product, and so has the derivative of that.
Value product_or_zero(const Value& a, const Value& b) {
  const Value product = a * b;
  const Value has_zero = binary(BinaryOp::bit_or, is_equal_to(a, 0), is_equal_to(b, 0));
  const Value is_nan = compare(CompareOp::not_equal, product, product);
  return select(binary(BinaryOp::bit_and, has_zero, is_nan), like(a, 0), product);
}

/// The transpose of a broadcast of `operand`.
Value summed_like(const Value& cotangent, const Value& operand) {
  AxisList axes;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.shape()[axis] == 1 && cotangent.shape()[axis] != 1) axes.push_back(axis);
  }
  return with_shape(reduce(BinaryOp::add, cotangent, axes, true), operand.shape());
}

/// The bools along the last axis, as the bits of words.
Value packed_flags(const Value& flags) {
  const Expr words = ceil_div(flags.shape().back(), keys_per_word);
  const Shape none(flags.rank(), 0);
  Shape after = none;
  after.back() = words * keys_per_word - flags.shape().back();
  const Value rows =
      reshape(pad(flags, none, after, like(flags, 0)),
              joined(first_of(flags.shape(), flags.rank() - 1), {words, keys_per_word}));
  const Value bits =
      binary(BinaryOp::shift_left, cast(rows, DType::u32), cast(iota(keys_per_word), DType::u32));
  return reduce(BinaryOp::add, bits, {flags.rank()});
}

/// The softmax of one attention, which both directions start from.
class AttentionWeights {
 public:
  AttentionWeights(const Attention& op, const std::vector<Value>& operands)
      : op_(op),
        x_(AttentionOperands::of(op, operands)),
        shape_(x_.scores_shape()),
        key_axis_(x_.queries.rank() - 1),
        batch_(axis_range(0, key_axis_ - 2)),
        products_(dot_rows(wide(x_.queries), wide(x_.keys)) * x_.scale) {
    // Extents that are equal may be written differently, and would then seem to broadcast.
    for (Value& operand : x_.score_operands) operand = fitted(operand);
    const Score score = Score::of(map_elementwise(*op.score_mod, score_arguments()));
    if (uniform_value(score.is_seen) != traits(DType::boolean).one) {
      mask_ = unsqueeze(score.is_seen, axis_range(0, key_axis_ + 1 - score.is_seen.rank()));
    }
    dropout_ = score.dropout;
    find_bounds();
    scores_ = within_bounds(broadcast_to(score.value, shape_), -infinite_score);
    take_softmax(scores_);
  }

  [[nodiscard]] AttentionStages stages() const { return {products_, scores_, weights_}; }

  [[nodiscard]] std::vector<Value> forward() const {
    const Value values = wide(x_.values);
    const Value mixed = hides_values(op_) ? finite_or_zero(values) : values;
    Value result = mix_rows(after_dropout(weights_), mixed);
    if (hides_values(op_)) result = result + non_finite_part(values, mixed);
    return {cast(result, x_.queries.dtype()), reshape(log_sum_exp_, first_of(shape_, key_axis_))};
  }

  /// The forward results let a tiled kernel do without whole rows of weights. Here those rows are
  /// at hand, and more exact: weights from the log-sum-exp would not sum to 1 for a query whose
  /// every key has a huge penalty, and a `delta` from the result would not cancel for one that sees
  /// a single key.
  [[nodiscard]] std::vector<Value> backward(const Function& score_vjp,
                                            const AttentionResiduals& given) const {
    const bool cleans = may_have_padding(op_, x_);
    const auto cleaned = [&](const Value& x) { return cleans ? finite_or_zero(wide(x)) : wide(x); };
    const Value d_result = wide(given.result_cotangent);
    const Value d_weights = after_dropout(dot_rows(d_result, cleaned(x_.values)));
    const Value delta =
        reduce(BinaryOp::add, product_or_zero(weights_, d_weights), {key_axis_}, true) -
        with_trailing_axes(given.log_sum_exp_cotangent, 1);
    const Value d_scores = product_or_zero(weights_, d_weights - delta);
    const std::vector<Value> d_arguments =
        map_elementwise(score_vjp, joined(score_arguments(), {d_scores}));
    const Value d_products = broadcast_to(d_arguments.front(), shape_) * x_.scale;

    const auto like_operand = [](const Value& cotangent, const Value& operand) {
      return with_shape(cast(cotangent, operand.dtype()), operand.shape());
    };
    std::vector<Value> cotangents = {
        like_operand(mix_rows(d_products, cleaned(x_.keys)), x_.queries),
        like_operand(mix_columns(d_products, wide(x_.queries)), x_.keys),
        like_operand(mix_columns(after_dropout(weights_), d_result), x_.values)};
    if (sink_weight_) {
      const Value d_sinks =
          reduce(BinaryOp::add, -product_or_zero(*sink_weight_, delta), {key_axis_ - 1, key_axis_});
      cotangents.push_back(summed_like(d_sinks, *x_.sinks));
    }
    auto next = d_arguments.begin() + 1;
    for (const Value& operand : x_.score_operands) {
      if (!is_float(operand.dtype())) continue;
      cotangents.push_back(summed_like(broadcast_to(*next++, shape_), operand));
    }
    return cotangents;
  }

 private:
  [[nodiscard]] Value wide(const Value& x) const { return cast(x, x_.wide_dtype()); }
  [[nodiscard]] Value after_dropout(const Value& x) const { return dropout_ ? x * *dropout_ : x; }

  /// `x` has the first axes of the scores, or 1 for some of them.
  [[nodiscard]] Value fitted(const Value& x) const {
    Shape shape(shape_.size(), 1);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.shape()[axis] != 1) shape[axis] = shape_[axis];
    }
    return reshape(x, shape);
  }

  [[nodiscard]] std::vector<Value> score_arguments() const {
    return joined({products_}, x_.score_operands);
  }

  /// [batch..., group, queries, n] by [batch..., keys, n].
  [[nodiscard]] Value dot_rows(const Value& left, const Value& right) const {
    return make(Contract{batch_, batch_, {key_axis_}, {key_axis_ - 1}}, {left, right});
  }
  /// [batch..., group, queries, keys] by [batch..., keys, n].
  [[nodiscard]] Value mix_rows(const Value& left, const Value& right) const {
    return make(Contract{batch_, batch_, {key_axis_}, {key_axis_ - 2}}, {left, right});
  }
  /// [batch..., group, queries, keys] by [batch..., group, queries, n].
  [[nodiscard]] Value mix_columns(const Value& left, const Value& right) const {
    const AxisList rows = {key_axis_ - 2, key_axis_ - 1};
    return make(Contract{batch_, batch_, rows, rows}, {left, right});
  }

  [[nodiscard]] Value positions_along(int axis) const {
    return unsqueeze(iota(shape_[axis]), other_axes(key_axis_ + 1, {axis}));
  }

  void find_bounds() {
    Value own = positions_along(key_axis_ - 1);
    if (x_.query_starts) own = own + fitted(*x_.query_starts);
    if (op_.window_offset && !op_.offsets_are_hints) first_ = own + from_extent(*op_.window_offset);
    if (op_.causal_offset && !op_.offsets_are_hints)
      end_ = own + from_extent(*op_.causal_offset + 1);
    if (x_.lengths) {
      const Value length = fitted(*x_.lengths);
      end_ = end_ ? binary(BinaryOp::min, *end_, length) : length;
    }
  }

  [[nodiscard]] Value key_positions() const { return positions_along(key_axis_); }

  [[nodiscard]] Value within_bounds(Value x, double outside) const {
    if (first_) x = select(compare(CompareOp::less, key_positions(), *first_), like(x, outside), x);
    if (end_) x = select(compare(CompareOp::less, key_positions(), *end_), x, like(x, outside));
    return x;
  }

  void take_softmax(const Value& scores) {
    // Not minus infinity, which less itself would be NaN for a query that sees no key.
    const double least = scores.dtype() == DType::f64 ? std::numeric_limits<double>::lowest()
                                                      : std::numeric_limits<float>::lowest();
    Value peak = binary(BinaryOp::max, reduce(BinaryOp::max, scores, {key_axis_}, true),
                        like(scores, least));
    if (x_.sinks) peak = binary(BinaryOp::max, peak, fitted(*x_.sinks));
    const Value terms = unary(UnaryOp::exp, scores - peak);
    Value total = reduce(BinaryOp::add, terms, {key_axis_}, true);
    if (x_.sinks) {
      sink_weight_ = unary(UnaryOp::exp, fitted(*x_.sinks) - peak);
      total = total + *sink_weight_;
    }
    log_sum_exp_ = peak + unary(UnaryOp::log, total);
    if (!op_.follows_ieee) total = select(is_equal_to(total, 0), like(total, 1), total);
    const Value share = like(total, 1) / total;
    weights_ = terms * share;
    if (sink_weight_) sink_weight_ = *sink_weight_ * share;
    if (op_.zeroes_nan_weights) {
      weights_ = select(compare(CompareOp::less, like(total, 0), total), weights_, like(total, 0));
    }
  }

  /// For each element of the result, the sum of the NaN and infinities among the values that its
  /// query sees. A product with the weights would spread them to the queries that do not.
  [[nodiscard]] Value non_finite_part(const Value& values, const Value& finite) const {
    const Value is_not_finite = compare(CompareOp::not_equal, values, finite);
    // A NaN counts as both infinities, whose sum it is.
    const auto part = [&](CompareOp has_other_sign, double infinity) {
      const Value flags =
          binary(BinaryOp::bit_and, is_not_finite,
                 unary(UnaryOp::bit_not, compare(has_other_sign, values, like(values, 0))));
      const int group_axis = key_axis_ - 2;
      const Value lines =
          unsqueeze(move_axis(flags, group_axis, group_axis + 1), {group_axis, group_axis + 1});
      return select(sees_any(lines), like(values, infinity), like(values, 0));
    };
    return part(CompareOp::less, infinite_score) + part(CompareOp::greater, -infinite_score);
  }

  /// Whether each query sees a key whose flag is set. `flags` is [batch..., 1, 1, features, keys].
  [[nodiscard]] Value sees_any(const Value& flags) const {
    const auto for_each_feature = [&](const Value& x) { return unsqueeze(x, {key_axis_}); };
    const int last = flags.rank() - 1;
    const bool has_one_mask = !mask_ || mask_->shape()[key_axis_ - 1] == 1;
    if (has_one_mask && !first_) {
      // Each query sees the first few of the same keys, so the first flag among those decides.
      const Value shown =
          mask_ ? binary(BinaryOp::bit_and, flags, for_each_feature(*mask_)) : flags;
      const Value never = constant(traits(DType::i64).highest);
      const Value first_flag =
          reduce(BinaryOp::min, select(shown, for_each_feature(key_positions()), never), {last});
      return compare(CompareOp::less, first_flag, end_.value_or(never));
    }
    const Value mask = mask_.value_or(scalar(DType::boolean, 1));
    const Value seen = within_bounds(
        broadcast_to(mask, broadcast_shape(mask.shape(), key_positions().shape())), 0);
    const Value both =
        binary(BinaryOp::bit_and, packed_flags(flags), for_each_feature(packed_flags(seen)));
    return compare(CompareOp::not_equal, reduce(BinaryOp::max, both, {last}), like(both, 0));
  }

  const Attention& op_;
  AttentionOperands x_;
  Shape shape_;
  int key_axis_;
  AxisList batch_;
  std::optional<Value> dropout_;

  // All these have the rank of the scores.
  Value products_;
  /// Which keys `score_mod` shows, unless it shows them all.
  std::optional<Value> mask_;
  /// The range of keys that each query may see.
  std::optional<Value> first_;
  std::optional<Value> end_;
  Value scores_;
  Value weights_;
  std::optional<Value> sink_weight_;
  Value log_sum_exp_;
};

}  // namespace

AttentionStages stages_of_attention(const Node& attention) {
  return AttentionWeights(*attention.as<Attention>(), attention.operands()).stages();
}

Value cotangent_of_sinks(const Node& backward) {
  const AttentionOperands x = AttentionOperands::of(backward);
  const AttentionResiduals given = AttentionResiduals::of(backward.operands());
  const int query_axis = given.log_sum_exp.rank() - 1;
  const Value terms = product_or_zero(cast(given.result, x.wide_dtype()),
                                      cast(given.result_cotangent, x.wide_dtype()));
  const Value delta = reduce(BinaryOp::add, terms, {query_axis + 1}) - given.log_sum_exp_cotangent;
  const Value sinks = with_trailing_axes(x.sinks.value(), 1);
  // If a sink is minus infinity, the log-sum-exp may be too.
  const Value weight = select(is_equal_to(sinks, -infinite_score), like(sinks, 0),
                              unary(UnaryOp::exp, sinks - given.log_sum_exp));
  return summed_like(reduce(BinaryOp::add, -product_or_zero(weight, delta), {query_axis}),
                     *x.sinks);
}

std::vector<Value> Attention::decompose(const std::vector<Value>& operands) const {
  return AttentionWeights(*this, operands).forward();
}

std::vector<Value> AttentionBackward::decompose(const std::vector<Value>& operands) const {
  const std::size_t count = operands.size() - AttentionResiduals::count;
  return AttentionWeights(forward, first_of(operands, count))
      .backward(*score_vjp, AttentionResiduals::of(operands));
}

}  // namespace plait::ir
