#pragma once

// Padding, beyond the constant of `ir::pad`.

#include <cstdint>

#include "ops/types.hpp"

namespace plait::ops {

/// How `1 2 3` goes on: `3 3`, `2 1` or `1 2`.
enum class Repeat : std::uint8_t { edge, reflect, wrap };

/// `before` and `after` have a count for each axis. Negative counts crop first, so that only what
/// is kept gets repeated.
Value pad_by_repeating(Value x, Shape before, Shape after, Repeat repeat);

/// The middle of `x`, with zeros around it where `shape` is larger. An odd position is added or
/// removed at the end.
Value center_crop_or_pad(const Value& x, const Shape& shape);

/// The distance from 0 of a walk of `x` steps that turns at 0 and at `limit`, which may be 0.
Value reflected(const Value& x, const Value& limit);

}  // namespace plait::ops
