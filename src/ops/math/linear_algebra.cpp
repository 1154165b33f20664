#include "ops/math/linear_algebra.hpp"

#include "ir/control/control.hpp"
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
Values eliminate_all(Context& context, const Value& matrices) {
  const Shape& shape = matrices.shape();
  // An empty matrix takes no step, but the step must still be valid.
  const Value filled = with_extent(with_extent(matrices, 1, max(shape[1], 1)), 2, max(shape[2], 1));
  const auto step = [](const Values& given, Effects& /*effects*/) {
    return eliminate(given[0], given[1]);
  };
  return scan({filled}, {{iota(shape[1])}, shape[1]}, step, context.effects(), Extents::fixed);
}

}  // namespace

Value determinant(Context& context, const Value& x) {
  const Value factors = eliminate_all(context, square_matrices(context, x))[1];
  const Shape batch = extents_between(x, 0, x.rank() - 2);
  return cast(reshape(reduce(BinaryOp::mul, factors, {0}), batch), x.dtype());
}

Value matrix_inverse(Context& context, const Value& x) {
  // The steps that turn a matrix into the identity turn the identity into its inverse.
  const Value matrices = square_matrices(context, x);
  const Expr& size = matrices.shape().back();
  const Value unit = cast(eye(size, size, from_extent(0)), DType::f64);
  const Values done =
      eliminate_all(context, concat({matrices, broadcast_to(unit, matrices.shape())}, 2));
  const Value inverses = slice(slice(done[0], 1, 0, size), 2, size, size);
  const Value is_singular = equal(reduce(BinaryOp::min, abs(done[1]), {0}), 0);
  const Value nan = like(inverses, std::numeric_limits<double>::quiet_NaN());
  return cast(reshape(select(is_singular, nan, inverses), x.shape()), x.dtype());
}

}  // namespace plait::ops
