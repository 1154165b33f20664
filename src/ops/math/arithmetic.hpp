#pragma once

// Elementwise arithmetic beyond the primitives. Operands broadcast.

#include "ops/types.hpp"

namespace plait::ops {

/// The exponent may have another dtype than the base.
Value power(const Value& base, const Value& exponent);
/// `x / divisor` rounded down, as in Python. For floats, it is rounded from the exact quotient.
Value floor_quotient(const Value& x, const Value& divisor);
/// The remainder that has the sign of the divisor, as in Python. `BinaryOp::rem` is C's.
Value floor_remainder(const Value& x, const Value& divisor);
/// `x >> count`. For signed integers, a count out of range leaves the sign in every bit.
Value shift_right(const Value& x, const Value& count);
/// Rounds towards 0.
Value trunc(const Value& x);
/// -1, 0 or 1; NaN for NaN.
Value sign(const Value& x);
/// `log(exp(a) + exp(b))` of f32 or f64, without overflow.
Value log_add_exp(const Value& a, const Value& b);

}  // namespace plait::ops
