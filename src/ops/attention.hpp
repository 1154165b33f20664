#pragma once

// Attention as one node, for the scheduler, which never stores its scores.

#include <vector>

#include "ir/composite.hpp"

namespace plait::ir {

/// The values within an attention. All are f32.
struct AttentionParts {
  /// [batch..., queries, width] by [batch..., keys, width].
  Value products;
  /// [batch..., queries, keys]. Each follows from one of the products, by way of elementwise ops,
  /// and of reshapes and expands that keep the last two axes apart from the others.
  Value scores;
  /// [batch..., keys, features], with the scores' batch axes.
  Value values;
  /// Whether weights that are NaN count as zeros, as those of a query that sees no key are.
  bool zeroes_nan = false;
};

/// The softmax of the scores times the values. `trace` builds them from stand-ins for `operands`,
/// with no other contraction than the products.
Value tiled_attention(const std::vector<Value>& operands,
                      const std::function<AttentionParts(const std::vector<Value>&)>& trace);

bool is_tiled_attention(const Value& x);

/// New nodes, built on the operands of `attention`.
AttentionParts parts_of_attention(const Value& attention);

}  // namespace plait::ir
