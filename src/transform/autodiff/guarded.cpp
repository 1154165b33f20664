#include "transform/autodiff/guarded.hpp"

#include <cmath>

#include "ir/build.hpp"
#include "ir/composite.hpp"

namespace plait::transform {
namespace {

using namespace ir;

Value guarded(BinaryOp op, const Value& change, const Value& factor) {
  const std::optional<Scalar> literal = uniform_value(factor);
  if (literal && std::isnormal(literal->to_double())) return binary(op, change, factor);
  const auto body = [&](const std::vector<Value>& x) -> std::vector<Value> {
    const Value zero = like(x[0], 0);
    Value vanishes = compare(CompareOp::equal, x[0], zero);
    if (op == BinaryOp::mul) {
      vanishes = binary(BinaryOp::bit_or, vanishes, compare(CompareOp::equal, x[1], zero));
    }
    return {select(vanishes, zero, binary(op, x[0], x[1]))};
  };
  const char* kind = op == BinaryOp::mul ? guarded_mul_kind : guarded_div_kind;
  return composite(kind, {change, broadcast_to(factor, change.shape())}, body).front();
}

}  // namespace

Value guarded_mul(const Value& change, const Value& slope) {
  return guarded(BinaryOp::mul, change, slope);
}

Value guarded_div(const Value& change, const Value& divisor) {
  return guarded(BinaryOp::div, change, divisor);
}

std::optional<BinaryOp> guarded_op(const Node& node) {
  const auto* op = node.as<Composite>();
  if (op == nullptr || op->jvp || op->vjp) return std::nullopt;
  if (op->kind == guarded_mul_kind) return BinaryOp::mul;
  if (op->kind == guarded_div_kind) return BinaryOp::div;
  return std::nullopt;
}

}  // namespace plait::transform
