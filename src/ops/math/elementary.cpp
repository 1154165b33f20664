#include "ops/math/elementary.hpp"

#include <numbers>

#include "ops/formula.hpp"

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

Value moderate_asinh(const Value& x) { return log1p(x + x * x / (sqrt(x * x + 1) + 1)); }

Value moderate_acosh(const Value& x) {
  const Value excess = x - 1;
  return log1p(excess + sqrt(excess) * sqrt(x + 1));
}

}  // namespace

/// The factor undoes the rounding of `x + 1`.
Value log1p(const Value& x) {
  const Value one = like(x, 1);
  const Value is_own_result = equal(x + one, one) | equal(x, infinity);
  const Value safe = select(is_own_result, one, x);
  const Value rounded = safe + one;
  return select(is_own_result, x, log(rounded) * (safe / (rounded - one)));
}

Value expm1(const Value& x) { return tanh(x * 0.5) * (exp(x) + 1); }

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

Value sinh(const Value& x) { return tanh(x) * cosh(x); }

/// By way of `exp(|x| / 2)`, as `exp(x)` overflows before the result does.
Value cosh(const Value& x) {
  const Value root = exp(abs(x) * 0.5);
  return root * (root * 0.5) + 0.5 / (root * root);
}

Value asinh(const Value& x) {
  return odd_function(x, [](const Value& a) { return unless_huge(a, moderate_asinh); });
}

Value acosh(const Value& x) { return unless_huge(x, moderate_acosh); }

Value atanh(const Value& x) { return (log1p(x) - log1p(-x)) * 0.5; }

}  // namespace plait::ops
