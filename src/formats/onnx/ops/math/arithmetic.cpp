// Elementwise arithmetic, logic, comparisons and casts.

#include "ops/math/arithmetic.hpp"

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/activation.hpp"
#include "ops/math/elementary.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

template <UnaryOp op>
Value unary_op(Call& call) {
  return unary(op, call.input(0));
}

template <BinaryOp op>
Value binary_op(Call& call) {
  const Value& a = call.input(0);
  return binary(op, a, call.input(1));
}

template <CompareOp op>
Value compare_op(Call& call) {
  const Value& a = call.input(0);
  return compare(op, a, call.input(1));
}

template <Value (*formula)(const Value&)>
Value float_op(Call& call) {
  return widely(call.float_input(0), formula);
}

Value combine(Call& call, BinaryOp op, const Values& operands) {
  Value total = operands.front();
  for (std::size_t i = 1; i < operands.size(); ++i) {
    total = call.abbreviated(binary(op, total, operands[i]));
  }
  return total;
}

template <BinaryOp op>
Value variadic_op(Call& call) {
  return combine(call, op, call.all_inputs());
}

Value wide_sum(Call& call) {
  Values operands = call.all_inputs();
  for (Value& operand : operands) operand = widen(operand);
  return combine(call, BinaryOp::add, operands);
}

Value mean(Call& call) {
  const auto count = static_cast<double>(call.all_inputs().size());
  return cast(wide_sum(call) / count, call.float_input(0).dtype());
}

Value power(Call& call) {
  const Value& base = call.input(0);
  return ops::power(base, call.input(1));
}

Value modulo(Call& call) {
  const Value& divisor = call.input(1);
  const Value& x = call.input(0);
  return call.flag("fmod") ? binary(BinaryOp::rem, x, divisor) : ops::floor_remainder(x, divisor);
}

Value bit_shift(Call& call) {
  if (call.text("direction").empty()) fail("direction must be LEFT or RIGHT, but is empty");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const Value& x = call.input(0);
  const Value& count = call.input(1);
  return left ? binary(BinaryOp::shift_left, x, count) : ops::shift_right(x, count);
}

Value is_inf(Call& call) {
  const Value& x = call.float_input(0);
  Value found = ir::full(x.shape(), traits(DType::boolean).zero);
  if (call.flag("detect_positive", true)) found = equal(x, infinity);
  if (call.flag("detect_negative", true)) found = found | equal(x, -infinity);
  return found;
}

Value clip(Call& call) {
  Value x = call.input(0);
  const auto bound = [&](int input, const char* name, double otherwise) -> std::optional<Value> {
    if (call.opset() < 11) return like(x, call.real(name, otherwise));
    const auto given = call.optional_input(input);
    return given ? std::optional(single(*given)) : std::nullopt;
  };
  constexpr double largest = std::numeric_limits<float>::max();
  const std::optional<Value> lowest = bound(1, "min", -largest);
  const std::optional<Value> highest = bound(2, "max", largest);
  const auto is = [&](const std::optional<Value>& given, double number) {
    return given && ir::uniform_value(*given) == Scalar::from_double(x.dtype(), number);
  };
  if (is_float(x.dtype()) && is(lowest, 0) && is(highest, 6)) {
    return ops::relu6(x, broadcast_to(*lowest, x.shape()), broadcast_to(*highest, x.shape()));
  }
  if (lowest) x = max(x, *lowest);
  return highest ? min(x, *highest) : x;
}

Value cast_to(Call& call, DType dtype) {
  // These concern only 8-bit floats.
  call.ignore("saturate");
  call.ignore("round_mode");
  return cast(call.input(0), dtype);
}

Value cast_like(Call& call) {
  if (ops::holds_nibbles(call.input(1))) fail("a cast to 4-bit integers is not supported");
  return cast_to(call, call.input(1).dtype());
}

Value bit_cast(Call& call) {
  const Value& x = call.input(0);
  const DType dtype = to_dtype(call.integer("to"));
  return bitcast(x.dtype() == DType::boolean && dtype != x.dtype() ? cast(x, DType::u8) : x, dtype);
}

Value where(Call& call) { return select(call.input(0), call.input(1), call.input(2)); }

Value reciprocal(const Value& x) { return 1 / x; }

}  // namespace

OpRows arithmetic_ops() {
  return {
      {"Abs", unary_op<UnaryOp::abs>},
      {"Acos", float_op<ops::acos>},
      {"Acosh", float_op<ops::acosh>},
      {"Add", binary_op<BinaryOp::add>},
      {"And", binary_op<BinaryOp::bit_and>},
      {"Asin", float_op<ops::asin>},
      {"Asinh", float_op<ops::asinh>},
      {"Atan", float_op<ops::atan>},
      {"Atanh", float_op<ops::atanh>},
      {"BitCast", bit_cast},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary_op<BinaryOp::bit_and>},
      {"BitwiseNot", unary_op<UnaryOp::bit_not>},
      {"BitwiseOr", binary_op<BinaryOp::bit_or>},
      {"BitwiseXor", binary_op<BinaryOp::bit_xor>},
      {"Cast", [](Call& call) { return cast_to(call, to_dtype(call.integer("to"))); }},
      {"CastLike", cast_like},
      {"Ceil", unary_op<UnaryOp::ceil>},
      {"Clip", clip},
      {"Cos", unary_op<UnaryOp::cos>},
      {"Cosh", float_op<ops::cosh>},
      {"Div", binary_op<BinaryOp::div>},
      {"Equal", compare_op<CompareOp::equal>},
      {"Erf", unary_op<UnaryOp::erf>},
      {"Exp", unary_op<UnaryOp::exp>},
      {"Expm1", float_op<ops::expm1>},
      {"Floor", unary_op<UnaryOp::floor>},
      {"Greater", compare_op<CompareOp::greater>},
      {"GreaterOrEqual", compare_op<CompareOp::greater_equal>},
      {"IsInf", is_inf},
      {"IsNaN", [](Call& call) { return is_nan(call.input(0)); }},
      {"Less", compare_op<CompareOp::less>},
      {"LessOrEqual", compare_op<CompareOp::less_equal>},
      {"Log", unary_op<UnaryOp::log>},
      {"Log1p", float_op<ops::log1p>},
      {"Max", variadic_op<BinaryOp::max>},
      {"Mean", mean},
      {"Min", variadic_op<BinaryOp::min>},
      {"Mod", modulo},
      {"Mul", binary_op<BinaryOp::mul>},
      {"Neg", unary_op<UnaryOp::neg>},
      {"Not", unary_op<UnaryOp::bit_not>},
      {"Or", binary_op<BinaryOp::bit_or>},
      {"Pow", power},
      {"Reciprocal", float_op<reciprocal>},
      {"Round", unary_op<UnaryOp::round>},
      {"Sign", [](Call& call) { return ops::sign(call.input(0)); }},
      {"Sin", unary_op<UnaryOp::sin>},
      {"Sinh", float_op<ops::sinh>},
      {"Sqrt", unary_op<UnaryOp::sqrt>},
      {"Sub", binary_op<BinaryOp::sub>},
      {"Sum", [](Call& call) { return cast(wide_sum(call), call.input(0).dtype()); }},
      {"Tan", unary_op<UnaryOp::tan>},
      {"Tanh", unary_op<UnaryOp::tanh>},
      {"Where", where},
      {"Xor", binary_op<BinaryOp::bit_xor>},
  };
}

}  // namespace plait::onnx
