#pragma once

// Lets an op read like its formula. A number takes the dtype of the value beside it.
//
// Formulas are also differentiated. The branch that a `select` does not take gets a cotangent of 0,
// which an infinite slope would turn into NaN: so each branch must be given an input that suits it.

#include <limits>

#include "ir/build.hpp"
#include "ops/types.hpp"

namespace plait::ops {

using namespace ir;

/// Front ends may use this namespace without seeing the names of the ops.
inline namespace notation {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline Value operator+(const Value& a, double b) { return a + like(a, b); }
inline Value operator-(const Value& a, double b) { return a - like(a, b); }
inline Value operator*(const Value& a, double b) { return a * like(a, b); }
inline Value operator/(const Value& a, double b) { return a / like(a, b); }
inline Value operator-(double a, const Value& b) { return like(b, a) - b; }
inline Value operator/(double a, const Value& b) { return like(b, a) / b; }

inline Value operator<(const Value& a, const Value& b) { return compare(CompareOp::less, a, b); }
inline Value operator>(const Value& a, const Value& b) { return compare(CompareOp::greater, a, b); }
inline Value operator<(const Value& a, double b) { return a < like(a, b); }
inline Value operator>(const Value& a, double b) { return a > like(a, b); }
inline Value equal(const Value& a, const Value& b) { return compare(CompareOp::equal, a, b); }
inline Value equal(const Value& a, double b) { return equal(a, like(a, b)); }
inline Value is_nan(const Value& x) { return compare(CompareOp::not_equal, x, x); }

inline Value operator&(const Value& a, const Value& b) { return binary(BinaryOp::bit_and, a, b); }
inline Value operator|(const Value& a, const Value& b) { return binary(BinaryOp::bit_or, a, b); }
inline Value operator^(const Value& a, const Value& b) { return binary(BinaryOp::bit_xor, a, b); }
inline Value operator~(const Value& x) { return unary(UnaryOp::bit_not, x); }

inline Value max(const Value& a, const Value& b) { return binary(BinaryOp::max, a, b); }
inline Value min(const Value& a, const Value& b) { return binary(BinaryOp::min, a, b); }
inline Value max(const Value& a, double b) { return max(a, like(a, b)); }
inline Value min(const Value& a, double b) { return min(a, like(a, b)); }
inline Value clamp(const Value& x, double lowest, double highest) {
  return min(max(x, lowest), highest);
}

inline Value abs(const Value& x) { return unary(UnaryOp::abs, x); }
inline Value floor(const Value& x) { return unary(UnaryOp::floor, x); }
inline Value ceil(const Value& x) { return unary(UnaryOp::ceil, x); }
inline Value sqrt(const Value& x) { return unary(UnaryOp::sqrt, x); }
inline Value exp(const Value& x) { return unary(UnaryOp::exp, x); }
inline Value log(const Value& x) { return unary(UnaryOp::log, x); }
inline Value tanh(const Value& x) { return unary(UnaryOp::tanh, x); }
inline Value pow(const Value& a, double b) { return binary(BinaryOp::pow, a, like(a, b)); }

/// For `a` not negative and `b` positive.
inline Value ceil_quotient(const Value& a, const Value& b) { return (a + b - 1) / b; }

/// f32 for f16 and bf16, so that a formula of several steps rounds once.
inline Value widen(const Value& x) { return cast(x, widened(x.dtype())); }

/// `formula` of `x` widened, rounded to the dtype of `x`.
Value widely(const Value& x, const auto& formula) { return cast(formula(widen(x)), x.dtype()); }

/// Floats widened, and integers as f64.
inline Value as_floats(const Value& x) {
  return is_float(x.dtype()) ? widen(x) : cast(x, DType::f64);
}

/// A list, placed along `axis` of a tensor of rank `rank` so that it broadcasts over the others.
inline Value along(const Value& list, int axis, int rank) {
  return unsqueeze(list, ir::other_axes(rank, {axis}));
}

template <class T>
Value list_constant(const std::vector<T>& values) {
  return ir::constant(Array::from(values, {std::ssize(values)}));
}

/// All the elements, along one axis.
inline Value as_list(const Value& x) { return reshape(x, {x.type().elements()}); }

/// One position of `axis`, which disappears.
inline Value at(const Value& x, int axis, const Expr& position) {
  const Value part = slice(x, axis, position, 1);
  return reshape(part, ir::pick(x.shape(), ir::other_axes(x.rank(), {axis})));
}

/// `x`, with the end of `axis` cut or filled with zeros to make `extent`.
inline Value with_extent(const Value& x, int axis, const Expr& extent) {
  Shape after(x.rank(), 0);
  after[axis] = extent - x.shape()[axis];
  return pad_or_slice(x, Shape(x.rank(), 0), after, like(x, 0));
}

inline Shape extents_between(const Value& x, int first, int end) {
  return ir::pick(x.shape(), ir::axis_range(first, end));
}

}  // namespace notation

}  // namespace plait::ops
