#include <array>
#include <numbers>

#include "loop/math/functions.hpp"

namespace plait::loop::math {
namespace {

/// An angle as `quarter_turns * pi / 2 + remainder`, with |remainder| <= 0.792.
struct Angle {
  /// A u32, of which only the low two bits count.
  Number quarter_turns;
  Number remainder;
};

/// Up to here, three f32s hold enough of pi / 2.
constexpr double moderate_limit = 0x1p17;

Angle reduce_moderate(Number x) {
  const Number shifted = multiply_add(x, 2 / std::numbers::pi, integer_shifter);
  const Number turns = shifted - integer_shifter;
  for (const double part : {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50}) {
    x = multiply_add(turns, -part, x);
  }
  return {bits_of(shifted), x};
}

/// Multiplies by 2 / pi piece by piece. A piece has 28 bits, so its product with an f32 is exact in
/// f64, and whole turns drop out of it without error. The pieces reach far enough for the largest
/// f32, and for the one that is nearest to a multiple of pi / 2.
Angle reduce_any(Number x) {
  constexpr std::array pieces = {0xa2f9836p-28,  0xe4e4415p-56,  0x29fc275p-84, 0x7d1f534p-112,
                                 0xddc0db6p-140, 0x295993cp-168, 0x439041fp-196};
  const Number wide = cast(x, DType::f64);
  Number turns = 0;
  Number fraction = 0;
  for (const double piece : pieces) {
    const Number product = wide * piece;
    const Number sum = fraction + multiply_add(round(product * 0.25), -4, product);
    const Number whole = round(sum);
    turns = turns + whole;
    fraction = sum - whole;
  }
  return {bits_of(cast(turns, DType::f32) + integer_shifter),
          cast(fraction * (std::numbers::pi / 2), DType::f32)};
}

/// Reduces |x|.
Angle reduce(Number x) {
  Builder& builder = x.builder();
  const Number size = abs(x);
  const Number huge = size > moderate_limit;
  const Angle moderate = reduce_moderate(size);
  const Register quarter_turns = builder.variable(moderate.quarter_turns.reg());
  const Register remainder = builder.variable(moderate.remainder.reg());
  builder.when(in_any_lane(huge), [&] {
    const Angle exact = reduce_any(size);
    builder.assign(quarter_turns, select(huge, exact.quarter_turns, moderate.quarter_turns).reg());
    builder.assign(remainder, select(huge, exact.remainder, moderate.remainder).reg());
  });
  return {{builder, quarter_turns}, {builder, remainder}};
}

Number is_even(Number integer) { return equal(integer & 1, 0); }

Number sine_of(const Angle& angle) {
  const Number r = angle.remainder;
  const Number square = r * r;
  // (sin(r) - r) / r^3 and cos(r), in r^2, for |r| <= 0.792.
  const Number sine_rest = polynomial(square, {-0.16666654, 0.008332106, -0.00019507846});
  const Number cosine = polynomial(square, {1, -0.5, 0.041666646, -0.00138873, 2.443053e-05});
  const Number sine = multiply_add(r * square, sine_rest, r);
  const Number in_first_half = select(is_even(angle.quarter_turns), sine, cosine);
  return flip_sign(in_first_half, angle.quarter_turns << 30);
}

}  // namespace

Number sin(Number x) {
  const Number of_size = sine_of(reduce(x));
  return flip_sign(of_size, bits_of(x));
}

Number cos(Number x) {
  const Angle angle = reduce(x);
  return sine_of({angle.quarter_turns + 1, angle.remainder});
}

Number tan(Number x) {
  const Angle angle = reduce(x);
  const Number r = angle.remainder;
  const Number square = r * r;
  // (tan(r) - r) / r^3, in r^2, for |r| <= 0.792.
  const Number rest = polynomial(
      square, {0.33333135, 0.13339384, 0.05336221, 0.024607416, 0.0028324479, 0.009557228});
  const Number tangent = multiply_add(r * square, rest, r);
  const Number even = is_even(angle.quarter_turns);
  const Number of_size = select(even, tangent, -1 / tangent);
  return flip_sign(of_size, bits_of(x));
}

}  // namespace plait::loop::math
