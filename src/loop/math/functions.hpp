#pragma once

// The elementary functions of f32, within 4 ULP for every input. Each lane's result depends on that
// lane alone. The polynomials are minimax fits of the function's relative error.

#include "loop/math/number.hpp"

namespace plait::loop::math {

// exponentials.cpp
Number exp(Number x);
/// Both are for an `x` that is not above 0. The second gives 0 in place of a subnormal number.
Number exp_below_one(Number x);
Number exp_of_negative(Number x);
/// 1 + exp(x), or 1 + exp(-x).
Number one_plus_exp(Number x, bool negated);
Number log(Number x);
Number tanh(Number x);
Number erf(Number x);
/// With C's special cases, and exact wherever the true result is an f32.
Number pow(Number base, Number exponent);

// approximations.cpp: 1 + f(factor * x), with the larger errors that math.hpp gives.
Number fast_one_plus_exp(Number x, double factor);
Number fast_one_plus_tanh(Number x, double factor);
Number fast_one_plus_erf(Number x, double factor);

// doubles.cpp: for f64, within 4 ULP too. The series are Taylor's.
Number exp_f64(Number x);
Number log_f64(Number x);
Number tanh_f64(Number x);
/// `op` is sin, cos or tan.
Number circular_f64(UnaryOp op, Number x);

// division.cpp: exact, and in vectors wherever the operands are of ordinary sizes.
/// C's `fmod`, for f32 and f64.
Number float_remainder(Number a, Number b);
/// `op` is div or rem, of 64-bit integers.
Number long_division(BinaryOp op, Number a, Number b);

// trigonometry.cpp
Number sin(Number x);
Number cos(Number x);
Number tan(Number x);

}  // namespace plait::loop::math
