// The jvp rules of unary and binary ops.

#include <numbers>

#include "transform/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

Value is_zero(const Value& x) { return compare(CompareOp::equal, x, like(x, 0)); }

/// The slope of `a^b` in `a`. It is 0 for 0^0, where the formula has 0 * 0^-1.
Value power_slope(const Value& a, const Value& b) {
  Value exponent = b - like(b, 1);
  const std::optional<Scalar> literal = uniform_value(b);
  if (!literal || literal->to_double() == 0) {
    exponent = select(binary(BinaryOp::bit_and, is_zero(a), is_zero(b)), like(b, 1), exponent);
  }
  return b * binary(BinaryOp::pow, a, exponent);
}

/// What `own` passes to a maximum or a minimum: nothing where it `loses`, and half at a tie.
Value share(const Value& tangent, const Value& own, CompareOp loses, const Value& other) {
  const Value tied = compare(CompareOp::equal, own, other);
  return select(compare(loses, own, other), like(own, 0),
                tangent * select(tied, like(own, 0.5), like(own, 1)));
}

/// What the tangent `d` of `a` passes to `y`, which is `a op b`.
Tangent through_left(BinaryOp op, const Value& d, const Value& a, const Value& b) {
  switch (op) {
    case BinaryOp::mul: return d * b;
    case BinaryOp::div: return d / b;
    case BinaryOp::pow: return d * power_slope(a, b);
    case BinaryOp::max: return share(d, a, CompareOp::less, b);
    case BinaryOp::min: return share(d, a, CompareOp::greater, b);
    default: return d;  // add, sub and rem
  }
}

Tangent through_right(BinaryOp op, const Value& d, const Value& a, const Value& b, const Value& y) {
  switch (op) {
    case BinaryOp::sub: return -d;
    case BinaryOp::div: return d * -(y / b);
    case BinaryOp::rem: return d * unary(UnaryOp::round, (y - a) / b);
    case BinaryOp::pow: return d * (y * unary(UnaryOp::log, select(is_zero(a), like(a, 1), a)));
    default: return through_left(op, d, b, a);  // The others commute.
  }
}

}  // namespace

Tangent jvp_rule(const Unary& op, const Perturbed& at) {
  const Value& x = at.operand(0);
  const Value y = at.result();
  const Value d = present(at.tangents).front();
  const auto is = [&](CompareOp relation) {
    return cast(compare(relation, x, like(x, 0)), x.dtype());
  };
  switch (op.kind) {
    case UnaryOp::neg: return -d;
    case UnaryOp::abs: return d * (is(CompareOp::greater) - is(CompareOp::less));
    case UnaryOp::sqrt: return d / (y + y);
    case UnaryOp::exp: return d * y;
    case UnaryOp::log: return d / x;
    case UnaryOp::tanh: return d * (like(y, 1) - y * y);
    case UnaryOp::erf:
      return d * (unary(UnaryOp::exp, -(x * x)) * like(x, 2 * std::numbers::inv_sqrtpi));
    case UnaryOp::sin: return d * unary(UnaryOp::cos, x);
    case UnaryOp::cos: return d * -unary(UnaryOp::sin, x);
    case UnaryOp::tan: return d * (like(y, 1) + y * y);
    case UnaryOp::bit_not:
    case UnaryOp::floor:
    case UnaryOp::ceil:
    case UnaryOp::round: break;
  }
  return std::nullopt;
}

Tangent jvp_rule(const Binary& op, const Perturbed& at) {
  const Value& a = at.operand(0);
  const Value b = with_shape(at.operand(1), a.shape());
  const Tangent& da = at.tangents[0];
  const Tangent& db = at.tangents[1];
  return plus(
      da ? through_left(op.kind, *da, a, b) : std::nullopt,
      db ? through_right(op.kind, with_shape(*db, a.shape()), a, b, at.result()) : std::nullopt);
}

}  // namespace plait::transform
