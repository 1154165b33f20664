#include "loop/math/rough_exp.hpp"

#include <numbers>

#include "loop/math/number.hpp"

namespace plait::loop {

// exp(x) = 2^n 2^r, with |r| <= 1/2.
Register emit_rough_exp_of_negative(Builder& builder, Register x) {
  using namespace math;
  constexpr double shifter = integer_shifter + exponent_bias;
  const Number bounded = at_least({builder, x}, -exponent_bias * std::numbers::ln2);
  const Number shifted = multiply_add(bounded, std::numbers::log2e, shifter);
  const Number r = multiply_add(bounded, std::numbers::log2e, shifter - shifted);
  const Number power = polynomial(r, {1, 0.69312418, 0.24024099, 0.055906426, 0.009582854});
  return (power * from_bits(bits_of(shifted) << fraction_bits)).reg();
}

}  // namespace plait::loop
