#include <algorithm>
#include <cmath>
#include <numbers>

#include "loop/math/functions.hpp"

namespace plait::loop::math {
namespace {

/// `weight * (1 + exp(factor * x))`, for a `weight` of 1 or 1/2.
Number weighted_one_plus_exp(Number x, double factor, double weight) {
  // Below this range the power vanishes beside the 1. At its top, the result overflows.
  const double low = -30 / factor;
  const double high = 89.2 / factor;
  x = at_most(at_least(x, std::min(low, high)), std::max(low, high));
  const double shifter = integer_shifter + exponent_bias - 1;
  const Number shifted = multiply_add(x, factor * std::numbers::log2e, shifter);
  const Number fraction = multiply_add(x, factor * std::numbers::log2e, shifter - shifted);
  // 2^fraction for |fraction| <= 1/2, within 3e-6. The 2 makes up for the lesser exponent.
  const double w = 2 * weight;
  const Number power =
      polynomial(fraction, {w, w * 0.69312419, w * 0.24024099, w * 0.055906483, w * 0.0095828754});
  return multiply_add(power, from_bits(bits_of(shifted) << fraction_bits), weight);
}

}  // namespace

Number fast_one_plus_exp(Number x, double factor) { return weighted_one_plus_exp(x, factor, 1); }

// 1 + tanh(u) = 2 / (1 + exp(-2u)), which does not cancel where u is negative.
Number fast_one_plus_tanh(Number x, double factor) {
  return 1 / weighted_one_plus_exp(x, -2 * factor, 0.5);
}

Number fast_one_plus_erf(Number x, double factor) {
  constexpr double saturated = 4;
  const double c = std::abs(factor);
  const Number z = at_most(abs(x), saturated / c);
  // The eighth root of erfc(c z). At the limit, its eighth power vanishes beside 1.
  Number root = polynomial(
      z, {1, -0.141042274 * c, -0.0695030191 * std::pow(c, 2), -0.00287975526 * std::pow(c, 3),
          0.00811080987 * std::pow(c, 4), -0.00110163182 * std::pow(c, 5)});
  root = root * root;
  root = root * root;
  const Number erf_of_x = flip_sign(multiply_add(-root, root, 1), bits_of(x));
  return factor < 0 ? 1 - erf_of_x : 1 + erf_of_x;
}

}  // namespace plait::loop::math
