// Elementwise arithmetic, logic, comparisons and casts.

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"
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
  const Value& x = call.float_input(0);
  return cast(formula(widen(x)), x.dtype());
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

/// A large integer would lose its last bit, and with it the sign of a power.
bool fits_f32(const Value& x) {
  if (x.dtype() == DType::f32 || byte_size(x.dtype()) < 4) return true;
  const std::optional<Scalar> value = uniform_value(x);
  return value && cast(*value, DType::f32).to_double() == value->to_double();
}

/// The exponent may have another dtype than the base, which is the result's.
Value power(Call& call) {
  const Value& base = call.input(0);
  const Value& exponent = call.input(1);
  DType dtype = DType::f64;
  if (base.dtype() == exponent.dtype()) {
    dtype = base.dtype();
  } else if (!is_float(base.dtype()) && !is_float(exponent.dtype())) {
    dtype = DType::i64;
  } else if (is_float(base.dtype()) && fits_f32(exponent)) {
    dtype = widened(base.dtype());
  }
  return cast(binary(BinaryOp::pow, cast(base, dtype), cast(exponent, dtype)), base.dtype());
}

Value modulo(Call& call) {
  const Value& divisor = call.input(1);
  Value remainder = binary(BinaryOp::rem, call.input(0), divisor);
  if (call.flag("fmod") || is_unsigned_integer(divisor.dtype())) return remainder;
  const Value has_other_sign =
      ((remainder < 0) & (divisor > 0)) | ((remainder > 0) & (divisor < 0));
  Value result = select(has_other_sign, remainder + divisor, remainder);
  if (!is_float(divisor.dtype())) return result;
  return select(equal(result, 0), select(divisor < 0, like(result, -0.0), like(result, 0)), result);
}

Value bit_shift(Call& call) {
  if (call.text("direction").empty()) fail("direction must be LEFT or RIGHT, but is empty");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const Value& x = call.input(0);
  const Value& count = call.input(1);
  if (left || !is_signed_integer(x.dtype())) {
    return binary(left ? BinaryOp::shift_left : BinaryOp::shift_right, x, count);
  }
  // A count out of range leaves the sign in every bit, where the primitive would give 0.
  const auto most = static_cast<double>(8 * byte_size(x.dtype()) - 1);
  return binary(BinaryOp::shift_right, x, select(count < 0, like(count, most), min(count, most)));
}

Value sign(Call& call) {
  const Value& x = call.input(0);
  const Value zero_or_nan = is_float(x.dtype()) ? floor(x) : x;  // Unlike `x`, it has no slope.
  return select(x > 0, like(x, 1), select(x < 0, like(x, -1), zero_or_nan));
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
  if (call.opset() < 11) {
    constexpr double highest = std::numeric_limits<float>::max();
    return min(max(x, call.real("min", -highest)), call.real("max", highest));
  }
  if (const auto lowest = call.optional_input(1)) x = max(x, single(*lowest));
  if (const auto highest = call.optional_input(2)) x = min(x, single(*highest));
  return x;
}

Value cast_to(Call& call, DType dtype) {
  // These concern only 8-bit floats.
  call.ignore("saturate");
  call.ignore("round_mode");
  return cast(call.input(0), dtype);
}

Value cast_like(Call& call) {
  if (holds_nibbles(call.input(1))) fail("a cast to 4-bit integers is not supported");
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
      {"Acos", float_op<ir::acos>},
      {"Acosh", float_op<ir::acosh>},
      {"Add", binary_op<BinaryOp::add>},
      {"And", binary_op<BinaryOp::bit_and>},
      {"Asin", float_op<ir::asin>},
      {"Asinh", float_op<ir::asinh>},
      {"Atan", float_op<ir::atan>},
      {"Atanh", float_op<ir::atanh>},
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
      {"Cosh", float_op<ir::cosh>},
      {"Div", binary_op<BinaryOp::div>},
      {"Equal", compare_op<CompareOp::equal>},
      {"Erf", unary_op<UnaryOp::erf>},
      {"Exp", unary_op<UnaryOp::exp>},
      {"Expm1", float_op<ir::expm1>},
      {"Floor", unary_op<UnaryOp::floor>},
      {"Greater", compare_op<CompareOp::greater>},
      {"GreaterOrEqual", compare_op<CompareOp::greater_equal>},
      {"IsInf", is_inf},
      {"IsNaN", [](Call& call) { return is_nan(call.input(0)); }},
      {"Less", compare_op<CompareOp::less>},
      {"LessOrEqual", compare_op<CompareOp::less_equal>},
      {"Log", unary_op<UnaryOp::log>},
      {"Log1p", float_op<ir::log1p>},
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
      {"Sign", sign},
      {"Sin", unary_op<UnaryOp::sin>},
      {"Sinh", float_op<ir::sinh>},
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
