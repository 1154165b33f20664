#include "formats/onnx/export/arithmetic.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace plait::onnx::writer {
namespace {

int bits_in(DType dtype) { return 8 * static_cast<int>(byte_size(dtype)); }

DType unsigned_dtype(DType dtype) {
  if (!is_signed_integer(dtype)) return dtype;
  return static_cast<DType>(static_cast<int>(dtype) - static_cast<int>(DType::i8) +
                            static_cast<int>(DType::u8));
}

Var operator+(const Var& a, const Var& b) { return operate("Add", {a, b}); }
Var operator-(const Var& a, const Var& b) { return operate("Sub", {a, b}); }
Var operator*(const Var& a, const Var& b) { return operate("Mul", {a, b}); }
Var operator&(const Var& a, const Var& b) { return operate("BitwiseAnd", {a, b}); }
Var operator^(const Var& a, const Var& b) { return operate("BitwiseXor", {a, b}); }
Var operator>>(const Var& a, const Var& b) {
  return operate("BitShift", {a, b}, {{"direction", "RIGHT"}});
}
Var equals(const Var& x, double value) { return test("Equal", {x, like(x, value)}); }
Var sign_bit(const Var& x) { return x.graph->literal(traits(DType::i64).lowest); }

/// ONNX Runtime has no `Erf` for f64. This is Taylor's series about the nearest of evenly spaced
/// knots, whose derivatives are Hermite's polynomials times a Gaussian.
Var erf_of_f64(const Var& x) {
  constexpr int knots_in_a_unit = 16;
  constexpr int reach = 6;  // From there on, erf rounds to 1.
  constexpr int terms = 12;
  std::array<std::vector<double>, terms> tables;
  for (int i = -reach * knots_in_a_unit; i <= reach * knots_in_a_unit; ++i) {
    const double knot = static_cast<double>(i) / knots_in_a_unit;
    tables[0].push_back(std::erf(knot));
    double factor = 2 * std::numbers::inv_sqrtpi * std::exp(-knot * knot);
    double before = 0;
    double hermite = 1;
    for (int n = 1; n < terms; ++n) {
      tables.at(n).push_back(factor * hermite);
      factor /= -(n + 1);
      before = std::exchange(hermite, 2 * knot * hermite - 2 * (n - 1) * before);
    }
  }
  const Var near = operate("Min", {operate("Max", {x, like(x, -reach)}), like(x, reach)});
  const Var steps = operate("Round", {near * like(x, knots_in_a_unit)});
  const Var offset = near - steps * like(x, 1.0 / knots_in_a_unit);
  const Var knots = cast(steps + like(x, reach * knots_in_a_unit), DType::i64);
  const auto coefficient = [&](int n) {
    const Var table = x.graph->literal(Array::from(tables.at(n), {std::ssize(tables.at(n))}));
    return operate("Gather", {table, knots});
  };
  Var total = coefficient(terms - 1);
  for (int n = terms - 1; n-- > 0;) total = total * offset + coefficient(n);
  return total;
}

Var float_unary(UnaryOp op, const Var& x) {
  constexpr std::array names = {"Neg", "Abs", "",     "Floor", "Ceil", "Round", "Sqrt",
                                "Exp", "Log", "Tanh", "Erf",   "Sin",  "Cos",   "Tan"};
  if (x.dtype == DType::f64 && op == UnaryOp::erf) return erf_of_f64(x);
  if (x.dtype == DType::f64 && op == UnaryOp::tan) {
    return operate("Div", {operate("Sin", {x}), operate("Cos", {x})});
  }
  return operate(names.at(static_cast<std::size_t>(op)), {x});
}

/// Dividing by 0 is an error in ONNX Runtime, and so may dividing by -1 be.
Var integer_division(BinaryOp op, const Var& a, const Var& b, std::optional<Scalar> known) {
  const bool is_signed = is_signed_integer(b.dtype);
  const auto by = [&](const Var& divisor) {
    if (op == BinaryOp::div) return operate("Div", {a, divisor});
    // `Mod` has the divisor's sign, or else goes through f64.
    return is_signed ? a - operate("Div", {a, divisor}) * divisor : operate("Mod", {a, divisor});
  };
  if (known && known->bits() != 0 && (!is_signed || known->to_integer() != -1)) return by(b);
  const Var is_odd_one = is_signed ? operate("Or", {equals(b, 0), equals(b, -1)}) : equals(b, 0);
  const Var result = by(select(is_odd_one, like(b, 1), b));
  return op == BinaryOp::div ? result * select(is_odd_one, b, like(b, 1)) : result;
}

/// By squaring: `Pow` goes through f64.
Var integer_power(const Var& a, const Var& b, std::optional<Scalar> known) {
  Var square = a;
  if (known && known->to_integer() > 0) {
    std::optional<Var> product;
    for (std::uint64_t rest = known->bits(); rest != 0; rest >>= 1) {
      if ((rest & 1) != 0) product = product ? *product * square : square;
      square = square * square;
    }
    return product.value();
  }
  const Var one = like(a, 1);
  const Var bits = convert(b, unsigned_dtype(b.dtype));
  Var product = one;
  for (int i = 0; i < bits_in(b.dtype); ++i) {
    const Var bit = convert((bits >> like(bits, i)) & like(bits, 1), a.dtype);
    product = product * (bit * (square - one) + one);
    square = square * square;
  }
  if (!is_signed_integer(a.dtype)) return product;
  const Var is_unit = operate("Or", {equals(a, 1), equals(a, -1)});
  const Var is_whole = operate("Or", {is_unit, test("GreaterOrEqual", {b, like(b, 0)})});
  return product * convert(is_whole, a.dtype);
}

/// `BitShift` takes unsigned dtypes, and says nothing of counts beyond their width.
Var shift(BinaryOp op, const Var& a, const Var& b, std::optional<Scalar> known) {
  const int width = bits_in(a.dtype);
  const Var x = convert(a, unsigned_dtype(a.dtype));
  const Var given = convert(b, x.dtype);
  const bool fits = known && known->bits() < static_cast<std::uint64_t>(width);
  const Var count = fits ? given : given & like(x, width - 1);
  Var y;
  if (op == BinaryOp::shift_left) {
    y = operate("BitShift", {x, count}, {{"direction", "LEFT"}});
  } else if (is_signed_integer(a.dtype)) {
    const Var signs = like(x, 0) - (x >> like(x, width - 1));
    y = ((x ^ signs) >> count) ^ signs;
  } else {
    y = x >> count;
  }
  if (!fits) y = y * convert(test("Less", {given, like(x, width)}), x.dtype);
  return convert(y, a.dtype);
}

Var saturating_cast(const Var& x, DType dtype) {
  const Traits ends = traits(dtype);
  const Var limit = like(x, std::ldexp(1, bits_in(dtype) - (is_signed_integer(dtype) ? 1 : 0)));
  const Var raised = operate("Max", {x, like(x, ends.lowest.to_double())});
  const Var inside = select(test("Less", {x, limit}), raised, like(x, 0));
  return select(test("GreaterOrEqual", {x, limit}), x.graph->literal(ends.highest),
                convert(inside, dtype));
}

/// ONNX Runtime goes to f16 and bf16 by way of f32, which may round onto a tie. Such a value is
/// moved a step back toward `x`, an f64.
Var rounded_once(const Var& x, DType dtype) {
  const auto rounded = [&](const Var& v) { return widen(convert(v, dtype)); };
  const Var near = convert(x, DType::f32);
  const Var mirrored = near + (near - rounded(near));
  const Vars sizes = {operate("Abs", {x}), operate("Abs", {convert(near, DType::f64)})};
  const Var direction =
      convert(test("Greater", sizes), DType::f32) - convert(test("Less", sizes), DType::f32);
  const Var is_tie = convert(test("Equal", {rounded(mirrored), mirrored}), DType::f32);
  const Var step = direction * is_tie * like(near, traits(DType::f32).epsilon);
  return convert(near * (step + like(near, 1)), dtype);
}

}  // namespace

Var operate(const std::string& type, const Vars& inputs, Attributes attributes) {
  return inputs[0].graph->add(type, inputs[0].dtype, inputs, std::move(attributes));
}

Var test(const std::string& type, const Vars& inputs) {
  return inputs[0].graph->add(type, DType::boolean, inputs);
}

Var convert(const Var& x, DType dtype) {
  if (x.dtype == dtype) return x;
  return x.graph->add("Cast", dtype, {x}, {{"to", data_type_of(dtype)}});
}

Var like(const Var& x, double value) {
  return x.graph->literal(Scalar::from_double(x.dtype, value));
}

DType common_dtype(DType dtype) {
  if (is_float(dtype)) return widened(dtype);
  if (dtype == DType::boolean || dtype == DType::u8) return DType::u8;
  return byte_size(dtype) < 4 || dtype == DType::i32 ? DType::i32 : DType::i64;
}

Var widen(const Var& x) { return convert(x, widened(x.dtype)); }

Var to_ordered(const Var& x) {
  const Var common = convert(x, common_dtype(x.dtype));
  return x.dtype == DType::u64 ? common ^ sign_bit(x) : common;
}

Var from_ordered(const Var& x, DType dtype) {
  return convert(dtype == DType::u64 ? x ^ sign_bit(x) : x, dtype);
}

Var unary(UnaryOp op, const Var& x) {
  if (is_float(x.dtype)) return convert(float_unary(op, widen(x)), x.dtype);
  switch (op) {
    case UnaryOp::neg: return is_signed_integer(x.dtype) ? operate("Neg", {x}) : like(x, 0) - x;
    case UnaryOp::abs: return operate("Abs", {x});
    case UnaryOp::bit_not: return operate(x.dtype == DType::boolean ? "Not" : "BitwiseNot", {x});
    case UnaryOp::floor:
    case UnaryOp::ceil:
    case UnaryOp::round: return x;
    case UnaryOp::tanh: {
      // From here on it rounds to 1 in f64; ONNX Runtime's does so earlier.
      constexpr double reach = 20;
      const Var wide = convert(x, DType::f64);
      const Var is_far = test("GreaterOrEqual", {operate("Abs", {wide}), like(wide, reach)});
      return convert(operate("Sign", {wide}) * convert(is_far, DType::f64), x.dtype);
    }
    default: return saturating_cast(float_unary(op, convert(x, DType::f64)), x.dtype);
  }
}

Var binary(BinaryOp op, const Var& a, const Var& b, std::optional<Scalar> known) {
  using enum BinaryOp;
  constexpr std::array names = {"Add", "Sub", "Mul",        "Div",       "Mod",       "Pow",
                                "Max", "Min", "BitwiseAnd", "BitwiseOr", "BitwiseXor"};
  const DType dtype = a.dtype;
  if (dtype == DType::boolean) {
    return operate(op == bit_xor ? "Xor" : op == max || op == bit_or ? "Or" : "And", {a, b});
  }
  if (is_integer(dtype)) {
    if (op == div || op == rem) return integer_division(op, a, b, known);
    if (op == pow) return integer_power(a, b, known);
    if (op == shift_left || op == shift_right) return shift(op, a, b, known);
  }
  const bool is_short_extreme = (op == max || op == min) && byte_size(dtype) == 2;
  const DType inner = is_short_extreme ? common_dtype(dtype) : widened(dtype);
  Attributes attributes;
  if (op == rem) attributes.push_back({"fmod", 1});
  const char* const name = names.at(static_cast<std::size_t>(op));
  return convert(operate(name, {convert(a, inner), convert(b, inner)}, attributes), dtype);
}

Var compare(CompareOp op, const Var& a, const Var& b) {
  constexpr std::array names = {"Equal",       "Equal",   "Less",
                                "LessOrEqual", "Greater", "GreaterOrEqual"};
  if (op == CompareOp::not_equal && a.id == b.id && is_float(a.dtype)) {
    return test("IsNaN", {widen(a)});
  }
  const DType inner = a.dtype == DType::boolean ? DType::u8 : widened(a.dtype);
  const Var result =
      test(names.at(static_cast<std::size_t>(op)), {convert(a, inner), convert(b, inner)});
  return op == CompareOp::not_equal ? operate("Not", {result}) : result;
}

Var select(const Var& condition, const Var& a, const Var& b) {
  const DType inner = common_dtype(a.dtype);
  return convert(a.graph->add("Where", inner, {condition, convert(a, inner), convert(b, inner)}),
                 a.dtype);
}

Var cast(const Var& x, DType dtype) {
  if (is_float(x.dtype) && is_integer(dtype)) return saturating_cast(widen(x), dtype);
  const bool is_long_integer = is_integer(x.dtype) && byte_size(x.dtype) >= 4;
  if ((x.dtype == DType::f64 && widened(dtype) != dtype) ||
      (is_long_integer && dtype == DType::bf16)) {
    return rounded_once(convert(x, DType::f64), dtype);
  }
  return convert(dtype == DType::boolean ? widen(x) : x, dtype);
}

Var bitcast(const Var& x, DType dtype) {
  if (is_integer(x.dtype) && is_integer(dtype)) return convert(x, dtype);
  x.graph->needed_opset = bit_cast_opset;
  return x.graph->add("BitCast", dtype, {x}, {{"to", data_type_of(dtype)}});
}

Var passing_nan(const Var& y, const Var& x, const std::function<Var(const Var&)>& any) {
  if (!is_float(x.dtype)) return y;
  const Var met = any(convert(test("IsNaN", {x}), DType::u8));
  return select(convert(met, DType::boolean), like(y, std::numeric_limits<double>::quiet_NaN()), y);
}

}  // namespace plait::onnx::writer
