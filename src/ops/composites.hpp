#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/composite.hpp"

namespace plait::ir {

// The standard composites. For f16 and bf16 they compute in f32 and round once.

/// The identity, which passes no derivative.
Value detach(const Value& x);
/// The position of the first maximum along `axis`, as i64. NaN is the greatest. The axis
/// disappears.
Value argmax(const Value& x, int axis);

Value relu(const Value& x);
Value sigmoid(const Value& x);
Value softplus(const Value& x);
Value gelu(const Value& x);
Value gelu_tanh(const Value& x);
Value softmax(const Value& x, const AxisList& axes);
Value log_softmax(const Value& x, const AxisList& axes);
/// `(x - mean) / sqrt(variance + epsilon)` over `axes`: the heart of layer, instance and group
/// norm. The node has the reciprocal of that root as a second result.
Value standardize(const Value& x, const AxisList& axes, double epsilon);

/// `-log_softmax(logits)` at each target. `targets` are integers, with the shape of `logits` less
/// `axis`, as has the result. One that is negative or too large is a run-time error.
Value sparse_cross_entropy(const Value& logits, const Value& targets, int axis);
/// `targets`, checked to be classes of `logits`, with `axis` put back with extent 1.
Value checked_targets(const Value& logits, const Value& targets, int axis);

struct AttentionOptions {
  /// Multiplies the scores; by default, the reciprocal root of the keys' width.
  std::optional<double> scale = std::nullopt;
  /// Query `i` sees the keys up to `i + keys - queries`: the last query sees them all.
  bool causal = false;
  /// Broadcasts to [..., queries, keys]. A bool says which keys are seen; a float adds to the
  /// scores.
  std::optional<Value> mask = std::nullopt;
};

/// [..., queries, width], [..., keys, width] and [..., keys, features] give [..., queries,
/// features]. The leading axes broadcast. A query that sees no key gives zeros.
Value attention(const Value& query, const Value& key, const Value& value,
                const AttentionOptions& options = {});

/// The constants of `gelu_tanh`, which takes the tanh of `linear * x + cubic * x^3`.
inline constexpr double gelu_linear = 0.7978845608028654;
inline constexpr double gelu_cubic = 0.044715 * gelu_linear;

}  // namespace plait::ir
