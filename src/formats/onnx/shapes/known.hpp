#pragma once

// What is known of one element of a tensor before the model runs, and arithmetic on that.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/arithmetic.hpp"
#include "sym/expr.hpp"

namespace plait::onnx {

/// An element that follows from the symbols. A bool is 0 or 1.
struct Symbolic {
  sym::Expr numerator;
  /// Positive, and 1 unless the element is a float.
  std::int64_t denominator = 1;
  /// The element has this value provided that none of these is negative: no step on the way
  /// overflowed an i32, or was rounded to fit an f32.
  std::vector<sym::Expr> margins;
};

using Unknown = std::monostate;
using Known = std::variant<Unknown, Scalar, Symbolic>;

/// The element as a fraction, if it has that form. Of constant floats, only the plainest do.
std::optional<Symbolic> to_symbolic(const Known& x);

/// Whether `x` is too long to build on. A formula that feeds on itself grows exponentially.
bool is_unwieldy(const sym::Expr& x);

/// The elementwise primitives on elements of type `dtype`. Any of them may give `Unknown`.
class KnownArithmetic {
 public:
  /// Records that `extent` is some tensor's, and so is not negative whatever its bounds say.
  void note_extent(const sym::Expr& extent);
  [[nodiscard]] bool is_not_negative(const sym::Expr& x) const;

  [[nodiscard]] Known unary(UnaryOp op, DType dtype, const Known& x) const;
  [[nodiscard]] Known binary(BinaryOp op, DType dtype, const Known& a, const Known& b) const;
  [[nodiscard]] Known compare(CompareOp op, DType dtype, const Known& a, const Known& b) const;
  [[nodiscard]] Known select(DType dtype, const Known& condition, const Known& a,
                             const Known& b) const;
  [[nodiscard]] Known cast(DType to, const Known& x) const;

 private:
  [[nodiscard]] sym::Expr larger(const sym::Expr& a, const sym::Expr& b) const;
  [[nodiscard]] sym::Expr smaller(const sym::Expr& a, const sym::Expr& b) const;
  /// 1 if `a < b`, and otherwise 0.
  [[nodiscard]] sym::Expr less(const sym::Expr& a, const sym::Expr& b) const;
  [[nodiscard]] sym::Expr truncated_quotient(const sym::Expr& a, const sym::Expr& b) const;
  [[nodiscard]] std::optional<sym::Expr> integer_binary(BinaryOp op, DType dtype,
                                                        const sym::Expr& a,
                                                        const sym::Expr& b) const;
  [[nodiscard]] Known stored_as(DType dtype, Symbolic x) const;

  std::vector<sym::Expr> extents_;
};

}  // namespace plait::onnx
