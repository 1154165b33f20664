#include "loop/math.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "loop/math/functions.hpp"

namespace plait::loop {
namespace {

Register converted(Builder& builder, Register x, DType dtype) {
  return x.dtype == dtype ? x : builder.cast(x, dtype);
}

Register widen(Builder& builder, Register x) { return converted(builder, x, widened(x.dtype)); }

Register f32_unary(Builder& builder, UnaryOp op, Register x) {
  const math::Number number(builder, x);
  switch (op) {
    case UnaryOp::exp: return math::exp(number).reg();
    case UnaryOp::log: return math::log(number).reg();
    case UnaryOp::tanh: return math::tanh(number).reg();
    case UnaryOp::erf: return math::erf(number).reg();
    case UnaryOp::sin: return math::sin(number).reg();
    case UnaryOp::cos: return math::cos(number).reg();
    case UnaryOp::tan: return math::tan(number).reg();
    default: return builder.unary(op, x);
  }
}

/// A function that tends to 1 and -1, as an integer: 0 until it rounds to those in f64. The last
/// bit of a device's own function would move that point.
Register step_at(Builder& builder, Register x, int first_one) {
  const auto side = [&](CompareOp op, int edge) {
    return builder.cast(builder.compare(op, x, builder.literal(x, edge)), x.dtype);
  };
  const Register above = side(CompareOp::greater_equal, first_one);
  if (!is_signed_integer(x.dtype)) return above;
  return builder.binary(BinaryOp::sub, above, side(CompareOp::less_equal, -first_one));
}

Register integer_unary(Builder& builder, UnaryOp op, Register x) {
  switch (op) {
    case UnaryOp::neg:
    case UnaryOp::abs:
    case UnaryOp::bit_not: return builder.unary(op, x);
    case UnaryOp::floor:
    case UnaryOp::ceil:
    case UnaryOp::round: return x;
    case UnaryOp::tanh: return step_at(builder, x, 20);
    case UnaryOp::erf: return step_at(builder, x, 6);
    default: return builder.cast(builder.unary(op, builder.cast(x, DType::f64)), x.dtype);
  }
}

Register f32_pow(Builder& builder, Register base, Register exponent) {
  const int lanes = std::max(base.lanes, exponent.lanes);
  return math::pow({builder, builder.splat(base, lanes)}, {builder, builder.splat(exponent, lanes)})
      .reg();
}

}  // namespace

Register emit_unary(Builder& builder, UnaryOp op, Register x) {
  if (!is_float(x.dtype)) return integer_unary(builder, op, x);
  if (x.dtype == DType::f64) return builder.unary(op, x);
  return converted(builder, f32_unary(builder, op, widen(builder, x)), x.dtype);
}

Register emit_binary(Builder& builder, BinaryOp op, Register a, Register b) {
  const Register left = widen(builder, a);
  const Register right = widen(builder, b);
  const Register result = op == BinaryOp::pow && left.dtype == DType::f32
                              ? f32_pow(builder, left, right)
                              : builder.binary(op, left, right);
  return converted(builder, result, a.dtype);
}

Register emit_compare(Builder& builder, CompareOp op, Register a, Register b) {
  const Register left = widen(builder, a);
  return builder.compare(op, left, widen(builder, b));
}

Register emit_exp_of_negative(Builder& builder, Register x) {
  return math::exp_of_negative({builder, x}).reg();
}

Register emit_one_plus_exp(Builder& builder, Register x, bool negated) {
  return math::one_plus_exp({builder, x}, negated).reg();
}

Register emit_fast_one_plus(Builder& builder, UnaryOp op, Register x, double factor) {
  switch (op) {
    case UnaryOp::exp: return math::fast_one_plus_exp({builder, x}, factor).reg();
    case UnaryOp::tanh: return math::fast_one_plus_tanh({builder, x}, factor).reg();
    case UnaryOp::erf: return math::fast_one_plus_erf({builder, x}, factor).reg();
    default: fail("expected exp, tanh or erf, but got {}", to_string(op));
  }
}

Register greater_number(Builder& builder, Register a, Register b) {
  return builder.select(builder.compare(CompareOp::greater, b, a), b, a);
}

}  // namespace plait::loop
