#pragma once

// What contractions and convolutions have in common. The axes that they sum over are the *depth*.

#include <functional>

#include "ir/node.hpp"

namespace plait::ir {

/// A Contract or a Conv that is not yet a node, with its operands.
struct Factors {
  Op op;
  Value left;
  Value right;

  static Factors of(const Node& node) {
    return {node.op(), node.operands()[0], node.operands()[1]};
  }
  [[nodiscard]] Value product() const { return make(op, {left, right}); }

  /// M and N, in each batch.
  [[nodiscard]] Expr rows() const;
  [[nodiscard]] Expr columns() const;
  /// How many elements of the left operand there are for each row of the result, borders aside. The
  /// depth must be one axis, or a window.
  [[nodiscard]] Expr elements_for_a_row() const;

  /// Those of the right operand.
  [[nodiscard]] AxisList depth_axes() const;
  /// `x`, which has the right operand's shape but for a depth of 1, as it broadcasts to the result.
  [[nodiscard]] Value along_columns(const Value& x) const;

  // These give the same product in other ways.

  /// A convolution's padding is written out, as copies of `fill`.
  [[nodiscard]] Factors with_padding_filled(const Value& fill) const;
  /// A contraction's depth is one axis, the last of both operands.
  [[nodiscard]] Factors with_depth_last() const;
  /// Zeros fill the last axis of the depth up to a multiple of `count`.
  [[nodiscard]] Factors with_depth_multiple_of(std::int64_t count) const;
};

/// Whether neighbours on the last axis of `x` are apart in the memory that it is read from.
bool is_transposed(const Value& x);

using Multiply = std::function<Value(const Factors&)>;

/// The product of `left - left_zero` and `right - right_zero`, for 8-bit integers. `multiply` takes
/// them as they are, and terms for the zero points are taken from its sums. All of it wraps in i32,
/// so a result that fits is exact. `left_zero` has rank 0; `right_zero` broadcasts to the result.
Value centered_product(const Factors& factors, const Value& left_zero, const Value& right_zero,
                       const Multiply& multiply = &Factors::product);

/// Whether `x` is a constant whose bits are all 0, seen through views and casts. Symmetric
/// quantization has such zero points, and needs no term for them.
bool is_all_zeros(const Value& x);

}  // namespace plait::ir
