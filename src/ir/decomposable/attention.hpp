#pragma once

// The operands of `Attention` and `AttentionBackward`, by name.

#include <optional>
#include <vector>

#include "ir/composite.hpp"

namespace plait::ir {

/// In the op's order. The batch axes include the heads of the keys, and `group` counts the query
/// heads that share one of those. An optional or a score operand may have extent 1 on any axis, and
/// is then the same along it.
///
/// The op computes in the widened dtype of the queries. Its result, [batch..., group, queries,
/// features], has the queries' dtype, and the log-sum-exp, [batch..., group, queries], the wide
/// one.
struct AttentionOperands {
  /// [batch..., group, queries, width].
  Value queries;
  /// [batch..., keys, width] and [batch..., keys, features], of any float dtype.
  Value keys;
  Value values;
  /// Of rank 0, and the wide dtype.
  Value scale;
  /// i64[batch...]: the position of the first query, which is otherwise 0.
  std::optional<Value> query_starts = std::nullopt;
  /// i64[batch...]: no query sees a key from this position on.
  std::optional<Value> lengths = std::nullopt;
  /// [batch..., group], of the wide dtype: a score that joins each softmax, and weighs no value.
  std::optional<Value> sinks = std::nullopt;
  /// Each is [batch..., group, queries, keys].
  std::vector<Value> score_operands = {};

  static constexpr std::size_t scale_position = 3;

  /// `operands` fit `op`.
  static AttentionOperands of(const Attention& op, const std::vector<Value>& operands);
  /// Of an attention, or of its backward op.
  static AttentionOperands of(const Node& attention);
  [[nodiscard]] std::vector<Value> in_order() const;

  [[nodiscard]] DType wide_dtype() const { return widened(queries.dtype()); }
  [[nodiscard]] Shape batch_shape() const { return first_of(keys.shape(), keys.rank() - 2); }
  [[nodiscard]] Shape scores_shape() const;
};

/// What `AttentionBackward` takes after the operands of the forward op.
struct AttentionResiduals {
  static constexpr std::size_t count = 4;

  Value result;
  Value log_sum_exp;
  Value result_cotangent;
  Value log_sum_exp_cotangent;

  /// From all the operands of a backward op.
  static AttentionResiduals of(const std::vector<Value>& operands);
  [[nodiscard]] std::vector<Value> in_order() const {
    return {result, log_sum_exp, result_cotangent, log_sum_exp_cotangent};
  }
};

/// The positions of the results of `AttentionBackward`. Those of the score operands come last.
struct AttentionCotangents {
  static constexpr int queries = 0;
  static constexpr int keys = 1;
  static constexpr int values = 2;
  /// If there are any.
  static constexpr int sinks = 3;
};

/// The op of an attention, or the forward op of a backward one. Null for any other node.
const Attention* attention_of(const Node& node);

/// What offsets that are hints promise, for each scaled product of at most `largest_product` in
/// size: the score of a key before the window is minus infinity, and that of one after the causal
/// offset is at most `highest_hidden_score`.
struct AttentionHints {
  static constexpr double largest_product = 1e28;
  static constexpr double highest_hidden_score = -1e36;
};

/// Whether an offset that is no hint, or a length, hides keys.
bool has_bounds(const Attention& op);
/// Whether some query may not see some value, so that NaN and infinities must be kept from it.
bool hides_values(const Attention& op);
/// Whether some keys may be seen by no query. The backward op then reads zeros for the NaN and
/// infinities among the keys and the values, as those of padding must reach no cotangent.
bool may_have_padding(const Attention& op, const AttentionOperands& operands);

/// A node of `op`, whose fields for the optional operands follow from `operands`.
NodePtr make_attention(Attention op, const AttentionOperands& operands);

/// The results of a `score_mod`. Only the first depends on the product.
struct Score {
  Value value;
  Value is_seen;
  /// What dropout multiplies the weight by, after the softmax. It passes no cotangent. Only an op
  /// that hides no values may have one, and a file holds the decomposition of such an op.
  std::optional<Value> dropout = std::nullopt;

  static Score of(const std::vector<Value>& results);
  [[nodiscard]] std::vector<Value> in_order() const;
};
bool has_dropout(const Attention& op);
/// Whether a result of `score_mod` follows from one of its parameters.
bool follows_from(const Value& result, const Value& parameter);
using ScoreTrace = std::function<Score(const Value& product, const std::vector<Value>& operands)>;
/// A `score_mod` for `operands`, which `trace` builds from stand-ins of rank 0.
Region trace_score_mod(const AttentionOperands& operands, const ScoreTrace& trace);

/// The steps of an attention's decomposition, each [batch..., group, queries, keys].
struct AttentionStages {
  /// With the scale.
  Value products;
  /// What the softmax takes.
  Value scores;
  Value weights;
};
AttentionStages stages_of_attention(const Node& attention);

/// The cotangent of the sinks of a backward op, from the forward op's results and no scores.
Value cotangent_of_sinks(const Node& backward);

/// Copies a region of elementwise ops of rank 0 onto `arguments`, which broadcast to each other.
/// Each result has the least shape that the arguments on which it depends allow.
std::vector<Value> map_elementwise(const Function& region, const std::vector<Value>& arguments);

}  // namespace plait::ir
