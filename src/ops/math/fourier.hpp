#pragma once

// The fast Fourier transform, as a few products with small matrices. Complex numbers are f64, with
// their two parts along the last axis.

#include "ops/context.hpp"

namespace plait::ops {

Value real_part(const Value& z);
Value conjugate(const Value& z);

/// The forward transform of [..., length, 2], for a length of 1 or more. It costs O(n log n) for a
/// constant length with small prime factors, and O(n^(4/3)) for any other.
Value fourier_transform(Context& context, const Value& z);

}  // namespace plait::ops
