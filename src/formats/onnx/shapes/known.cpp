#include "formats/onnx/shapes/known.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "ir/types/type.hpp"

namespace plait::onnx {
namespace {

using sym::Expr;

/// Within these limits an f32 holds a fraction over a power of two exactly, and rounds no other
/// fraction to a whole number.
constexpr std::int64_t largest_numerator = 1 << 23;
constexpr std::int64_t largest_denominator = 1 << 12;

/// An element with more atoms or margins than this is left to run time.
constexpr std::size_t most_parts = 48;

std::size_t count_atoms(const Expr& x) {
  std::size_t count = 0;
  for (const sym::Term& term : x.terms()) {
    for (const sym::Atom& atom : term.factors) {
      if (count > most_parts) return count;
      count += 1 + count_atoms(atom.left) + count_atoms(atom.right);
    }
  }
  return count;
}

/// A fraction that is not exact was rounded, and is good only for finding the nearest integers.
bool is_exact(const Symbolic& x) {
  return std::has_single_bit(static_cast<std::uint64_t>(x.denominator));
}

std::optional<Symbolic> float_to_symbolic(double value) {
  const double scaled = value * largest_denominator;
  if (std::abs(value) > largest_numerator || scaled != std::floor(scaled)) return std::nullopt;
  const auto numerator = static_cast<std::int64_t>(scaled);
  const std::int64_t common = std::gcd(numerator, largest_denominator);
  return Symbolic{numerator / common, largest_denominator / common};
}

std::optional<Symbolic> float_binary(BinaryOp op, const Symbolic& a, const Symbolic& b) {
  if (!is_exact(a) || !is_exact(b)) return std::nullopt;
  const Expr left = a.numerator * b.denominator;
  const Expr right = b.numerator * a.denominator;
  const std::int64_t denominator = a.denominator * b.denominator;
  switch (op) {
    case BinaryOp::add: return Symbolic{left + right, denominator};
    case BinaryOp::sub: return Symbolic{left - right, denominator};
    case BinaryOp::mul: return Symbolic{a.numerator * b.numerator, denominator};
    case BinaryOp::div:
      if (right.constant().value_or(0) <= 0) return std::nullopt;
      return Symbolic{left, right.offset()};
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Symbolic> to_symbolic(const Known& x) {
  if (const auto* symbolic = std::get_if<Symbolic>(&x)) return *symbolic;
  const auto* scalar = std::get_if<Scalar>(&x);
  if (scalar == nullptr) return std::nullopt;
  if (is_float(scalar->dtype())) return float_to_symbolic(scalar->to_double());
  if (scalar->dtype() == DType::u64 && scalar->to_integer() < 0) return std::nullopt;
  return Symbolic{scalar->to_integer()};
}

bool is_unwieldy(const Expr& x) { return count_atoms(x) > most_parts; }

void KnownArithmetic::note_extent(const Expr& extent) {
  if (!is_not_negative(extent)) extents_.push_back(extent);
}

bool KnownArithmetic::is_not_negative(const Expr& x) const {
  if (x.constant()) return x.offset() >= 0;
  const auto is_below = [&](const Expr& extent) { return prove_less_equal(extent, x); };
  return is_below(0) || std::ranges::any_of(extents_, is_below);
}

Known KnownArithmetic::unary(UnaryOp op, DType dtype, const Known& x) const {
  if (const auto* scalar = std::get_if<Scalar>(&x)) return apply(op, *scalar);
  const auto* symbolic = std::get_if<Symbolic>(&x);
  if (symbolic == nullptr) return Unknown{};
  const auto& [numerator, denominator, margins] = *symbolic;
  switch (op) {
    case UnaryOp::neg: return stored_as(dtype, {-numerator, denominator, margins});
    case UnaryOp::abs:
      return stored_as(dtype, {larger(numerator, -numerator), denominator, margins});
    case UnaryOp::floor: return stored_as(dtype, {floor_div(numerator, denominator), 1, margins});
    case UnaryOp::ceil: return stored_as(dtype, {ceil_div(numerator, denominator), 1, margins});
    case UnaryOp::bit_not:
      return stored_as(dtype, {(dtype == DType::boolean ? 1 : -1) - numerator, 1, margins});
    default: return Unknown{};
  }
}

Known KnownArithmetic::binary(BinaryOp op, DType dtype, const Known& a, const Known& b) const {
  if (std::holds_alternative<Scalar>(a) && std::holds_alternative<Scalar>(b)) {
    return apply(op, std::get<Scalar>(a), std::get<Scalar>(b));
  }
  const std::optional<Symbolic> left = to_symbolic(a);
  const std::optional<Symbolic> right = to_symbolic(b);
  if (!left || !right) return Unknown{};
  std::optional<Symbolic> result;
  if (is_float(dtype)) {
    result = float_binary(op, *left, *right);
  } else if (const auto value = integer_binary(op, dtype, left->numerator, right->numerator)) {
    result = Symbolic{*value};
  }
  if (!result) return Unknown{};
  result->margins = ir::joined(left->margins, right->margins);
  return stored_as(dtype, *result);
}

Known KnownArithmetic::compare(CompareOp op, DType dtype, const Known& a, const Known& b) const {
  if (std::holds_alternative<Scalar>(a) && std::holds_alternative<Scalar>(b)) {
    const bool holds = apply(op, std::get<Scalar>(a), std::get<Scalar>(b));
    return Scalar::from_integer(DType::boolean, holds ? 1 : 0);
  }
  const std::optional<Symbolic> left = to_symbolic(a);
  const std::optional<Symbolic> right = to_symbolic(b);
  if (!left || !right || is_float(dtype)) return Unknown{};
  const Expr below = less(left->numerator, right->numerator);
  const Expr above = less(right->numerator, left->numerator);
  Symbolic result{.margins = ir::joined(left->margins, right->margins)};
  switch (op) {
    case CompareOp::equal: result.numerator = 1 - below - above; break;
    case CompareOp::not_equal: result.numerator = below + above; break;
    case CompareOp::less: result.numerator = below; break;
    case CompareOp::less_equal: result.numerator = 1 - above; break;
    case CompareOp::greater: result.numerator = above; break;
    case CompareOp::greater_equal: result.numerator = 1 - below; break;
  }
  return stored_as(DType::boolean, result);
}

Known KnownArithmetic::select(DType dtype, const Known& condition, const Known& a,
                              const Known& b) const {
  if (const auto* scalar = std::get_if<Scalar>(&condition)) return scalar->bits() != 0 ? a : b;
  const std::optional<Symbolic> choice = to_symbolic(condition);
  const std::optional<Symbolic> yes = to_symbolic(a);
  const std::optional<Symbolic> no = to_symbolic(b);
  if (!choice || !yes || !no || is_float(dtype)) return Unknown{};
  return stored_as(dtype, {no->numerator + choice->numerator * (yes->numerator - no->numerator), 1,
                           ir::joined(choice->margins, ir::joined(yes->margins, no->margins))});
}

Known KnownArithmetic::cast(DType to, const Known& x) const {
  if (const auto* scalar = std::get_if<Scalar>(&x)) return plait::cast(*scalar, to);
  const auto* symbolic = std::get_if<Symbolic>(&x);
  if (symbolic == nullptr) return Unknown{};
  const auto& [numerator, denominator, margins] = *symbolic;
  if (is_float(to)) return stored_as(to, *symbolic);
  const Expr value = to == DType::boolean ? less(0, numerator) + less(numerator, 0)
                                          : truncated_quotient(numerator, denominator);
  return stored_as(to, {value, 1, margins});
}

Expr KnownArithmetic::larger(const Expr& a, const Expr& b) const {
  if (is_not_negative(a - b)) return a;
  return is_not_negative(b - a) ? b : max(a, b);
}

Expr KnownArithmetic::smaller(const Expr& a, const Expr& b) const {
  if (is_not_negative(a - b)) return b;
  return is_not_negative(b - a) ? a : min(a, b);
}

Expr KnownArithmetic::less(const Expr& a, const Expr& b) const {
  return smaller(larger(b - a, 0), 1);
}

/// For a `b` that is not negative.
Expr KnownArithmetic::truncated_quotient(const Expr& a, const Expr& b) const {
  if (b == 1) return a;
  return floor_div(larger(a, 0), b) - floor_div(larger(-a, 0), b);
}

std::optional<Expr> KnownArithmetic::integer_binary(BinaryOp op, DType dtype, const Expr& a,
                                                    const Expr& b) const {
  const bool divides = b != 0 && is_not_negative(b);
  const bool is_bool = dtype == DType::boolean;
  if (op == BinaryOp::add) return a + b;
  if (op == BinaryOp::sub) return a - b;
  if (op == BinaryOp::mul) return a * b;
  if (op == BinaryOp::max) return larger(a, b);
  if (op == BinaryOp::min) return smaller(a, b);
  if (op == BinaryOp::div && divides) return truncated_quotient(a, b);
  if (op == BinaryOp::rem && divides) return mod(larger(a, 0), b) - mod(larger(-a, 0), b);
  if (op == BinaryOp::bit_and && is_bool) return a * b;
  if (op == BinaryOp::bit_or && is_bool) return a + b - a * b;
  if (op == BinaryOp::bit_xor && is_bool) return a + b - 2 * a * b;
  return std::nullopt;
}

/// Adds the margins that keep `x` within `dtype`.
Known KnownArithmetic::stored_as(DType dtype, Symbolic x) const {
  const auto keep_within = [&](std::int64_t limit) {
    for (const Expr& margin : {limit - x.numerator, limit + x.numerator}) {
      if (!is_not_negative(margin) && std::ranges::count(x.margins, margin) == 0) {
        x.margins.push_back(margin);
      }
    }
  };
  if (is_unwieldy(x.numerator) || x.margins.size() > most_parts) return Unknown{};
  if (dtype == DType::i32) {
    keep_within(std::numeric_limits<std::int32_t>::max());
  } else if (dtype == DType::f32 || dtype == DType::f64) {
    if (x.denominator > largest_denominator) return Unknown{};
    keep_within(largest_numerator);
  } else if (dtype != DType::i64 && dtype != DType::boolean) {
    return Unknown{};
  }
  const bool is_constant = x.numerator.constant() && x.denominator == 1 && x.margins.empty();
  if (is_constant) return Scalar::from_integer(dtype, x.numerator.offset());
  return x;
}

}  // namespace plait::onnx
