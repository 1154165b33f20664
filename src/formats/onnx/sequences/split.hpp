#pragma once

// Split and SplitToSequence. The parts stay in the tensor that they come from, however many there
// are.

#include "formats/onnx/call.hpp"

namespace plait::onnx {

/// Parts of `size`, and then what is left.
Item split_evenly(Call& call, const Value& x, int axis, const Expr& size);
/// `lengths` is a list of integers.
Item split_by_lengths(Call& call, const Value& x, int axis, const Value& lengths);

/// `position` is from 0, and below the number of parts.
Value part_at(Call& call, const Split& split, const Expr& position);

/// The parts of `x`, one for each of `lengths`, which has so many.
Values split_into(Call& call, const Value& x, int axis, const Value& lengths, std::int64_t count);

}  // namespace plait::onnx
