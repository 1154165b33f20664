#include "ops/math/arithmetic.hpp"

#include "ops/formula.hpp"
#include "ops/math/elementary.hpp"

namespace plait::ops {
namespace {

/// A large integer would lose its last bit, and with it the sign of a power.
bool fits_f32(const Value& x) {
  if (x.dtype() == DType::f32 || byte_size(x.dtype()) < 4) return true;
  const std::optional<Scalar> value = uniform_value(x);
  return value && cast(*value, DType::f32).to_double() == value->to_double();
}

/// Whether C's division, which left `remainder`, has rounded up.
Value has_other_sign(const Value& remainder, const Value& divisor) {
  return ((remainder < 0) & (divisor > 0)) | ((remainder > 0) & (divisor < 0));
}

}  // namespace

Value power(const Value& base, const Value& exponent) {
  DType dtype = DType::f64;
  if (base.dtype() == exponent.dtype()) {
    dtype = base.dtype();
  } else if (!is_float(base.dtype()) && !is_float(exponent.dtype())) {
    dtype = DType::i64;
  } else if (is_float(base.dtype()) && fits_f32(exponent)) {
    dtype = widened(base.dtype());
  }
  return cast(binary(BinaryOp::pow, cast(base, dtype), cast(exponent, dtype)), base.dtype());
}

Value floor_quotient(const Value& x, const Value& divisor) {
  if (is_unsigned_integer(x.dtype())) return x / divisor;
  const Value remainder = binary(BinaryOp::rem, x, divisor);
  const Value excess = cast(has_other_sign(remainder, divisor), x.dtype());
  if (!is_float(x.dtype())) return x / divisor - excess;
  // `x / divisor` may round up to a whole number. Without the remainder, the quotient is whole but
  // for its rounding, where a tie goes down, as in Python.
  const Value nearly = (x - remainder) / divisor - excess;
  const Value whole = floor(nearly) + cast(nearly - floor(nearly) > 0.5, x.dtype());
  // The plain quotient knows best about infinities, and about the sign of a zero.
  return select((abs(whole) > 0) & (abs(divisor) < infinity), whole, floor(x / divisor));
}

Value floor_remainder(const Value& x, const Value& divisor) {
  Value remainder = binary(BinaryOp::rem, x, divisor);
  if (is_unsigned_integer(divisor.dtype())) return remainder;
  Value result = select(has_other_sign(remainder, divisor), remainder + divisor, remainder);
  if (!is_float(divisor.dtype())) return result;
  // A zero gets the divisor's sign by arithmetic, since a constant in its place would have no
  // slope.
  return select(divisor < 0, -(like(result, 0) - result), result + 0);
}

Value shift_right(const Value& x, const Value& count) {
  if (!is_signed_integer(x.dtype())) return binary(BinaryOp::shift_right, x, count);
  // The primitive gives 0 for a count out of range.
  const auto most = static_cast<double>(8 * byte_size(x.dtype()) - 1);
  return binary(BinaryOp::shift_right, x, select(count < 0, like(count, most), min(count, most)));
}

Value trunc(const Value& x) { return is_float(x.dtype()) ? select(x < 0, ceil(x), floor(x)) : x; }

Value sign(const Value& x) {
  const Value zero_or_nan = is_float(x.dtype()) ? floor(x) : x;  // Unlike `x`, it has no slope.
  return select(x > 0, like(x, 1), select(x < 0, like(x, -1), zero_or_nan));
}

Value log_add_exp(const Value& a, const Value& b) {
  // `max` and `min` would share a tie, so that the gap had no slope and the result no curvature.
  const Value larger = select(a > b, a, b);
  const Value gap = select(a > b, b, a) - larger;
  return select(equal(a, b) & equal(abs(a), infinity), max(a, b), larger + log1p(exp(gap)));
}

}  // namespace plait::ops
