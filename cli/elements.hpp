#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <string>

namespace plait::cli {

/// Holds every value of every dtype exactly, 64-bit integers included.
using Number = long double;

bool is_float(DType dtype);

/// The element at a row-major position.
Number element(const Array& array, std::int64_t position);

/// 0 between two NaNs, and infinite between a NaN and a number.
Number distance(Number a, Number b);

/// An integer in full; a float to `digits` significant digits.
std::string element_text(Number value, DType dtype, int digits = 6);

}  // namespace plait::cli
