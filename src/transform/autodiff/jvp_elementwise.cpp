// The jvp rules of unary and binary ops.

#include <limits>
#include <numbers>
#include <unordered_set>

#include "transform/autodiff/guarded.hpp"
#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

Value is_zero(const Value& x) { return compare(CompareOp::equal, x, like(x, 0)); }

bool is_square_or_product(const Node& node) {
  const auto* op = node.as<Binary>();
  if (op == nullptr) return node.as<Contract>() != nullptr || node.as<Conv>() != nullptr;
  return op->kind == BinaryOp::pow ||
         (op->kind == BinaryOp::mul && node.operands()[0] == node.operands()[1]);
}

/// Whether `x` is computed from squares, so that its root is a norm, a distance or a deviation.
/// Such a one has a kink at 0, as `abs` has, and no infinite slope.
bool comes_from_squares(const Value& x) {
  std::vector<const Node*> pending = {x.node.get()};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (is_square_or_product(node)) return true;
    const auto* op = node.as<Unary>();
    if ((op != nullptr && op->kind == UnaryOp::sqrt) || !seen.insert(&node).second) continue;
    for (const Value& operand : node.operands()) {
      if (is_float(operand.dtype())) pending.push_back(operand.node.get());
    }
  }
  return false;
}

/// The reciprocal of the slope of `y`, which is the square root of `x`.
Value root_divisor(const Value& x, const Value& y) {
  if (!comes_from_squares(x)) return y + y;
  return select(is_zero(y), like(y, std::numeric_limits<double>::infinity()), y + y);
}

/// The slope of `a^b` in `a`. It is 0 for 0^0, where the formula has 0 * 0^-1.
Value power_slope(const Value& a, const Value& b) {
  Value exponent = b - like(b, 1);
  const std::optional<Scalar> literal = uniform_value(b);
  if (!literal || literal->to_double() == 0) {
    exponent = select(binary(BinaryOp::bit_and, is_zero(a), is_zero(b)), like(b, 1), exponent);
  }
  Value slope = b * binary(BinaryOp::pow, a, exponent);
  if ((literal && literal->to_double() >= 1) || !comes_from_squares(a)) return slope;
  const Value is_root = binary(BinaryOp::bit_and, compare(CompareOp::greater, b, like(b, 0)),
                               compare(CompareOp::less, b, like(b, 1)));
  return select(binary(BinaryOp::bit_and, is_root, is_zero(a)), like(a, 0), slope);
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
    case BinaryOp::mul: return guarded_mul(d, b);
    case BinaryOp::div: return guarded_div(d, b);
    case BinaryOp::pow: return guarded_mul(d, power_slope(a, b));
    case BinaryOp::max: return share(d, a, CompareOp::less, b);
    case BinaryOp::min: return share(d, a, CompareOp::greater, b);
    default: return d;  // add, sub and rem
  }
}

Tangent through_right(BinaryOp op, const Value& d, const Value& a, const Value& b, const Value& y) {
  switch (op) {
    case BinaryOp::sub: return -d;
    case BinaryOp::div: return guarded_mul(d, -guarded_div(y, b));
    case BinaryOp::rem: return guarded_mul(d, unary(UnaryOp::round, (y - a) / b));
    case BinaryOp::pow:
      return guarded_mul(d, y * unary(UnaryOp::log, select(is_zero(a), like(a, 1), a)));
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
    case UnaryOp::abs: return guarded_mul(d, is(CompareOp::greater) - is(CompareOp::less));
    case UnaryOp::sqrt: return guarded_div(d, root_divisor(x, y));
    case UnaryOp::exp: return guarded_mul(d, y);
    case UnaryOp::log: return guarded_div(d, x);
    case UnaryOp::tanh: return guarded_mul(d, like(y, 1) - y * y);
    case UnaryOp::erf:
      return guarded_mul(d, unary(UnaryOp::exp, -(x * x)) * like(x, 2 * std::numbers::inv_sqrtpi));
    case UnaryOp::sin: return guarded_mul(d, unary(UnaryOp::cos, x));
    case UnaryOp::cos: return guarded_mul(d, -unary(UnaryOp::sin, x));
    case UnaryOp::tan: return guarded_mul(d, like(y, 1) + y * y);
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
