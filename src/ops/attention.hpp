#pragma once

// Builders of `ir::Attention`, which all front ends share.

#include <optional>

#include "ir/decomposable/attention.hpp"

namespace plait::ops {

/// Which keys each query sees, and what is added to its scores. The values broadcast.
///
/// A NaN or an infinity in a key or a value reaches only the queries that see it, and a query that
/// sees no key gives zeros.
struct AttentionSettings {
  /// Multiplies the products; by default, the reciprocal root of the width.
  std::optional<double> scale = std::nullopt;
  /// If positive, each scaled product `x` becomes `soft_cap * tanh(x / soft_cap)`.
  double soft_cap = 0;
  /// To [batch..., heads, queries, keys]. Bools say which keys are seen. Floats add to the scores,
  /// and a query does not see a key for which they are -10000 or less.
  std::optional<ir::Value> mask = std::nullopt;
  /// The query at position `i` sees no key after `i + causal_offset`, and none before
  /// `i + window_offset`.
  std::optional<ir::Expr> causal_offset = std::nullopt;
  std::optional<ir::Expr> window_offset = std::nullopt;
  /// i64, to [batch...]: the position of each example's first query, and how many of its keys are
  /// valid.
  std::optional<ir::Value> query_starts = std::nullopt;
  std::optional<ir::Value> lengths = std::nullopt;
  /// To [batch..., heads]: a score that joins each softmax, and weighs no value.
  std::optional<ir::Value> sinks = std::nullopt;
};

/// Grouped-query attention: neighbouring heads of the queries share a head of the keys and values.
class GroupedAttention {
 public:
  /// They are [batch..., heads, queries, width], [batch..., kv_heads, keys, width] and [batch...,
  /// kv_heads, keys, features]. The batch axes broadcast to those of the queries.
  GroupedAttention(const ir::Value& queries, const ir::Value& keys, const ir::Value& values,
                   const AttentionSettings& settings);

  /// [batch..., heads, queries, features], in the queries' dtype.
  [[nodiscard]] ir::Value result() const;
  /// Each is [batch..., heads, queries, keys]. They are computed apart from the result.
  [[nodiscard]] ir::AttentionStages stages() const;

 private:
  [[nodiscard]] ir::Value with_merged_heads(const ir::Value& x) const;

  /// [batch..., heads].
  ir::Shape heads_;
  ir::NodePtr node_;
};

/// `stated`, or else the reciprocal root of the width, in the widened dtype of `queries`.
ir::Value scale_of_products(const ir::Value& queries, std::optional<double> stated);
/// `cap * tanh(x / cap)`, if `cap` is positive.
ir::Value soft_capped(const ir::Value& x, double cap);

struct AttentionOptions {
  std::optional<double> scale = std::nullopt;
  /// Query `i` sees the keys up to `i + keys - queries`: the last query sees them all.
  bool causal = false;
  /// Broadcasts to [..., queries, keys].
  std::optional<ir::Value> mask = std::nullopt;
};

/// [..., queries, width], [..., keys, width] and [..., keys, features] give [..., queries,
/// features]. The leading axes broadcast. The op is the body of a composite with these operands,
/// which is what users' patterns match.
ir::Value attention(const ir::Value& query, const ir::Value& key, const ir::Value& value,
                    const AttentionOptions& options = {});
inline constexpr const char* attention_kind = "attention";

}  // namespace plait::ops
