#include "ops/math/elementary.hpp"

#include <cmath>
#include <numbers>

#include "ops/detach.hpp"
#include "ops/formula.hpp"
#include "ops/math/float_bits.hpp"

namespace plait::ops {
namespace {

using std::numbers::pi;

/// Above this, `x * x + 1` is `x * x` in every dtype, and may overflow.
constexpr double huge = 1e9;

/// Extends `formula` to negative numbers, as an odd function. `abs` would have no slope at 0.
Value odd_function(const Value& x, Value (*formula)(const Value&)) {
  const Value is_negative = x < 0;
  const Value size = formula(select(is_negative, -x, x));
  return select(is_negative, -size, size);
}

/// Taylor's series, with the terms that `|t| <= tan(pi / 8)` needs.
Value small_atan(const Value& t) {
  const int terms = t.dtype() == DType::f64 ? 21 : 10;
  const Value square = t * t;
  Value tail = like(t, 1.0 / (2 * terms - 1));
  for (int k = terms - 2; k > 0; --k) tail = 1.0 / (2 * k + 1) - square * tail;
  return t * (1 - square * tail);
}

/// Taylor's series, with the terms that the slope needs for `|x| <= 1 / 4`.
Value small_cosh(const Value& x) {
  const Value square = x * x;
  Value sum = like(x, 1);
  for (int k = x.dtype() == DType::f64 ? 7 : 4; k > 0; --k) {
    sum = square * (1.0 / (2 * k * (2 * k - 1))) * sum + 1;
  }
  return sum;
}

/// The angle of a point in the first quadrant, from the nearest multiple of pi / 4.
Value angle_of(const Value& x, const Value& y) {
  const Value is_steep = y > x * (std::numbers::sqrt2 + 1);
  const Value is_slanted = y > x * (std::numbers::sqrt2 - 1);
  const auto choose = [&](const Value& steep, const Value& slanted, const Value& flat) {
    return select(is_steep, steep, select(is_slanted, slanted, flat));
  };
  const Value rest = small_atan(choose(-x, y - x, y) / choose(y, y + x, x));
  return choose(rest + pi / 2, rest + pi / 4, rest);
}

/// `sqrt(1 - x * x)`, without the cancellation near 1.
Value other_leg(const Value& x) { return sqrt((1 - x) * (x + 1)); }

/// `log(2 * x)` where `x` is huge, and otherwise `formula(x)`.
Value unless_huge(const Value& x, Value (*formula)(const Value&)) {
  const Value is_huge = x > huge;
  const Value harmless = like(x, 2);
  return select(is_huge, log(select(is_huge, x, harmless)) + std::numbers::ln2,
                formula(select(is_huge, harmless, x)));
}

Value moderate_asinh(const Value& x) { return log1p(x * (x / (sqrt(x * x + 1) + 1) + 1)); }

Value moderate_acosh(const Value& x) {
  const Value excess = x - 1;
  return log1p(excess + sqrt(excess) * sqrt(x + 1));
}

/// A power of two that brings the larger of `a` and `b` to where its square is a normal number.
Value moderating_scale(const Value& a, const Value& b) {
  const bool is_f64 = a.dtype() == DType::f64;
  const double limit = is_f64 ? 0x1p400 : 0x1p40;
  const double factor = is_f64 ? 0x1p600 : 0x1p90;
  const Value larger = max(abs(a), abs(b));
  return select(larger > limit, like(a, 1 / factor),
                select(larger < 1 / limit, like(a, factor), like(a, 1)));
}

}  // namespace

/// The correction undoes the rounding of `x + 1`. It has no slope, so each derivative is the
/// logarithm's, also at 0 and at the pole.
Value log1p(const Value& x) {
  const Value rounded = x + 1;
  const Value share = (x - (rounded - 1)) / rounded;
  const Value correction = select((rounded > 0) & (rounded < infinity), share, like(x, 0));
  // In this order, -0 keeps its sign.
  return detach(correction) - (0 - log(rounded));
}

/// The factor undoes the rounding of `x + 1`.
Value log1p_in_composite(const Value& x) {
  const Value one = like(x, 1);
  const Value is_own_result = equal(x + one, one) | equal(x, infinity);
  const Value safe = select(is_own_result, one, x);
  const Value rounded = safe + one;
  return select(is_own_result, x, log(rounded) * (safe / (rounded - one)));
}

/// Far below 0, the slope of the product would cancel.
Value expm1(const Value& x) {
  const Value power = exp(x);
  return select(x < -1, power - 1, tanh(x * 0.5) * (power + 1));
}

Value logarithm(const Value& x, double base) {
  const Value y = log(x) * (1 / std::log(base));
  const Value whole = unary(UnaryOp::round, y);
  const Value gap = whole - detach(y);
  // Among subnormal numbers, a rounded power may be far from the true one.
  const Value is_power = equal(binary(BinaryOp::pow, like(x, base), whole), x) &
                         (abs(gap) < abs(y) * (4 * traits(x.dtype()).epsilon));
  return y + select(is_power, gap, like(y, 0));
}

Value hypot(const Value& a, const Value& b) {
  const Value scale = moderating_scale(a, b);
  const Value x = a * scale;
  const Value y = b * scale;
  return select(is_infinite(a) | is_infinite(b), like(a, infinity), sqrt(x * x + y * y) / scale);
}

Value asin(const Value& x) {
  return odd_function(x, [](const Value& a) { return angle_of(other_leg(a), a); });
}

Value acos(const Value& x) {
  const Value is_negative = x < 0;
  const Value acute = angle_of(select(is_negative, -x, x), other_leg(x));
  return select(is_negative, pi - acute, acute);
}

Value atan(const Value& x) {
  return odd_function(x, [](const Value& a) { return angle_of(like(a, 1), a); });
}

Value atan2(const Value& y, const Value& x) {
  // Beside an infinity only the direction counts, and the origin lies along the x axis.
  const Value is_far = (is_infinite(x) | is_infinite(y)) & ~(is_nan(x) | is_nan(y));
  // A quarter keeps a sum finite. Less could lose the smaller side, and a tiny angle with it.
  const Value scale = max(moderating_scale(x, y), 0.25);
  const auto size = [&](const Value& v) {
    return select(is_far, cast(is_infinite(v), v.dtype()), copy_sign(v, like(v, 1)) * scale);
  };
  // Both sides are constants there, or the scale would show as a huge slope.
  const Value is_origin = equal(x, 0) & equal(y, 0);
  const Value acute =
      angle_of(select(is_origin, like(x, 1), size(x)), select(is_origin, like(y, 0), size(y)));
  const Value angle = select(sign_bit(x), pi - acute, acute);
  return select(sign_bit(y), -angle, angle);
}

Value sinh(const Value& x) { return tanh(x) * cosh(x); }

/// By way of `exp(|x| / 2)`, as `exp(x)` overflows before the result does. Near 0, the slopes
/// of the two terms would cancel.
Value cosh(const Value& x) {
  const Value is_small = abs(x) < 0.25;
  const Value root = exp(abs(x) * 0.5);
  return select(is_small, small_cosh(select(is_small, x, like(x, 0))),
                root * (root * 0.5) + 0.5 / (root * root));
}

Value asinh(const Value& x) {
  return odd_function(x, [](const Value& a) { return unless_huge(a, moderate_asinh); });
}

Value acosh(const Value& x) { return unless_huge(x, moderate_acosh); }

Value atanh(const Value& x) { return (log1p(x) - log1p(-x)) * 0.5; }

}  // namespace plait::ops
