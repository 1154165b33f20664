#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/composite.hpp"

namespace plait::ir {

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

}  // namespace plait::ir
