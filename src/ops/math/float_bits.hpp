#pragma once

// What the bits of a float tell. Operands broadcast.

#include "ops/types.hpp"

namespace plait::ops {

// These give bools, and also take integers.
Value is_infinite(const Value& x);
Value is_finite(const Value& x);
/// True for -0 too, and for a NaN that has the bit.
Value sign_bit(const Value& x);

Value copy_sign(const Value& magnitude, const Value& sign);
/// The neighbour of `x` on the side of `target`. It has no slope.
Value next_after(const Value& x, const Value& target);

}  // namespace plait::ops
