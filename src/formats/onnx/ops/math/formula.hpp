#pragma once

// Lets a builder read like its op's formula. A number takes the dtype of the value beside it.
//
// Formulas are also differentiated. The branch that a `select` does not take gets a cotangent of 0,
// which an infinite slope would turn into NaN: so each branch must be given an input that suits it.

#include <limits>

#include "base/error.hpp"
#include "formats/onnx/call.hpp"
#include "ir/build.hpp"
#include "ops/elementary.hpp"

namespace plait::onnx {

using Relation = ir::Check::Relation;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

using ir::like;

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

inline Value abs(const Value& x) { return unary(UnaryOp::abs, x); }
inline Value floor(const Value& x) { return unary(UnaryOp::floor, x); }
inline Value ceil(const Value& x) { return unary(UnaryOp::ceil, x); }
inline Value sqrt(const Value& x) { return unary(UnaryOp::sqrt, x); }
inline Value exp(const Value& x) { return unary(UnaryOp::exp, x); }
inline Value log(const Value& x) { return unary(UnaryOp::log, x); }
inline Value tanh(const Value& x) { return unary(UnaryOp::tanh, x); }
inline Value pow(const Value& a, double b) { return binary(BinaryOp::pow, a, like(a, b)); }

/// The distance from 0 of a walk of `x` steps that turns at 0 and at `limit`, which may be 0.
inline Value reflected(const Value& x, const Value& limit) {
  const Value phase = binary(BinaryOp::rem, abs(x), limit * 2);
  return min(phase, abs(limit * 2 - phase));
}

/// The `p`th root of a sum of powers. Its slope at 0 is 0, as a norm's is in PyTorch.
inline Value norm_root(const Value& total, double p = 2) {
  const Value is_zero = equal(total, 0);
  const Value positive = select(is_zero, like(total, 1), total);
  return select(is_zero, like(total, 0), p == 2 ? sqrt(positive) : pow(positive, 1 / p));
}

/// For `a` not negative and `b` positive.
inline Value ceil_quotient(const Value& a, const Value& b) { return (a + b - 1) / b; }

/// f32 for f16 and bf16, so that a formula of several steps rounds once.
inline Value widen(const Value& x) { return cast(x, widened(x.dtype())); }

/// An input that ONNX asks to be a scalar, and that exporters also give as a list of one.
inline Value single(const Value& x) { return reshape(x, {}); }

/// A list, placed along `axis` of a tensor of rank `rank` so that it broadcasts over the others.
inline Value along(const Value& list, int axis, int rank) {
  return unsqueeze(list, ir::other_axes(rank, {axis}));
}

template <class T>
Value list_constant(const std::vector<T>& values) {
  return ir::constant(Array::from(values, {std::ssize(values)}));
}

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

inline std::int64_t positive_attribute(Call& call, std::string_view name,
                                       std::optional<std::int64_t> fallback = {}) {
  const std::int64_t value = call.integer(name, fallback);
  if (value < 1) fail("{} must be positive, not {}", name, value);
  return value;
}

inline void require_rank(const Value& x, int lowest,
                         int highest = std::numeric_limits<int>::max()) {
  if (x.rank() >= lowest && x.rank() <= highest) return;
  fail("{} has the wrong rank: it must be at {} {}", to_string(x.type()),
       x.rank() < lowest ? "least" : "most", x.rank() < lowest ? lowest : highest);
}

inline void require_shape(Call& call, const Value& x, const Shape& shape, std::string_view what) {
  require_rank(x, static_cast<int>(shape.size()), static_cast<int>(shape.size()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    call.require(Relation::equal, x.shape()[axis], shape[axis],
                 fmt::format("axis {} of {}", axis, what));
  }
}

inline void require_length(std::size_t length, std::size_t wanted, std::string_view what) {
  if (length != wanted) fail("{} must have {} entries, not {}", what, wanted, length);
}

}  // namespace plait::onnx
