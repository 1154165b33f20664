// Elementwise functions that are formulas of the primitives.

#include <plait/ops/math.hpp>

#include "ops/formula.hpp"
#include "ops/layers/activation.hpp"
#include "ops/math/arithmetic.hpp"
#include "ops/math/elementary.hpp"
#include "ops/math/float_bits.hpp"
#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

using OfOne = Value (*)(const Value&);
using OfTwo = Value (*)(const Value&, const Value&);

/// `formula` gets f32 or f64.
Tensor of_floats(const Site& site, const Tensor& x, OfOne formula) {
  site.require_float({"the operand", x});
  return each(x, site.where, [&](const Value& v) { return ops::widely(v, formula); });
}

Tensor of_numbers(const Site& site, const Tensor& x, OfOne formula) {
  require_number(site, {"the operand", x});
  return each(x, site.where, formula);
}

template <UnaryOp op>
Value unary_primitive(const Value& x) {
  return ir::unary(op, x);
}

template <BinaryOp op>
Value binary_primitive(const Value& a, const Value& b) {
  return ir::binary(op, a, b);
}

template <OfTwo formula>
Value rounding_once(const Value& a, const Value& b) {
  return ir::cast(formula(ops::widen(a), ops::widen(b)), a.dtype());
}

constexpr ElementwiseRow floats_only = {.name = "", .takes_integers = false};

/// `takes` says which dtypes.
Tensor of_two(std::string_view op, const ElementwiseRow& takes, const Operand& a, const Operand& b,
              OfTwo formula) {
  const Site site = {op, a.where()};
  const auto [x, y] = to_tensors(a, b);
  const Input left = {"the left operand", x};
  const Input right = {"the right operand", y};
  site.require_one_dtype(left, right);
  require_takes(site, takes, left);
  return combine(site, {left, right}, [&](const Values& v) { return formula(v[0], v[1]); });
}

}  // namespace

Tensor asin(const Tensor& x, Where where) { return of_floats({"asin", where}, x, ops::asin); }
Tensor acos(const Tensor& x, Where where) { return of_floats({"acos", where}, x, ops::acos); }
Tensor atan(const Tensor& x, Where where) { return of_floats({"atan", where}, x, ops::atan); }
Tensor sinh(const Tensor& x, Where where) { return of_floats({"sinh", where}, x, ops::sinh); }
Tensor cosh(const Tensor& x, Where where) { return of_floats({"cosh", where}, x, ops::cosh); }
Tensor asinh(const Tensor& x, Where where) { return of_floats({"asinh", where}, x, ops::asinh); }
Tensor acosh(const Tensor& x, Where where) { return of_floats({"acosh", where}, x, ops::acosh); }
Tensor atanh(const Tensor& x, Where where) { return of_floats({"atanh", where}, x, ops::atanh); }
Tensor expm1(const Tensor& x, Where where) { return of_floats({"expm1", where}, x, ops::expm1); }
Tensor log1p(const Tensor& x, Where where) { return of_floats({"log1p", where}, x, ops::log1p); }

Tensor log2(const Tensor& x, Where where) {
  return of_floats({"log2", where}, x, [](const Value& v) { return ops::logarithm(v, 2); });
}

Tensor log10(const Tensor& x, Where where) {
  return of_floats({"log10", where}, x, [](const Value& v) { return ops::logarithm(v, 10); });
}

Tensor silu(const Tensor& x, Where where) {
  return of_floats({"silu", where}, x, [](const Value& v) { return ops::silu(v); });
}

Tensor softplus(const Tensor& x, Where where) {
  return of_floats({"softplus", where}, x, ops::softplus);
}

Tensor atan2(const Operand& y, const Operand& x) {
  return of_two("atan2", floats_only, y, x, rounding_once<ops::atan2>);
}

Tensor hypot(const Operand& a, const Operand& b) {
  return of_two("hypot", floats_only, a, b, rounding_once<ops::hypot>);
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  return of_two("logaddexp", floats_only, a, b, rounding_once<ops::log_add_exp>);
}

Tensor copysign(const Operand& a, const Operand& b) {
  return of_two("copysign", floats_only, a, b, ops::copy_sign);
}

Tensor nextafter(const Operand& a, const Operand& b) {
  return of_two("nextafter", floats_only, a, b, ops::next_after);
}

Tensor floor(const Tensor& x, Where where) {
  return of_numbers({"floor", where}, x, unary_primitive<UnaryOp::floor>);
}

Tensor ceil(const Tensor& x, Where where) {
  return of_numbers({"ceil", where}, x, unary_primitive<UnaryOp::ceil>);
}

Tensor round(const Tensor& x, Where where) {
  return of_numbers({"round", where}, x, unary_primitive<UnaryOp::round>);
}

Tensor trunc(const Tensor& x, Where where) { return of_numbers({"trunc", where}, x, ops::trunc); }
Tensor sign(const Tensor& x, Where where) { return of_numbers({"sign", where}, x, ops::sign); }

Tensor square(const Tensor& x, Where where) {
  return of_numbers({"square", where}, x, [](const Value& v) { return v * v; });
}

Tensor isnan(const Tensor& x, Where where) { return each(x, where, ops::is_nan); }
Tensor isinf(const Tensor& x, Where where) { return each(x, where, ops::is_infinite); }
Tensor isfinite(const Tensor& x, Where where) { return each(x, where, ops::is_finite); }

Tensor signbit(const Tensor& x, Where where) {
  return of_numbers({"signbit", where}, x, ops::sign_bit);
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  return of_two("floor_divide", row_of(BinaryOp::div), a, b, rounding_once<ops::floor_quotient>);
}

Tensor remainder(const Operand& a, const Operand& b) {
  return of_two("remainder", row_of(BinaryOp::rem), a, b, ops::floor_remainder);
}

Tensor clamp(const Tensor& x, const Operand& lowest, const Operand& highest) {
  const Site site = {"clamp", lowest.where()};
  const Input operand = {"the operand", x};
  require_number(site, operand);
  const Tensor low = lowest.to_tensor(x.dtype());
  const Tensor high = highest.to_tensor(x.dtype());
  const Input lower = {"the lower bound", low};
  const Input upper = {"the upper bound", high};
  site.require_one_dtype(operand, lower);
  site.require_one_dtype(operand, upper);
  return combine(site, {operand, lower, upper},
                 [](const Values& v) { return ops::min(ops::max(v[0], v[1]), v[2]); });
}

Tensor operator^(const Operand& a, const Operand& b) {
  return of_two("bit_xor", row_of(BinaryOp::bit_xor), a, b, binary_primitive<BinaryOp::bit_xor>);
}

Tensor operator<<(const Operand& a, const Operand& count) {
  return of_two("shift_left", row_of(BinaryOp::shift_left), a, count,
                binary_primitive<BinaryOp::shift_left>);
}

Tensor operator>>(const Operand& a, const Operand& count) {
  return of_two("shift_right", row_of(BinaryOp::shift_right), a, count, ops::shift_right);
}

}  // namespace plait
