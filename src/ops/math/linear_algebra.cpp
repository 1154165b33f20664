#include "ops/math/linear_algebra.hpp"

#include "ir/control/control.hpp"
#include "ops/algorithms.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/math/creation.hpp"
#include "ops/math/reduction.hpp"

namespace plait::ops {
namespace {

/// One step on [matrix, row, column], with the largest pivot of column `k`. Gives the matrices, in
/// which that column has become the identity's, and the factor that the step contributes to each
/// determinant.
Values eliminate(const Value& matrices, const Value& k) {
  const Value row = along(iota(matrices.shape()[1]), 1, 3);
  const auto column = [&](const Value& x) { return unsqueeze(take(x, k, 2), {2}); };
  const Value sizes = select(row < k, like(matrices, -1), abs(column(matrices)));
  const Value best = unsqueeze(argmax(sizes, 1), {1});
  const Value order = select(equal(row, k), best, select(equal(row, best), k, row));
  const Value swapped = make(Gather{1}, {matrices, broadcast_to(order, matrices.shape())});

  const Value pivot_row = unsqueeze(take(swapped, k, 1), {1});
  const Value pivot = column(pivot_row);
  const Value divisor = select(equal(pivot, 0), like(pivot, 1), pivot);
  return {
      select(equal(row, k), pivot_row / divisor, swapped - column(swapped) / divisor * pivot_row),
      select(equal(best, k), pivot, -pivot)};
}

/// `x` as f64[matrix, row, column].
Value square_matrices(Context& context, const Value& x) {
  require_rank(x, 2);
  const Expr& size = x.shape().back();
  context.require(Relation::equal, x.shape()[x.rank() - 2], size, "the rows and the columns");
  return reshape(cast(x, DType::f64), {product(extents_between(x, 0, x.rank() - 2)), size, size});
}

/// Eliminates as many columns as there are rows. Gives the matrices, and each step's factors.
Values eliminate_all(const Value& matrices) {
  const Shape& shape = matrices.shape();
  // An empty matrix takes no step, but the step must still be valid.
  const Value filled = with_extent(with_extent(matrices, 1, max(shape[1], 1)), 2, max(shape[2], 1));
  const auto step = [](const Values& given, Effects& /*effects*/) {
    return eliminate(given[0], given[1]);
  };
  Effects none;
  return scan({filled}, {{iota(shape[1])}, shape[1]}, step, none, Extents::fixed);
}

Value product_of_pivots(const Values& operands) {
  const Value factors = eliminate_all(operands[0])[1];
  return reshape(reduce(BinaryOp::mul, factors, {0}), {operands[0].shape()[0]});
}

/// The steps that turn a matrix into the identity turn the identity into its inverse.
Value eliminate_beside_identity(const Values& operands) {
  const Value& matrices = operands[0];
  const Expr& size = matrices.shape().back();
  const Value unit = cast(eye(size, size, from_extent(0)), DType::f64);
  const Values done = eliminate_all(concat({matrices, broadcast_to(unit, matrices.shape())}, 2));
  const Value inverses = slice(slice(done[0], 1, 0, size), 2, size, size);
  const Value is_singular = equal(reduce(BinaryOp::min, abs(done[1]), {0}), 0);
  return select(is_singular, like(inverses, std::numeric_limits<double>::quiet_NaN()), inverses);
}

void require_square_f64(const Value& x) {
  require_rule(x.dtype() == DType::f64 && x.rank() == 3 && x.shape()[1] == x.shape()[2],
               "elimination", {x}, "the operand must be a list of square matrices of f64");
}

}  // namespace

Value determinant(Context& context, const Value& x) {
  const Value determinants = determinant_composite(square_matrices(context, x));
  return cast(reshape(determinants, extents_between(x, 0, x.rank() - 2)), x.dtype());
}

Value matrix_inverse(Context& context, const Value& x) {
  return cast(reshape(inverse_composite(square_matrices(context, x)), x.shape()), x.dtype());
}

Value determinant_composite(const Value& matrices) {
  require_square_f64(matrices);
  return algorithm_composite(Algorithm::determinant, {matrices}, product_of_pivots);
}

Value inverse_composite(const Value& matrices) {
  require_square_f64(matrices);
  return algorithm_composite(Algorithm::inverse, {matrices}, eliminate_beside_identity);
}

}  // namespace plait::ops
