#include "schedule/emit/activations.hpp"

#include <cmath>

#include "ir/build.hpp"
#include "loop/math.hpp"
#include "schedule/index_map.hpp"

namespace plait::schedule {
namespace {

using ir::Value;

/// A factor enters a polynomial's coefficients to the fifth power, which must stay a normal f32.
constexpr double largest_folded_factor = 1024;

struct Multiple {
  Value value;
  double factor = 1;
};

/// `x` as a multiple of one of its operands, by a negation or by a literal.
std::optional<Multiple> as_multiple(const Value& x) {
  const auto* unary = x.as<ir::Unary>();
  if (unary != nullptr && unary->kind == UnaryOp::neg) return Multiple{x.operand(0), -1};
  const auto* op = x.as<ir::Binary>();
  if (op == nullptr || (op->kind != BinaryOp::mul && op->kind != BinaryOp::div)) return {};
  const bool divides = op->kind == BinaryOp::div;
  for (int side = divides ? 1 : 0; side < 2; ++side) {
    const std::optional<Scalar> literal = ir::uniform_value(x.operand(side));
    if (!literal) continue;
    const double factor = divides ? 1 / literal->to_double() : literal->to_double();
    if (std::abs(factor) <= largest_folded_factor &&
        std::abs(factor) >= 1 / largest_folded_factor) {
      return Multiple{x.operand(1 - side), factor};
    }
  }
  return std::nullopt;
}

/// `f(x)`, if `value` is an f32 `1 + f(x)`.
std::optional<Value> term_beside_one(const Value& value) {
  const auto* op = value.as<ir::Binary>();
  if (op == nullptr || op->kind != BinaryOp::add) return std::nullopt;
  for (const int side : {0, 1}) {
    if (value.operand(side).as<ir::Unary>() != nullptr &&
        ir::uniform_value(value.operand(1 - side)) == traits(DType::f32).one) {
      return value.operand(side);
    }
  }
  return std::nullopt;
}

/// Whether `x` is minus an absolute value, or a value less its own row's maximum.
bool is_never_positive(const Value& x) {
  if (const auto* unary = x.as<ir::Unary>()) {
    const auto* inner = x.operand(0).as<ir::Unary>();
    return unary->kind == UnaryOp::neg && inner != nullptr && inner->kind == UnaryOp::abs;
  }
  const auto* difference = x.as<ir::Binary>();
  if (difference == nullptr || difference->kind != BinaryOp::sub) return false;
  const Index index = fresh_index(x.shape());
  const Element peak = look_through_views(x.operand(1), index);
  const auto* op = peak.value.as<ir::Reduce>();
  return op != nullptr && op->kind == BinaryOp::max && peak.value.operand(0) == x.operand(0) &&
         peak.index == ir::pick(index, ir::other_axes(x.rank(), op->axes));
}

}  // namespace

std::optional<Activation> find_activation(const Value& value, bool fast,
                                          const std::function<bool(const Value&)>& is_at_hand) {
  const auto* unary = value.as<ir::Unary>();
  if (unary != nullptr && unary->kind == UnaryOp::exp && value.dtype() == DType::f32 &&
      is_never_positive(value.operand(0))) {
    return Activation{value.operand(0), loop::emit_exp_below_one};
  }
  const std::optional<Value> term = term_beside_one(value);
  if (!term || is_at_hand(*term)) return std::nullopt;
  const UnaryOp op = term->as<ir::Unary>()->kind;
  if (op != UnaryOp::exp && (!fast || (op != UnaryOp::tanh && op != UnaryOp::erf))) return {};

  const Value& argument = term->operand(0);
  std::optional<Multiple> multiple = is_at_hand(argument) ? std::nullopt : as_multiple(argument);
  // Any other factor would skip a rounding.
  if (multiple && !fast && multiple->factor != -1) multiple.reset();
  const double factor = multiple ? multiple->factor : 1;
  return Activation{multiple ? multiple->value : argument,
                    [=](loop::Builder& builder, loop::Register x) {
                      return fast ? emit_fast_one_plus(builder, op, x, factor)
                                  : emit_one_plus_exp(builder, x, factor < 0);
                    }};
}

}  // namespace plait::schedule
