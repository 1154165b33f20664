#pragma once

// What the kernels that reduce windows know of a window's total.

#include "schedule/emit/evaluator.hpp"

namespace plait::schedule::cpu {

/// Eight independent totals hide a multiply-add's latency, and leave registers for the weights.
inline constexpr std::int64_t most_totals = 8;

/// How a total is held. A maximum of floats that passes NaN on takes three slow instructions. So
/// it is taken among integers of the same order, in which NaN is the greatest, and which take one.
struct TotalForm {
  /// That of a pool or a convolution.
  static TotalForm of(const ir::Node& node);

  BinaryOp op;
  /// What the terms are computed in, or stand for.
  DType numbers;

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Scalar identity() const { return identity_of(op, dtype()); }
  Register term(loop::Builder& builder, Register element) const;
  Register result(loop::Builder& builder, Register total, DType wanted) const;
};

/// The largest part, up to `most`, that divides `extent` about evenly; `most`, if that is unknown.
std::int64_t even_part(const sym::Expr& extent, std::int64_t most);

}  // namespace plait::schedule::cpu
