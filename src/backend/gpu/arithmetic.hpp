#pragma once

// The scalar operations of base/arithmetic.hpp, as expressions of C. An operand is a name, so it
// may be repeated. The caller converts each result to its type.

#include <string>

#include "base/arithmetic.hpp"

namespace plait::backend::gpu {

/// f16 and bf16 are their bits, and a bool in memory is a byte.
std::string register_type(DType dtype);
std::string memory_type(DType dtype);

std::string literal_text(Scalar value);
std::string unary_text(UnaryOp op, DType dtype, const std::string& x);
std::string binary_text(BinaryOp op, DType dtype, const std::string& a, const std::string& b);
std::string compare_text(CompareOp op, const std::string& a, const std::string& b);
std::string cast_text(DType from, DType to, const std::string& x);
std::string bitcast_text(DType from, DType to, const std::string& x);

}  // namespace plait::backend::gpu
