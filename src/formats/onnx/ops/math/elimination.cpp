// Determinants and inverses, by Gauss-Jordan elimination with partial pivoting. They compute in
// f64, so that a product of pivots does not overflow on its way to a result that fits.

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/control/control.hpp"
#include "ops/composites.hpp"

namespace plait::onnx {
namespace {

/// One step on [matrix, row, column], with the largest pivot of column `k`. Gives the matrices, in
/// which that column has become the identity's, and the factor that the step contributes to each
/// determinant.
Values eliminate(const Value& matrices, const Value& k) {
  const Value row = along(ir::iota(matrices.shape()[1]), 1, 3);
  const auto column = [&](const Value& x) { return unsqueeze(take(x, k, 2), {2}); };
  const Value sizes = select(row < k, like(matrices, -1), abs(column(matrices)));
  const Value best = unsqueeze(argmax(sizes, 1), {1});
  const Value order = select(equal(row, k), best, select(equal(row, best), k, row));
  const Value swapped = ir::make(ir::Gather{1}, {matrices, broadcast_to(order, matrices.shape())});

  const Value pivot_row = unsqueeze(take(swapped, k, 1), {1});
  const Value pivot = column(pivot_row);
  const Value divisor = select(equal(pivot, 0), like(pivot, 1), pivot);
  return {
      select(equal(row, k), pivot_row / divisor, swapped - column(swapped) / divisor * pivot_row),
      select(equal(best, k), pivot, -pivot)};
}

/// The node's square matrices, as f64[matrix, row, column].
Value square_matrices(Call& call) {
  const Value& x = call.float_input(0);
  require_rank(x, 2);
  const Expr& size = x.shape().back();
  call.require(Relation::equal, x.shape()[x.rank() - 2], size, "the rows and the columns");
  return reshape(cast(x, DType::f64), {product(extents_between(x, 0, x.rank() - 2)), size, size});
}

/// Eliminates as many columns as there are rows. Gives the matrices, and each step's factors.
Values eliminate_all(Call& call, const Value& matrices) {
  const Shape& shape = matrices.shape();
  // An empty matrix takes no step, but the step must still be valid.
  const Value filled = with_extent(with_extent(matrices, 1, max(shape[1], 1)), 2, max(shape[2], 1));
  const auto step = [](const Values& given, ir::Effects& /*effects*/) {
    return eliminate(given[0], given[1]);
  };
  return ir::scan({filled}, {{ir::iota(shape[1])}, shape[1]}, step, call.effects(),
                  ir::Extents::fixed);
}

Value determinant(Call& call) {
  const Value factors = eliminate_all(call, square_matrices(call))[1];
  const Value& x = call.input(0);
  const Shape batch = extents_between(x, 0, x.rank() - 2);
  return cast(reshape(reduce(BinaryOp::mul, factors, {0}), batch), x.dtype());
}

/// The steps that turn a matrix into the identity turn the identity into its inverse. A singular
/// matrix gives NaN.
Value matrix_inverse(Call& call) {
  const Value matrices = square_matrices(call);
  const Expr& size = matrices.shape().back();
  const Value unit = cast(equal(along(ir::iota(size), 0, 2), ir::iota(size)), DType::f64);
  const Values done =
      eliminate_all(call, ir::concat({matrices, broadcast_to(unit, matrices.shape())}, 2));
  const Value inverses = slice(slice(done[0], 1, 0, size), 2, size, size);
  const Value is_singular = equal(reduce(BinaryOp::min, abs(done[1]), {0}), 0);
  const Value nan = like(inverses, std::numeric_limits<double>::quiet_NaN());
  const Value& x = call.input(0);
  return cast(reshape(select(is_singular, nan, inverses), x.shape()), x.dtype());
}

}  // namespace

OpRows elimination_ops() {
  return {
      {"Det", determinant},
      {"Inverse", matrix_inverse, microsoft_domain},
  };
}

}  // namespace plait::onnx
