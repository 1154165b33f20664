#include <bit>
#include <limits>
#include <numbers>

#include "loop/math/functions.hpp"

namespace plait::loop::math {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// ln 2 as the sum of two f32s.
constexpr double ln2_high = 0x1.62e43p-1;
constexpr double ln2_low = -0x1.05c61p-29;

/// A number as `significand * 2^exponent`, with the significand in [sqrt(1/2), sqrt(2)).
struct Decomposed {
  Number significand;
  Number exponent;
};

/// For a positive, finite `x`.
Decomposed decompose(Number x) {
  constexpr auto least_significand = std::bit_cast<std::int32_t>(std::numbers::sqrt2_v<float> / 2);
  const Number subnormal = x < std::numeric_limits<float>::min();
  const Number bits = bitcast(select(subnormal, x * (1 << fraction_bits), x), DType::i32);
  const Number binades = (bits - least_significand) >> fraction_bits;
  const Number exponent = cast(binades, DType::f32);
  return {.significand = from_bits(bits - (binades << fraction_bits)),
          .exponent = select(subnormal, exponent - fraction_bits, exponent)};
}

/// `logarithm`, corrected where `x` is zero, infinite or NaN.
Number with_log_limits(Number x, Number logarithm) {
  const Number finite = select(equal(x, 0), -infinity, logarithm);
  return select(x < infinity, finite, x);
}

/// log2 of an f32 that is not negative, as an f64 with a relative error of 5e-12.
Number wide_log2(Number x) {
  const Decomposed parts = decompose(x);
  const Number m = cast(parts.significand, DType::f64);
  const Number below = m - 1;
  const Number s = below / (m + 1);
  // log2((1 + s) / (1 - s)) / s, in s^2, for |s| <= 0.1716.
  const Number ratio = polynomial(s * s, {2.88539008179009, 0.961796673326887, 0.57708358824835,
                                          0.411672503870465, 0.340734357107395});
  const Number logarithm = multiply_add(s, ratio, cast(parts.exponent, DType::f64));
  return with_log_limits(cast(x, DType::f64), logarithm);
}

/// 2^x for an f64, with a relative error of 5e-11 wherever the result is in the range of f32.
Number wide_exp2(Number x) {
  constexpr double beyond_f32 = 200;
  constexpr double shifter = 0x1.8p52 + 1023;
  x = at_most(at_least(x, -beyond_f32), beyond_f32);
  const Number shifted = x + shifter;
  // 2^f for |f| <= 1/2.
  const Number power =
      polynomial(x - (shifted - shifter),
                 {1, 0.693147180704532, 0.240226510665613, 0.0555041036599244, 0.00961803813203723,
                  0.00133339350545936, 0.000154667563242446, 1.51961568126967e-05});
  return power * bitcast(bitcast(shifted, DType::u64) << 52, DType::f64);
}

Number is_whole(Number x) { return equal(floor(x), x); }

/// exp(x) = 2^n exp(r), with |r| <= ln(2) / 2.
struct Exponential {
  /// Its low bits hold n plus the bias that was asked for.
  Number exponent;
  /// exp(r) times the factor that was asked for.
  Number power;
};

/// Of `sign * x`, where `sign` is 1 or -1.
Exponential split_exponential(Number x, int bias, double factor = 1, double sign = 1) {
  const double shifter = integer_shifter + bias;
  const Number shifted = multiply_add(x, sign * std::numbers::log2e, shifter);
  const Number n = shifted - shifter;
  const Number r = multiply_add(n, -sign * ln2_low, multiply_add(n, -sign * ln2_high, x));
  const double even = factor;
  const double odd = sign * factor;
  const Number power = polynomial(r, {even, odd * 0.9999997, even * 0.49999148, odd * 0.1666765,
                                      even * 0.041898157, odd * 0.008289483});
  return {bits_of(shifted), power};
}

}  // namespace

// 2^n is applied as two factors, since it may be beyond the normal numbers. At the lower limit both
// factors are zero, so very negative inputs make no slow subnormal.
Number exp(Number x) {
  x = at_most(at_least(x, -2 * exponent_bias * std::numbers::ln2), 89);
  const auto [both_exponents, power] = split_exponential(x, 2 * exponent_bias);
  const Number first = (both_exponents >> 1) << fraction_bits;
  const Number second = (both_exponents << fraction_bits) - first;
  const Number half_scaled = power * from_bits(first);
  return half_scaled * from_bits(second);
}

// The polynomial is scaled down, so that 2^n is a normal number wherever the result is not zero.
Number exp_below_one(Number x) {
  constexpr int headroom = 32;
  x = at_least(x, -(exponent_bias + headroom) * std::numbers::ln2);
  const auto [exponent, power] = split_exponential(x, exponent_bias + headroom, 0x1p-32);
  return power * from_bits(exponent << fraction_bits);
}

Number exp_of_negative(Number x) {
  x = at_least(x, -exponent_bias * std::numbers::ln2);
  const auto [exponent, power] = split_exponential(x, exponent_bias);
  return power * from_bits(exponent << fraction_bits);
}

// The smallest powers vanish beside the 1, so one factor of 2^(n - 1) covers all that matter.
Number one_plus_exp(Number x, bool negated) {
  constexpr double negligible = -30;
  constexpr double overflowing = 89;
  x = at_most(at_least(x, negated ? -overflowing : negligible),
              negated ? -negligible : overflowing);
  const auto [exponent, power] = split_exponential(x, exponent_bias - 1, 2, negated ? -1 : 1);
  return multiply_add(power, from_bits(exponent << fraction_bits), 1);
}

Number log(Number x) {
  const Decomposed parts = decompose(x);
  const Number f = parts.significand - 1;
  // (log(1 + f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2).
  const Number rest = polynomial(f, {-0.4999999, 0.33333948, -0.25001782, 0.19962151, -0.16570109,
                                     0.14916925, -0.1430936, 0.087394305});
  const Number logarithm = multiply_add(parts.exponent, ln2_high, multiply_add(f * f, rest, f));
  return with_log_limits(x, select(x < 0, not_a_number, logarithm));
}

// With |x| = n ln(2) / 2 + h and tanh(h) = h / q, the addition theorem gives
// tanh |x| = (k (q + h) + h) / (k (q + h) + q), where k = (2^n - 1) / 2. Nothing in that cancels.
Number tanh(Number x) {
  constexpr double saturated = 10;
  constexpr double shifter = integer_shifter + exponent_bias - 1;
  const Number z = at_most(abs(x), saturated);
  const Number shifted = multiply_add(z, 2 * std::numbers::log2e, shifter);
  const Number h = multiply_add(shifted - shifter, -ln2_high / 2, z);
  const Number k = from_bits(bits_of(shifted) << fraction_bits) - 0.5;
  // h / tanh(h), in h^2, for |h| <= ln(2) / 4.
  const Number q = polynomial(h * h, {1, 0.3333325, -0.022133738});
  const Number sum = q + h;
  const Number numerator = multiply_add(k, sum, h);
  const Number magnitude = numerator / multiply_add(k, sum, q);
  return flip_sign(magnitude, bits_of(x));
}

// The eighth root of erfc is gentle enough for one polynomial. Let v(p) = p (1 - erfc^(1/p)): then
// v(p / 2) = v(p) - v(p)^2 / 2p, and v(1) is erf. Unlike 1 - root^8, that does not cancel near 0.
Number erf(Number x) {
  constexpr double saturated = 4;
  const Number z = at_most(abs(x), saturated);
  // v(8) / z - 1 for 0 <= z <= 4.
  const Number excess = polynomial(z, {0.12837917, 0.55704266, 0.016714588, -0.05272044,
                                       -0.0014845079, 0.0040989155, -0.00071030855, 3.8406426e-05});
  Number v = multiply_add(z, excess, z);
  for (const double p : {8, 4, 2}) v = multiply_add(v * (-0.5 / p), v, v);
  return flip_sign(v, bits_of(x));
}

Number pow(Number base, Number exponent) {
  const Number size = abs(base);
  const Number logarithm = wide_log2(size);
  const Number general = cast(wide_exp2(logarithm * cast(exponent, DType::f64)), DType::f32);
  // Here the product may be zero times infinity.
  const Number unit_base = equal(size, 1);
  const Number magnitude = select(unit_base | equal(exponent, 0), 1, general);

  const Number whole = is_whole(exponent);
  const Number even = is_whole(exponent * 0.5);
  const Number of_whole = select(even, magnitude, flip_sign(magnitude, bits_of(base)));
  const Number finite = size < infinity;
  const Number of_fraction = select(finite & (base < 0), not_a_number, magnitude);
  return select(whole, of_whole, of_fraction);
}

}  // namespace plait::loop::math
