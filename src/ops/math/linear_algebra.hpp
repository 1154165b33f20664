#pragma once

// Determinants and inverses of [..., size, size], by Gauss-Jordan elimination with partial
// pivoting. They compute in f64, so that a product of pivots does not overflow on its way to a
// result that fits.

#include "ops/context.hpp"

namespace plait::ops {

Value determinant(Context& context, const Value& x);
/// A singular matrix gives NaN.
Value matrix_inverse(Context& context, const Value& x);

/// Their composites, for square matrices of f64.
Value determinant_composite(const Value& matrices);
Value inverse_composite(const Value& matrices);

}  // namespace plait::ops
