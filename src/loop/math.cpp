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

Register f64_unary(Builder& builder, UnaryOp op, Register x) {
  const math::Number number(builder, x);
  switch (op) {
    case UnaryOp::exp: return math::exp_f64(number).reg();
    case UnaryOp::log: return math::log_f64(number).reg();
    case UnaryOp::tanh: return math::tanh_f64(number).reg();
    case UnaryOp::sin:
    case UnaryOp::cos:
    case UnaryOp::tan: return math::circular_f64(op, number).reg();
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

/// For operands that are not narrow floats.
Register wide_binary(Builder& builder, BinaryOp op, Register a, Register b) {
  const int lanes = std::max(a.lanes, b.lanes);
  const auto by = [&](const auto& function) {
    const math::Number left(builder, builder.splat(a, lanes));
    return function(left, math::Number(builder, builder.splat(b, lanes))).reg();
  };
  if (op == BinaryOp::pow && a.dtype == DType::f32) return by(math::pow);
  // One lane takes one call or one instruction, and gives the same exact result.
  if (op == BinaryOp::rem && is_float(a.dtype) && lanes > 1) return by(math::float_remainder);
  const bool divides = op == BinaryOp::div || op == BinaryOp::rem;
  if (divides && is_integer(a.dtype) && byte_size(a.dtype) == 8 && lanes > 1) {
    return by([&](math::Number x, math::Number y) { return math::long_division(op, x, y); });
  }
  return builder.binary(op, a, b);
}

}  // namespace

Register emit_unary(Builder& builder, UnaryOp op, Register x) {
  if (!is_float(x.dtype)) return integer_unary(builder, op, x);
  if (x.dtype == DType::f64) return f64_unary(builder, op, x);
  return converted(builder, f32_unary(builder, op, widen(builder, x)), x.dtype);
}

Register emit_binary(Builder& builder, BinaryOp op, Register a, Register b) {
  const Register left = widen(builder, a);
  return converted(builder, wide_binary(builder, op, left, widen(builder, b)), a.dtype);
}

Register emit_compare(Builder& builder, CompareOp op, Register a, Register b) {
  const Register left = widen(builder, a);
  return builder.compare(op, left, widen(builder, b));
}

Register emit_exp_below_one(Builder& builder, Register x) {
  return math::exp_below_one({builder, x}).reg();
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
