#include "optimize/algorithms/shorten_formulas.hpp"

#include "ops/formula.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using namespace ops::notation;
using ir::Value;

bool computes_in_f32(const Value& x) { return widened(x.dtype()) == DType::f32; }

/// With e = exp(-|x|) and s = e / (2 + e), log(1 + e) = 2 atanh(s), where s is at most 1/3.
Value short_softplus(const Value& x) {
  constexpr int terms = 7;
  const Value e = exp(-abs(x));
  const Value twice = e / (e * 0.5 + 1);
  const Value square = twice * twice;
  const auto coefficient = [](int k) { return 1.0 / ((2 * k + 1) << (2 * k)); };
  Value sum = like(x, coefficient(terms - 1));
  for (int k = terms - 1; k-- > 0;) sum = sum * square + coefficient(k);
  return max(x, 0) + twice * sum;
}

Value tanh_of_softplus(const Value& x) {
  constexpr double saturated = 20;
  const Value e = exp(min(x, saturated));
  const Value n = e * (e + 2);
  return n / (n + 2);
}

/// The number that all of `x` is. One in f16 has been widened, and that is not folded yet.
std::optional<Scalar> exponent_of(Value x) {
  while (is_view(x.node->op())) x = Value(x.operand(0));
  const bool is_widened = x.as<ir::Cast>() != nullptr && x.dtype() == widened(x.operand(0).dtype());
  return ir::uniform_value(is_widened ? x.operand(0) : x);
}

/// For an exponent that is a few quarters.
rewrite::Replacement power_by_roots(const Value& x, const Value& exponent) {
  const std::optional<Scalar> given = exponent_of(exponent);
  const double quarters = given ? 4 * given->to_double() : 0;
  if (quarters == -4) return 1 / x;
  // Such a power of -0 is 0, and of minus infinity, infinity.
  Value root = sqrt(select(equal(x, -infinity), like(x, infinity), x + 0));
  if (quarters == 1) return sqrt(root);
  if (quarters == 2) return root;
  if (quarters == -2) return 1 / root;
  if (quarters == 3) return root * sqrt(root);
  if (quarters == 6) return root * abs(x);
  return std::nullopt;
}

}  // namespace

ir::Function shorten_formulas(const ir::Function& f, rewrite::Control& control) {
  using namespace rewrite;
  const Pattern x = any().where(computes_in_f32);
  const Pattern base = any().where([](const Value& v) { return is_float(v.dtype()); });
  const Pattern exponent = any();
  const Pattern softplus = op("softplus", {x});
  // A node is offered to the rules before its users are, so the longer pattern has its own pass.
  const ir::Function g =
      apply_once(f,
                 {{"tanh_of_softplus", unary(UnaryOp::tanh, single_use(softplus)),
                   [&](const Match& match) { return widely(match[x], tanh_of_softplus); }},
                  {"power_by_roots", binary(BinaryOp::pow, base, exponent),
                   [&](const Match& match) {
                     const Replacement power = power_by_roots(widen(match[base]), match[exponent]);
                     return power ? Replacement(cast(*power, match.root().dtype())) : std::nullopt;
                   }}},
                 control);
  return apply_once(g,
                    {{"short_softplus", softplus,
                      [&](const Match& match) { return widely(match[x], short_softplus); }}},
                    control);
}

}  // namespace plait::optimize
