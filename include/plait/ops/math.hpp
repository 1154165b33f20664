#pragma once

// Elementwise functions beyond those of ops.hpp. Many have the names of C's, which a call on plain
// numbers still reaches.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>

namespace plait {

// Of floats.

PLAIT_API Tensor asin(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor acos(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor atan(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor sinh(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor cosh(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor asinh(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor acosh(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor atanh(const Tensor& x, Where where = Where::current());
/// `exp(x) - 1` and `log(1 + x)`, without the cancellation near 0.
PLAIT_API Tensor expm1(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor log1p(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor log2(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor log10(const Tensor& x, Where where = Where::current());
/// `x * sigmoid(x)`.
PLAIT_API Tensor silu(const Tensor& x, Where where = Where::current());
/// `log(1 + exp(x))`.
PLAIT_API Tensor softplus(const Tensor& x, Where where = Where::current());

/// The angle of the point (`x`, `y`), from -pi to pi.
PLAIT_API Tensor atan2(const Operand& y, const Operand& x);
/// `sqrt(a * a + b * b)` and `log(exp(a) + exp(b))`, without overflow.
PLAIT_API Tensor hypot(const Operand& a, const Operand& b);
PLAIT_API Tensor logaddexp(const Operand& a, const Operand& b);
/// The magnitude of `a`, with the sign of `b`.
PLAIT_API Tensor copysign(const Operand& a, const Operand& b);
/// The neighbour of `a` on the side of `b`. It passes no derivative.
PLAIT_API Tensor nextafter(const Operand& a, const Operand& b);

// Of floats and integers.

PLAIT_API Tensor floor(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor ceil(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor trunc(const Tensor& x, Where where = Where::current());
/// A half goes to the even neighbour, as in NumPy and unlike in C.
PLAIT_API Tensor round(const Tensor& x, Where where = Where::current());
/// -1, 0 or 1; NaN for NaN.
PLAIT_API Tensor sign(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor square(const Tensor& x, Where where = Where::current());

PLAIT_API Tensor isnan(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor isinf(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor isfinite(const Tensor& x, Where where = Where::current());
/// Whether `x` is negative, or is -0.
PLAIT_API Tensor signbit(const Tensor& x, Where where = Where::current());

/// Python's `//` and `%`: the quotient is rounded down, so the remainder has the sign of `b`.
PLAIT_API Tensor floor_divide(const Operand& a, const Operand& b);
PLAIT_API Tensor remainder(const Operand& a, const Operand& b);

/// `minimum(maximum(x, lowest), highest)`.
PLAIT_API Tensor clamp(const Tensor& x, const Operand& lowest, const Operand& highest);
/// Without this, `using namespace std` would hand three tensors to `std::clamp`.
inline Tensor clamp(const Tensor& x, const Tensor& lowest, const Tensor& highest,
                    Where where = Where::current()) {
  return clamp(x, Operand(lowest, where), Operand(highest, where));
}

// Of integers. `^` also takes bools, and `>>` keeps the sign.

PLAIT_API Tensor operator^(const Operand& a, const Operand& b);
PLAIT_API Tensor operator<<(const Operand& a, const Operand& count);
PLAIT_API Tensor operator>>(const Operand& a, const Operand& count);

inline Tensor& operator^=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) ^ b; }
inline Tensor& operator<<=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) << b; }
inline Tensor& operator>>=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) >> b; }

}  // namespace plait
