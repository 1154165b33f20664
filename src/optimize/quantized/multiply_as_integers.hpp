#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Turns a product of two dequantized 8-bit tensors into an exact product of the integers, which is
/// scaled afterwards:
///
///     dequantize(a, s) @ dequantize(w, t)   becomes   f32(a @ w) * (s * t)
///
/// The left one must have a single scale and zero point, and the right one at
/// most one for each column. Skips a product so deep that its sums might not fit in i32.
ir::Function multiply_as_integers(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
