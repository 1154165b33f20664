#pragma once

// Tensors that follow from positions: ranges, diagonals, triangles and one-hot codes.

#include <optional>

#include "ops/context.hpp"

namespace plait::ops {

/// `count` numbers: `start`, `start + step`, ... The two have rank 0.
Value progression(const Value& start, const Value& step, const Expr& count);
/// `count` floats in even steps, the last of which is `stop` if there is an `endpoint`, and is
/// otherwise one step before it.
Value linspace(const Value& start, const Value& stop, const Expr& count, bool endpoint);
/// `start`, `start + step`, ... up to but not including `limit`. All have rank 0. A step of 0 is an
/// error, and none is a step of 1.
Value arange(Context& context, const Value& start, const Value& limit,
             const std::optional<Value>& step = std::nullopt);

// A `diagonal` is an i64 of rank 0: 0 for the main one, and positive above it.

/// A matrix of bools that is true on `diagonal`.
Value eye(const Expr& rows, const Expr& columns, const Value& diagonal);
/// The last two axes of `x`, with zeros below `diagonal`, and with zeros above it.
Value upper_triangle(const Value& x, const Value& diagonal);
Value lower_triangle(const Value& x, const Value& diagonal);

/// Bools with a new `axis` of `depth`, which are true at each of the integers `indices`. An index
/// that is negative or too large gives none that is true.
Value one_hot(const Value& indices, const Expr& depth, int axis);

}  // namespace plait::ops
