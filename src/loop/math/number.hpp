#pragma once

#include <functional>
#include <initializer_list>
#include <iterator>

#include "loop/builder.hpp"

namespace plait::loop::math {

/// A register with its builder, so that formulas read as formulas; or a literal, which takes the
/// dtype and lanes of the registers that it meets.
class Number {
 public:
  Number(Builder& builder, Register value) : builder_(&builder), register_(value) {}
  Number(double literal) : literal_(literal) {}  // NOLINT(google-explicit-constructor)

  /// Not for a literal.
  [[nodiscard]] Builder& builder() const { return *builder_; }
  [[nodiscard]] Register reg() const { return register_; }

  /// The register that stands for this number beside `other`; one of the two is not a literal.
  [[nodiscard]] Number beside(const Number& other) const {
    if (builder_ != nullptr) return *this;
    return {other.builder(), other.builder().literal(other.reg(), literal_)};
  }

 private:
  Builder* builder_ = nullptr;
  Register register_;
  double literal_ = 0;
};

inline Number apply(UnaryOp op, Number x) { return {x.builder(), x.builder().unary(op, x.reg())}; }

inline Number apply(BinaryOp op, Number a, Number b) {
  a = a.beside(b);
  return {a.builder(), a.builder().binary(op, a.reg(), b.beside(a).reg())};
}

inline Number apply(CompareOp op, Number a, Number b) {
  a = a.beside(b);
  return {a.builder(), a.builder().compare(op, a.reg(), b.beside(a).reg())};
}

inline Number operator-(Number x) { return apply(UnaryOp::neg, x); }
inline Number abs(Number x) { return apply(UnaryOp::abs, x); }
inline Number floor(Number x) { return apply(UnaryOp::floor, x); }
inline Number round(Number x) { return apply(UnaryOp::round, x); }

inline Number operator+(Number a, Number b) { return apply(BinaryOp::add, a, b); }
inline Number operator-(Number a, Number b) { return apply(BinaryOp::sub, a, b); }
inline Number operator*(Number a, Number b) { return apply(BinaryOp::mul, a, b); }
inline Number operator/(Number a, Number b) { return apply(BinaryOp::div, a, b); }
inline Number operator&(Number a, Number b) { return apply(BinaryOp::bit_and, a, b); }
inline Number operator|(Number a, Number b) { return apply(BinaryOp::bit_or, a, b); }
inline Number operator^(Number a, Number b) { return apply(BinaryOp::bit_xor, a, b); }
inline Number operator<<(Number a, Number b) { return apply(BinaryOp::shift_left, a, b); }
inline Number operator>>(Number a, Number b) { return apply(BinaryOp::shift_right, a, b); }

/// Each is one instruction, and keeps a NaN.
inline Number at_least(Number x, double limit) { return apply(BinaryOp::max, x, limit); }
inline Number at_most(Number x, double limit) { return apply(BinaryOp::min, x, limit); }

inline Number operator<(Number a, Number b) { return apply(CompareOp::less, a, b); }
inline Number operator>(Number a, Number b) { return apply(CompareOp::greater, a, b); }
inline Number equal(Number a, Number b) { return apply(CompareOp::equal, a, b); }
inline Number not_equal(Number a, Number b) { return apply(CompareOp::not_equal, a, b); }

inline Number select(Number condition, Number a, Number b) {
  a = a.beside(b);
  return {a.builder(), a.builder().select(condition.reg(), a.reg(), b.beside(a).reg())};
}

/// `a * b + c`, with one rounding. `a` is not a literal.
inline Number multiply_add(Number a, Number b, Number c) {
  const Register factor = b.beside(a).reg();
  return {a.builder(), a.builder().multiply_add(a.reg(), factor, c.beside(a).reg())};
}

inline Number cast(Number x, DType dtype) {
  return {x.builder(), x.builder().cast(x.reg(), dtype)};
}

inline Number bitcast(Number x, DType dtype) {
  return {x.builder(), x.builder().bitcast(x.reg(), dtype)};
}

/// `coefficients[0] + coefficients[1] * x + ...`, by Horner's rule.
inline Number polynomial(Number x, std::initializer_list<double> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Number sum = *coefficient;
  while (++coefficient != std::rend(coefficients)) sum = multiply_add(x, sum, *coefficient);
  return sum;
}

inline Register in_any_lane(Number condition) {
  const Register mask = condition.reg();
  return mask.lanes == 1 ? mask : condition.builder().reduce_lanes(BinaryOp::max, mask);
}

/// `usual`, but in the lanes where `is_rare`, what `rare` gives. That runs only if there are any.
inline Number unless_rare(Number is_rare, Number usual, const std::function<Number()>& rare) {
  Builder& builder = usual.builder();
  const Register result = builder.variable(usual.reg());
  builder.when(in_any_lane(is_rare),
               [&] { builder.assign(result, select(is_rare, rare(), usual).reg()); });
  return {builder, result};
}

// The fields of an f32.

inline constexpr int fraction_bits = 23;
inline constexpr int exponent_bias = 127;
inline constexpr double sign_bit = 0x80000000;

/// Adding this to an f32 below 2^22 rounds it to an integer, and leaves that integer in the low
/// bits of the sum: a cast would have to saturate, which takes several instructions.
inline constexpr double integer_shifter = 0x1.8p23;

inline Number bits_of(Number x) { return bitcast(x, DType::u32); }
inline Number from_bits(Number bits) { return bitcast(bits, DType::f32); }

/// `x`, negated where the top bit of `bits` is set.
inline Number flip_sign(Number x, Number bits) { return from_bits(bits_of(x) ^ (bits & sign_bit)); }

}  // namespace plait::loop::math
