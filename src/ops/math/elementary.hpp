#pragma once

// The elementary functions that are not primitives, as formulas of those. They take f32 or f64, and
// are accurate over the whole range, as are their derivatives.

#include "ops/types.hpp"

namespace plait::ops {

/// `log(1 + x)` and `exp(x) - 1`, without the cancellation near 0.
Value log1p(const Value& x);
Value expm1(const Value& x);
/// `log1p` as stored composites spell it, whose bodies must not change. Its derivatives are wrong
/// at -1, 0 and infinity, so the composite needs a rule of its own.
Value log1p_in_composite(const Value& x);
/// A whole power of `base` gives a whole number.
Value logarithm(const Value& x, double base);
/// `sqrt(a * a + b * b)`.
Value hypot(const Value& a, const Value& b);

Value asin(const Value& x);
Value acos(const Value& x);
Value atan(const Value& x);
/// The angle of the point (`x`, `y`).
Value atan2(const Value& y, const Value& x);

Value sinh(const Value& x);
Value cosh(const Value& x);
Value asinh(const Value& x);
Value acosh(const Value& x);
Value atanh(const Value& x);

}  // namespace plait::ops
