#include <limits>

#include "loop/math/functions.hpp"

namespace plait::loop::math {

// The rounded quotient is the true one's whole part, or one more. Either way the remainder has no
// more digits than the divisor, so the multiply-add and the correction are exact.
Number float_remainder(Number a, Number b) {
  const bool is_single = a.reg().dtype == DType::f32;
  const double exact_limit = is_single ? 0x1p23 : 0x1p52;
  const Number dividend = abs(a);
  const Number divisor = abs(b);
  const Number quotient = floor(dividend / divisor);
  const Number rest = multiply_add(-quotient, divisor, dividend);
  const Number size = select(rest < 0, rest + divisor, rest);
  const Number signed_size = select(a < 0, -size, select(equal(a, 0), a, size));
  const Number is_finite = divisor < std::numeric_limits<double>::infinity();
  const Number is_usual = is_finite & (quotient < exact_limit);
  return unless_rare(apply(UnaryOp::bit_not, is_usual), signed_size,
                     [&] { return apply(BinaryOp::rem, a, b); });
}

Number long_division(BinaryOp op, Number a, Number b) {
  const DType dtype = a.reg().dtype;
  const bool is_signed = is_signed_integer(dtype);
  const DType narrow = is_signed ? DType::i32 : DType::u32;
  // The lowest i32 is left out, as its quotient by -1 would wrap.
  const auto is_long = [&](Number x) {
    return bitcast(is_signed ? abs(x) : x, DType::u64) > std::numeric_limits<std::int32_t>::max();
  };
  const Number short_result = cast(apply(op, cast(a, narrow), cast(b, narrow)), dtype);
  return unless_rare(is_long(a) | is_long(b), short_result, [&] { return apply(op, a, b); });
}

}  // namespace plait::loop::math
