#pragma once

// Ops that choose elements by their values, so that an extent of the result depends on data.
// Positions and counts are i64.

#include "ops/context.hpp"

namespace plait::ops {

/// The row-major positions of the elements that are not zero, in order.
Value nonzero_positions(Context& context, const Value& x);
/// Its composite, for a list of bools of which as many are true as `slots` has elements.
Value true_positions(const Value& flags, const Value& slots);
/// [rank, count]: the coordinates in `shape` of a list of row-major positions.
Value coordinates_of(const Value& positions, const Shape& shape);

struct UniqueResult {
  Value values;
  /// Where each of them first comes in the operand.
  Value firsts;
  /// Which of them each slice of the operand is.
  Value inverse;
  Value counts;
};

/// The distinct slices along `axis`: `sorted`, or else in order of appearance.
UniqueResult unique(Context& context, const Value& x, int axis, bool sorted = true,
                    bool nans_are_equal = true);

}  // namespace plait::ops
