#pragma once

// Matrix products, beyond `ir::matmul`.

#include <optional>

#include "ops/context.hpp"

namespace plait::ops {

/// `x` with its last two axes swapped. A vector stays as it is.
Value matrix_transpose(const Value& x);

/// `sum(a * b, axis)`, where that is an axis of the two broadcast together.
Value vector_dot(const Value& a, const Value& b, int axis);

struct GemmOptions {
  double alpha = 1;
  double beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
};

/// `alpha * matmul(a, b) + beta * c`, where `c` broadcasts to the product. If `beta` is 0, `c` is
/// not read.
Value gemm(const Value& a, const Value& b, const std::optional<Value>& c,
           const GemmOptions& options = {});

struct MatrixGroups {
  /// [groups, K, N], or if `is_transposed`, [groups, N, K].
  Value matrices;
  bool is_transposed = false;
  /// [groups, N].
  std::optional<Value> bias = std::nullopt;
};

/// Multiplies each row of `x`, [M, K], by the matrices that its row of `choices`, [M, count],
/// selects. Gives [M, count, N]. The matrices are read in place, so those that no row selects cost
/// nothing.
Value grouped_matmul(Context& context, const Value& x, const MatrixGroups& groups,
                     const Value& choices);

}  // namespace plait::ops
