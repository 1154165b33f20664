#include <cmath>
#include <limits>
#include <numbers>

#include "loop/math/functions.hpp"

namespace plait::loop::math {
namespace {

using DoubleLimits = std::numeric_limits<double>;

constexpr int double_fraction_bits = 52;
constexpr int double_bias = 1023;
/// As `integer_shifter` is for f32.
constexpr double double_shifter = 0x1.8p52;
/// What ln 2 exceeds the nearest f64 by.
constexpr double ln2_rest = 0x1.abc9e3b39803fp-56;

Number double_bits(Number x) { return bitcast(x, DType::u64); }
Number double_from(Number bits) { return bitcast(bits, DType::f64); }
Number with_sign_flipped(Number x, Number bits) {
  return double_from(double_bits(x) ^ (bits & 0x1p63));
}

/// `coefficient(0) + coefficient(1) * x + ...`, with so many terms.
Number series(Number x, int terms, const std::function<double(int)>& coefficient) {
  Number sum = coefficient(terms - 1);
  for (int k = terms - 1; k-- > 0;) sum = multiply_add(x, sum, coefficient(k));
  return sum;
}

double inverse_factorial(int n) {
  double factorial = 1;
  for (int k = 2; k <= n; ++k) factorial *= k;
  return 1 / factorial;
}

/// exp(x) = 2^n (1 + excess).
struct DoubleExponential {
  /// Its low bits hold n plus the bias that was asked for.
  Number exponent;
  Number excess;
};

DoubleExponential split_double_exponential(Number x, int bias) {
  const Number shifted = multiply_add(x, std::numbers::log2e, double_shifter + bias);
  const Number n = shifted - (double_shifter + bias);
  const Number r = multiply_add(n, -ln2_rest, multiply_add(n, -std::numbers::ln2, x));
  const Number rest = series(r, 12, [](int k) { return inverse_factorial(k + 2); });
  return {double_bits(shifted), multiply_add(r * r, rest, r)};
}

}  // namespace

// 2^n is applied as two factors, as in f32.
Number exp_f64(Number x) {
  x = at_most(at_least(x, -2 * double_bias * std::numbers::ln2), 710);
  const auto [both_exponents, excess] = split_double_exponential(x, 2 * double_bias);
  const Number first = (both_exponents >> 1) << double_fraction_bits;
  const Number second = (both_exponents << double_fraction_bits) - first;
  const Number half_scaled = (excess + 1) * double_from(first);
  return half_scaled * double_from(second);
}

// With x = 2^n (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s (f - tail).
Number log_f64(Number x) {
  // The bits of 1 less those of a number near sqrt(1/2), where the significands start.
  constexpr double to_next_binade = 0x3ff0000000000000 - 0x3fe6a09e00000000;
  constexpr double bits_of_2_to_52 = 0x4330000000000000;
  const Number subnormal = x < DoubleLimits::min();
  const Number bits = double_bits(select(subnormal, x * 0x1p52, x));
  const Number biased = (bits + to_next_binade) >> double_fraction_bits;
  const Number binades = double_from(biased | bits_of_2_to_52) - (0x1p52 + double_bias);
  const Number n = select(subnormal, binades - double_fraction_bits, binades);
  const Number f = double_from(bits - ((biased - double_bias) << double_fraction_bits)) - 1;

  const Number s = f / (f + 2);
  const Number square = s * s;
  const Number tail = square * series(square, 10, [](int k) { return 2.0 / (2 * k + 3); });
  const Number of_significand = multiply_add(s, tail - f, f);
  const Number logarithm =
      multiply_add(n, std::numbers::ln2, multiply_add(n, ln2_rest, of_significand));
  const Number finite = select(x < 0, DoubleLimits::quiet_NaN(), logarithm);
  const Number nonzero = select(x < DoubleLimits::infinity(), finite, x);
  return select(equal(x, 0), -DoubleLimits::infinity(), nonzero);
}

// tanh |x| = t / (t + 2), with t = exp(2 |x|) - 1.
Number tanh_f64(Number x) {
  constexpr double saturated = 20;
  const auto [exponent, excess] =
      split_double_exponential(at_most(abs(x), saturated) * 2, double_bias);
  const Number scale = double_from(exponent << double_fraction_bits);
  const Number t = multiply_add(scale, excess, scale - 1);
  const Number magnitude = t / (t + 2);
  return with_sign_flipped(magnitude, double_bits(x));
}

Number circular_f64(UnaryOp op, Number x) {
  // Up to here, three f64s hold enough of pi / 2.
  constexpr double moderate = 0x1p30;
  const Number size = abs(x);
  const Number shifted = multiply_add(size, 2 / std::numbers::pi, double_shifter);
  const Number turns = shifted - double_shifter;
  Number r = size;
  for (const double part : {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}) {
    r = multiply_add(turns, -part, r);
  }
  const Number square = r * r;
  const auto alternating = [&](int first) {
    return series(square, 8,
                  [=](int k) { return (k % 2 == 0 ? -1 : 1) * inverse_factorial(first + 2 * k); });
  };
  const Number sine = multiply_add(r * square, alternating(3), r);
  const Number cosine = multiply_add(square, alternating(2), 1);

  const Number quarter_turns = double_bits(shifted) + (op == UnaryOp::cos ? 1 : 0);
  const Number is_even = equal(quarter_turns & 1, 0);
  Number y = select(is_even, sine, cosine);
  y = op == UnaryOp::tan ? y / select(is_even, cosine, -sine)
                         : with_sign_flipped(y, quarter_turns << 62);
  if (op != UnaryOp::cos) y = with_sign_flipped(y, double_bits(x));
  return unless_rare(size > moderate, y, [&] { return apply(op, x); });
}

}  // namespace plait::loop::math
