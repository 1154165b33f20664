#include "ops/math/products.hpp"

#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {

Value matrix_transpose(const Value& x) {
  return x.rank() > 1 ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
}

Value vector_dot(const Value& a, const Value& b, int axis) {
  return cast(reduce(BinaryOp::add, widen(a) * widen(b), {axis}), a.dtype());
}

Value gemm(const Value& a, const Value& b, const std::optional<Value>& c,
           const GemmOptions& options) {
  const double alpha = options.alpha;
  const double beta = options.beta;
  const auto factor = [&](const Value& given, bool is_transposed) {
    // A product may overflow narrow floats before it is scaled down.
    const Value x = alpha == 1 ? given : widen(given);
    return is_transposed ? matrix_transpose(x) : x;
  };
  const DType dtype = a.dtype();
  DType scaled_dtype = alpha == 1 && beta == 1 ? dtype : widened(dtype);
  // An integer product may be scaled by a fraction.
  const auto fits = [&](double x) { return Scalar::from_double(dtype, x).to_double() == x; };
  if (!is_float(dtype) && !(fits(alpha) && fits(beta))) scaled_dtype = DType::f64;
  const auto scaled = [&](const Value& x, double scale) {
    return scale == 1 ? cast(x, scaled_dtype) : cast(x, scaled_dtype) * scale;
  };
  Value y = scaled(matmul(factor(a, options.transpose_a), factor(b, options.transpose_b)), alpha);
  if (c && beta != 0) y = y + broadcast_to(scaled(*c, beta), y.shape());
  return cast(y, dtype);
}

Value grouped_matmul(Context& context, const Value& x, const MatrixGroups& groups,
                     const Value& choices) {
  require_rank(x, 2, 2);
  require_rank(groups.matrices, 3, 3);
  require_rank(choices, 2, 2);
  const int k_axis = groups.is_transposed ? 3 : 2;
  const Value matrices = widen(take(groups.matrices, choices, 0));
  context.require(Relation::equal, choices.shape()[0], x.shape()[0], "the rows of group_indices");
  context.require(Relation::equal, matrices.shape()[k_axis], x.shape()[1], "the weights' depth");
  const Value rows = unsqueeze(widen(x), other_axes(4, {0, k_axis}));
  Value y = reduce(BinaryOp::add, matrices * broadcast_to(rows, matrices.shape()), {k_axis});
  if (groups.bias) {
    require_rank(*groups.bias, 2, 2);
    y = y + broadcast_to(widen(take(*groups.bias, choices, 0)), y.shape());
  }
  return cast(y, x.dtype());
}

}  // namespace plait::ops
