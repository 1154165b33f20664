// Functions of each element by itself.

#include <plait/ops/math.hpp>

#include <array>

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

struct UnaryFunction {
  const char* name;
  Tensor (*apply)(const Tensor&, Where);
  const char* doc;
};

struct BinaryFunction {
  const char* name;
  Tensor (*apply)(const Operand&, const Operand&);
  const char* doc;
};

Tensor unchanged(const Tensor& x, Where /*where*/) { return x; }
Tensor negated(const Tensor& x, Where /*where*/) { return -Operand(x); }
Tensor inverted(const Tensor& x, Where /*where*/) { return ~Operand(x); }

Tensor as_bool(const Operand& x) { return as_dtype(as_tensor(x), DType::boolean); }
std::pair<Tensor, Tensor> both_as_bool(const Operand& a, const Operand& b) {
  return {as_bool(a), as_bool(b)};
}

// clang-format off
constexpr auto float_functions = std::to_array<UnaryFunction>({
    {"acos", plait::acos, "The inverse cosine, from 0 to pi."},
    {"acosh", plait::acosh, "The inverse hyperbolic cosine."},
    {"asin", plait::asin, "The inverse sine, from -pi/2 to pi/2."},
    {"asinh", plait::asinh, "The inverse hyperbolic sine."},
    {"atan", plait::atan, "The inverse tangent, from -pi/2 to pi/2."},
    {"atanh", plait::atanh, "The inverse hyperbolic tangent."},
    {"cos", plait::cos, "The cosine of an angle in radians."},
    {"cosh", plait::cosh, "The hyperbolic cosine."},
    {"erf", plait::erf, "The error function."},
    {"exp", plait::exp, "`e ** x`."},
    {"expm1", plait::expm1, "`exp(x) - 1`, without the cancellation near 0."},
    {"gelu", plait::gelu, "The Gaussian error linear unit, in its exact form with `erf`."},
    {"log", plait::log, "The natural logarithm."},
    {"log10", plait::log10, "The logarithm to the base 10."},
    {"log1p", plait::log1p, "`log(1 + x)`, without the cancellation near 0."},
    {"log2", plait::log2, "The logarithm to the base 2."},
    {"reciprocal", plait::reciprocal, "`1 / x`."},
    {"sigmoid", plait::sigmoid, "`1 / (1 + exp(-x))`."},
    {"silu", plait::silu, "`x * sigmoid(x)`."},
    {"sin", plait::sin, "The sine of an angle in radians."},
    {"sinh", plait::sinh, "The hyperbolic sine."},
    {"softplus", plait::softplus, "`log(1 + exp(x))`, without overflow."},
    {"sqrt", plait::sqrt, "The square root."},
    {"tan", plait::tan, "The tangent of an angle in radians."},
    {"tanh", plait::tanh, "The hyperbolic tangent."},
});

constexpr auto exact_functions = std::to_array<UnaryFunction>({
    {"abs", plait::abs, "The absolute value."},
    {"bitwise_invert", inverted, "`~x`, of integers or bools."},
    {"ceil", plait::ceil, "Rounds up."},
    {"conj", unchanged, "`x` itself, since every dtype is real."},
    {"detach", plait::detach, "Stops gradients: `x`, as a constant for `grad` and `jvp`."},
    {"floor", plait::floor, "Rounds down."},
    {"isfinite", plait::isfinite, "Whether each element is neither infinite nor NaN."},
    {"isinf", plait::isinf, "Whether each element is infinite."},
    {"isnan", plait::isnan, "Whether each element is NaN."},
    {"negative", negated, "`-x`."},
    {"positive", unchanged, "`+x`."},
    {"real", unchanged, "`x` itself, since every dtype is real."},
    {"relu", plait::relu, "`maximum(x, 0)`."},
    {"round", plait::round, "Rounds to the nearest whole number, and a half to the even one."},
    {"sign", plait::sign, "-1, 0 or 1; NaN for NaN."},
    {"signbit", plait::signbit, "Whether each element is negative, or is -0."},
    {"square", plait::square, "`x * x`."},
    {"trunc", plait::trunc, "Rounds towards 0."},
});

constexpr auto bool_functions = std::to_array<UnaryFunction>({
    {"logical_not", inverted, "Whether each element is false, or zero."},
});

constexpr auto promoting_pairs = std::to_array<BinaryFunction>({
    {"add", plait::operator+, "`x1 + x2`."},
    {"bitwise_and", plait::operator&, "`x1 & x2`, of integers or bools."},
    {"bitwise_left_shift", plait::operator<<, "`x1 << x2`, of integers."},
    {"bitwise_or", plait::operator|, "`x1 | x2`, of integers or bools."},
    {"bitwise_right_shift", plait::operator>>, "`x1 >> x2`, of integers. It keeps the sign."},
    {"bitwise_xor", plait::operator^, "`x1 ^ x2`, of integers or bools."},
    {"equal", plait::operator==, "`x1 == x2`."},
    {"floor_divide", plait::floor_divide, "`x1 // x2`: the quotient, rounded down."},
    {"greater", plait::operator>, "`x1 > x2`."},
    {"greater_equal", plait::operator>=, "`x1 >= x2`."},
    {"less", plait::operator<, "`x1 < x2`."},
    {"less_equal", plait::operator<=, "`x1 <= x2`."},
    {"maximum", plait::maximum, "The greater of the two; NaN if either is."},
    {"minimum", plait::minimum, "The lesser of the two; NaN if either is."},
    {"multiply", plait::operator*, "`x1 * x2`."},
    {"not_equal", plait::operator!=, "`x1 != x2`."},
    {"pow", plait::pow, "`x1 ** x2`."},
    {"remainder", plait::remainder, "`x1 % x2`, which has the sign of `x2`."},
    {"subtract", plait::operator-, "`x1 - x2`."},
});

constexpr auto float_pairs = std::to_array<BinaryFunction>({
    {"atan2", plait::atan2, "The angle of the point (`x2`, `x1`), from -pi to pi."},
    {"copysign", plait::copysign, "The magnitude of `x1`, with the sign of `x2`."},
    {"divide", plait::operator/, "`x1 / x2`. Integers give float32."},
    {"hypot", plait::hypot, "`sqrt(x1 * x1 + x2 * x2)`, without overflow."},
    {"logaddexp", plait::logaddexp, "`log(exp(x1) + exp(x2))`, without overflow."},
    {"nextafter", plait::nextafter, "The neighbour of `x1` on the side of `x2`."},
});

constexpr auto bool_pairs = std::to_array<BinaryFunction>({
    {"logical_and", plait::operator&, "Whether both are true."},
    {"logical_or", plait::operator|, "Whether either is true."},
    {"logical_xor", plait::operator^, "Whether just one is true."},
});
// clang-format on

void define_unary(nb::module_& module, std::span<const UnaryFunction> rows,
                  Tensor (*prepare)(const Operand&)) {
  for (const UnaryFunction& row : rows) {
    const auto call = [apply = row.apply, prepare](const Operand& x) {
      return apply(prepare(x), Where::current());
    };
    module.def(row.name, call, "x"_a, row.doc);
  }
}

void define_binary(nb::module_& module, std::span<const BinaryFunction> rows,
                   std::pair<Tensor, Tensor> (*prepare)(const Operand&, const Operand&)) {
  for (const BinaryFunction& row : rows) {
    const auto call = [apply = row.apply, prepare](const Operand& a, const Operand& b) {
      const auto [x, y] = prepare(a, b);
      return apply(x, y);
    };
    module.def(row.name, call, "x1"_a, "x2"_a, row.doc);
  }
}

Tensor choose(const Operand& condition, const Operand& a, const Operand& b) {
  const auto [x, y] = promoted(a, b);
  return select(as_bool(condition), x, y);
}

/// A bound of a wider dtype is compared in that, so that it does not wrap.
Tensor clip(const Tensor& x, const std::optional<Operand>& lowest,
            const std::optional<Operand>& highest) {
  const DType dtype =
      result_dtype(std::array<Operand, 3>{x, lowest.value_or(x), highest.value_or(x)});
  Tensor y = as_dtype(x, dtype);
  if (lowest && highest) {
    y = clamp(y, as_dtype(*lowest, dtype), as_dtype(*highest, dtype));
  } else if (lowest) {
    y = maximum(y, as_dtype(*lowest, dtype));
  } else if (highest) {
    y = minimum(y, as_dtype(*highest, dtype));
  }
  return kind_of(dtype) == kind_of(x.dtype()) ? as_dtype(y, x.dtype()) : y;
}

}  // namespace

void define_elementwise(nb::module_& module) {
  define_unary(module, float_functions, as_float);
  define_unary(module, exact_functions, as_tensor);
  define_unary(module, bool_functions, as_bool);
  define_binary(module, promoting_pairs, promoted);
  define_binary(module, float_pairs, promoted_to_float);
  define_binary(module, bool_pairs, both_as_bool);
  for (const char* name : {"select", "where"}) {
    module.def(name, choose, "condition"_a, "x1"_a, "x2"_a,
               "`x1` where the condition holds, and `x2` elsewhere.");
  }
  for (const char* name : {"clamp", "clip"}) {
    module.def(name, clip, "x"_a, "min"_a = nb::none(), "max"_a = nb::none(),
               "`x`, limited to the range from `min` to `max`. NaN in any of them gives NaN.");
  }
}

}  // namespace plait::python
