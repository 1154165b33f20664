#pragma once

#include "ops/types.hpp"

namespace plait::ops {

/// How often each of `grams`, [gram, token], comes in each row of `tokens`, as f32[row, gram]. Its
/// tokens may have up to `max_skip` others between them, the same number in each gap. The grams'
/// length must be a constant.
Value count_ngrams(const Value& tokens, const Value& grams, const Expr& max_skip);

}  // namespace plait::ops
