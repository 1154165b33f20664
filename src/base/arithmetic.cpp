#include "base/arithmetic.hpp"

#include <array>
#include <cmath>
#include <compare>

#include "base/error.hpp"

namespace plait {
namespace {

constexpr auto unary_rows = std::to_array<ElementwiseRow>({
    {.name = "neg"},
    {.name = "abs"},
    {.name = "bit_not", .takes_bool = true, .takes_floats = false},
    {.name = "floor"},
    {.name = "ceil"},
    {.name = "round"},
    {.name = "sqrt", .expensive = true},
    {.name = "exp", .expensive = true},
    {.name = "log", .expensive = true},
    {.name = "tanh", .expensive = true},
    {.name = "erf", .expensive = true},
    {.name = "sin", .expensive = true},
    {.name = "cos", .expensive = true},
    {.name = "tan", .expensive = true},
});
static_assert(unary_rows.size() == static_cast<std::size_t>(UnaryOp::tan) + 1);

constexpr auto binary_rows = std::to_array<ElementwiseRow>({
    {.name = "add", .commutes = true},
    {.name = "sub"},
    {.name = "mul", .commutes = true},
    {.name = "div"},
    {.name = "rem", .expensive = true},
    {.name = "pow", .expensive = true},
    {.name = "max", .takes_bool = true, .commutes = true},
    {.name = "min", .takes_bool = true, .commutes = true},
    {.name = "bit_and", .takes_bool = true, .takes_floats = false, .commutes = true},
    {.name = "bit_or", .takes_bool = true, .takes_floats = false, .commutes = true},
    {.name = "bit_xor", .takes_bool = true, .takes_floats = false, .commutes = true},
    {.name = "shift_left", .takes_floats = false},
    {.name = "shift_right", .takes_floats = false},
});
static_assert(binary_rows.size() == static_cast<std::size_t>(BinaryOp::shift_right) + 1);

constexpr auto compare_names = std::to_array<std::string_view>(
    {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"});

template <class Op>
void require_takes(Op op, DType dtype) {
  if (!row_of(op).takes(dtype)) fail("{} does not take {}", to_string(op), to_string(dtype));
}

template <class Op>
void require_same_dtype(Op op, Scalar a, Scalar b) {
  if (a.dtype() == b.dtype()) return;
  fail("{}: the operands are {} and {}", to_string(op), to_string(a.dtype()), to_string(b.dtype()));
}

/// f64 has more than twice the digits of f32, so rounding twice on the way to f32 leaves the basic
/// operations correctly rounded.
Scalar round_result(DType dtype, double value) {
  return cast(Scalar::from_double(widened(dtype), value), dtype);
}

bool is_nan(Scalar x) { return is_float(x.dtype()) && std::isnan(x.to_double()); }

bool is_negative_integer(Scalar x) { return is_signed_integer(x.dtype()) && x.to_integer() < 0; }

std::partial_ordering order(Scalar a, Scalar b) {
  if (is_float(a.dtype())) return a.to_double() <=> b.to_double();
  if (is_signed_integer(a.dtype())) return a.to_integer() <=> b.to_integer();
  return a.bits() <=> b.bits();
}

double real_unary(UnaryOp op, double x) {
  switch (op) {
    case UnaryOp::neg: return -x;
    case UnaryOp::abs: return std::abs(x);
    case UnaryOp::floor: return std::floor(x);
    case UnaryOp::ceil: return std::ceil(x);
    case UnaryOp::round: return std::nearbyint(x);
    case UnaryOp::sqrt: return std::sqrt(x);
    case UnaryOp::exp: return std::exp(x);
    case UnaryOp::log: return std::log(x);
    case UnaryOp::tanh: return std::tanh(x);
    case UnaryOp::erf: return std::erf(x);
    case UnaryOp::sin: return std::sin(x);
    case UnaryOp::cos: return std::cos(x);
    case UnaryOp::tan: return std::tan(x);
    default: fail("{} does not take floats", to_string(op));
  }
}

double real_binary(BinaryOp op, double a, double b) {
  switch (op) {
    case BinaryOp::add: return a + b;
    case BinaryOp::sub: return a - b;
    case BinaryOp::mul: return a * b;
    case BinaryOp::div: return a / b;
    case BinaryOp::rem: return std::fmod(a, b);
    case BinaryOp::pow: return std::pow(a, b);
    default: fail("{} is not arithmetic on floats", to_string(op));
  }
}

// Integer arithmetic is on unsigned words, which wrap; `from_bits` keeps the dtype's share.

std::uint64_t quotient(Scalar a, Scalar b) {
  if (b.bits() == 0) return 0;
  if (!is_signed_integer(a.dtype())) return a.bits() / b.bits();
  if (b.to_integer() == -1) return -a.bits();
  return static_cast<std::uint64_t>(a.to_integer() / b.to_integer());
}

std::uint64_t power(Scalar base, Scalar exponent) {
  if (is_negative_integer(exponent) && base.to_integer() != 1 && base.to_integer() != -1) return 0;
  std::uint64_t result = 1;
  std::uint64_t square = base.bits();
  for (std::uint64_t rest = exponent.bits(); rest != 0; rest >>= 1) {
    if ((rest & 1) != 0) result *= square;
    square *= square;
  }
  return result;
}

std::uint64_t shift(BinaryOp op, Scalar x, std::uint64_t count) {
  if (count >= 8 * byte_size(x.dtype())) return 0;
  if (op == BinaryOp::shift_left) return x.bits() << count;
  if (is_signed_integer(x.dtype())) return static_cast<std::uint64_t>(x.to_integer() >> count);
  return x.bits() >> count;
}

std::uint64_t integer_binary(BinaryOp op, Scalar a, Scalar b) {
  switch (op) {
    case BinaryOp::add: return a.bits() + b.bits();
    case BinaryOp::sub: return a.bits() - b.bits();
    case BinaryOp::mul: return a.bits() * b.bits();
    case BinaryOp::div: return quotient(a, b);
    case BinaryOp::rem: return b.bits() == 0 ? 0 : a.bits() - quotient(a, b) * b.bits();
    case BinaryOp::pow: return power(a, b);
    case BinaryOp::bit_and: return a.bits() & b.bits();
    case BinaryOp::bit_or: return a.bits() | b.bits();
    case BinaryOp::bit_xor: return a.bits() ^ b.bits();
    case BinaryOp::shift_left:
    case BinaryOp::shift_right: return shift(op, a, b.bits());
    default: fail("{} is not arithmetic on integers", to_string(op));
  }
}

}  // namespace

const ElementwiseRow& row_of(UnaryOp op) { return unary_rows.at(static_cast<std::size_t>(op)); }
const ElementwiseRow& row_of(BinaryOp op) { return binary_rows.at(static_cast<std::size_t>(op)); }
std::string_view to_string(UnaryOp op) { return row_of(op).name; }
std::string_view to_string(BinaryOp op) { return row_of(op).name; }
std::string_view to_string(CompareOp op) { return compare_names.at(static_cast<std::size_t>(op)); }

Scalar apply(UnaryOp op, Scalar x) {
  const DType dtype = x.dtype();
  require_takes(op, dtype);
  if (is_float(dtype)) return round_result(dtype, real_unary(op, x.to_double()));
  switch (op) {
    case UnaryOp::neg: return Scalar::from_bits(dtype, -x.bits());
    case UnaryOp::abs: return is_negative_integer(x) ? Scalar::from_bits(dtype, -x.bits()) : x;
    case UnaryOp::bit_not:
      return Scalar::from_bits(dtype, dtype == DType::boolean ? x.bits() ^ 1 : ~x.bits());
    case UnaryOp::floor:
    case UnaryOp::ceil:
    case UnaryOp::round: return x;
    default: return Scalar::from_double(dtype, real_unary(op, x.to_double()));
  }
}

Scalar apply(BinaryOp op, Scalar a, Scalar b) {
  const DType dtype = a.dtype();
  require_same_dtype(op, a, b);
  require_takes(op, dtype);
  if (op == BinaryOp::max) return std::is_gt(order(b, a)) || is_nan(b) ? b : a;
  if (op == BinaryOp::min) return std::is_lt(order(b, a)) || is_nan(b) ? b : a;
  if (is_float(dtype)) return round_result(dtype, real_binary(op, a.to_double(), b.to_double()));
  return Scalar::from_bits(dtype, integer_binary(op, a, b));
}

bool apply(CompareOp op, Scalar a, Scalar b) {
  require_same_dtype(op, a, b);
  const std::partial_ordering ordering = order(a, b);
  switch (op) {
    case CompareOp::equal: return std::is_eq(ordering);
    case CompareOp::not_equal: return !std::is_eq(ordering);
    case CompareOp::less: return std::is_lt(ordering);
    case CompareOp::less_equal: return std::is_lteq(ordering);
    case CompareOp::greater: return std::is_gt(ordering);
    case CompareOp::greater_equal: return std::is_gteq(ordering);
  }
  return false;
}

Scalar identity_of(BinaryOp op, DType dtype) {
  switch (op) {
    case BinaryOp::add: return traits(dtype).zero;
    case BinaryOp::mul: return traits(dtype).one;
    case BinaryOp::max: return traits(dtype).lowest;
    case BinaryOp::min: return traits(dtype).highest;
    default: fail("{} is not a reduction: use add, mul, max or min", to_string(op));
  }
}

}  // namespace plait
