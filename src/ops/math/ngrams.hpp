#pragma once

#include <cstdint>
#include <span>

#include "ops/types.hpp"

namespace plait::ops {

/// How often each gram comes in each row of the i64 `tokens`, as f32[row, gram]. The `pool` has one
/// gram or more, of `size` tokens each. A gram's tokens may have up to `max_skip` others between
/// them, the same number in each gap.
Value count_ngrams(const Value& tokens, std::span<const std::int64_t> pool, std::int64_t size,
                   const Expr& max_skip);

}  // namespace plait::ops
