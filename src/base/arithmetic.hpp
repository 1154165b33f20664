#pragma once

#include <cstdint>
#include <string_view>

#include "base/scalar.hpp"

namespace plait {

/// `bit_not` is logical for bool. `round` takes ties to even. For integers, the roundings are the
/// identity, and `sqrt` and those after it compute in f64 and cast back.
enum class UnaryOp : std::uint8_t {
  neg,
  abs,
  bit_not,
  floor,
  ceil,
  round,
  sqrt,
  exp,
  log,
  tanh,
  erf,
  sin,
  cos,
  tan,
};

/// `rem` takes the dividend's sign. `max(a, b)` is `b > a || isnan(b) ? b : a`, and `min` mirrors
/// it. Bool has only `max`, `min` and the three bitwise ops. A shift's count is read as unsigned;
/// `shift_right` is arithmetic for signed dtypes.
enum class BinaryOp : std::uint8_t {
  add,
  sub,
  mul,
  div,
  rem,
  pow,
  max,
  min,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
};

/// With a NaN, only `not_equal` holds.
enum class CompareOp : std::uint8_t { equal, not_equal, less, less_equal, greater, greater_equal };

/// What is known of an elementwise op besides its arithmetic.
struct ElementwiseRow {
  std::string_view name;
  bool takes_bool = false;
  bool takes_integers = true;
  bool takes_floats = true;
  bool commutes = false;
  /// Costs tens of instructions, so that storing a result beats computing it twice.
  bool expensive = false;

  [[nodiscard]] bool takes(DType dtype) const {
    if (dtype == DType::boolean) return takes_bool;
    return is_float(dtype) ? takes_floats : takes_integers;
  }
};

const ElementwiseRow& row_of(UnaryOp op);
const ElementwiseRow& row_of(BinaryOp op);
std::string_view to_string(UnaryOp op);
std::string_view to_string(BinaryOp op);
std::string_view to_string(CompareOp op);

/// The definition of each op, for operands of one dtype that it takes. f16 and bf16 compute in f32
/// and round the result.
Scalar apply(UnaryOp op, Scalar x);
Scalar apply(BinaryOp op, Scalar a, Scalar b);
bool apply(CompareOp op, Scalar a, Scalar b);

/// The result of reducing no elements with `add`, `mul`, `max` or `min`.
Scalar identity_of(BinaryOp op, DType dtype);

}  // namespace plait
