#pragma once

// Draws from distributions. ops/random.hpp has the keys, and the two standard ones.

#include "ops/context.hpp"

namespace plait::ops {

Value uniform_between(const Value& key, const ir::Type& type, double low, double high);
Value normal_with(const Value& key, const ir::Type& type, double center, double deviation);

/// Bools, each true with its `chance`.
Value bernoulli(const Value& key, const Value& chance);

/// `count` classes for each row of [rows, classes], with the chances `softmax(logits)`. Gives
/// [rows, count] of `dtype`.
Value categorical(Context& context, const Value& key, const Value& logits, const Expr& count,
                  DType dtype);
/// One class of `axis`, which disappears, as i64.
Value categorical_along(Context& context, const Value& key, const Value& logits, int axis);

struct DropoutResult {
  Value values;
  /// Bools.
  Value is_kept;
};

/// Multiplies each element by 0, with the chance `rate`, or else by `1 / (1 - rate)`.
DropoutResult dropout(const Value& key, const Value& x, const Value& rate);

}  // namespace plait::ops
