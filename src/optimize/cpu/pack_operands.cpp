#include "optimize/cpu/pack_operands.hpp"

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "ir/packed/panels.hpp"
#include "optimize/cpu/error_budget.hpp"
#include "optimize/quantized/balance_factors.hpp"
#include "optimize/quantized/chosen_weights.hpp"
#include "optimize/quantized/decompose_quantized.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "optimize/quantized/pack_factors.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

using ir::axis_range;
using ir::AxisList;
using ir::joined;
using ir::pick;
using ir::Value;
using sym::Expr;

/// One operand of a contraction.
struct Side {
  Value value;
  AxisList batch;
  AxisList sum;
  bool is_constant;

  [[nodiscard]] AxisList rest() const { return ir::other_axes(value.rank(), joined(batch, sum)); }
  /// Its rows or columns.
  [[nodiscard]] Expr count() const { return product(pick(value.shape(), rest())); }
};

/// [batch..., the rest of `matrix`...], for a `vector` with one row.
Value multiply_and_sum(const Side& vector, const Side& matrix) {
  const AxisList order = joined(joined(matrix.batch, matrix.rest()), matrix.sum);
  const ir::Shape aligned =
      joined(joined(pick(vector.value.shape(), vector.batch), ir::Shape(matrix.rest().size(), 1)),
             pick(vector.value.shape(), vector.sum));
  const Value row = reshape(
      permute(vector.value, joined(joined(vector.batch, vector.rest()), vector.sum)), aligned);
  const int rank = matrix.value.rank();
  const DType dtype = has_8_bits(row) ? DType::i32 : row.dtype();
  return reduce(BinaryOp::add, cast(permute(matrix.value, order), dtype) * cast(row, dtype),
                axis_range(rank - static_cast<int>(matrix.sum.size()), rank));
}

Value multiply(const Side& left, const Side& right, const Arithmetic& arithmetic) {
  const ir::Contract op = {left.batch, right.batch, left.sum, right.sum};
  return packed_product({op, left.value, right.value}, right.is_constant, arithmetic);
}

Value pack_contraction(const Side& left, const Side& right, const Arithmetic& arithmetic) {
  if (left.count() == 1 && !right.is_constant) return multiply_and_sum(left, right);
  if (right.count() == 1 && !left.is_constant) return multiply_and_sum(right, left);

  // Vectors run along the columns, so a product with very few is better done transposed.
  const std::int64_t columns = likely(right.count());
  const bool is_narrow =
      columns < arithmetic.target.lanes(right.value.dtype()) / 2 && likely(left.count()) > columns;
  // Only panels stay quantized, so such weights go on the right.
  const std::optional<Dequantized> weights =
      left.is_constant && !right.is_constant ? as_dequantized(left.value) : std::nullopt;
  if (!is_narrow && (!weights || weights->format == nullptr))
    return multiply(left, right, arithmetic);
  const int batch_end = static_cast<int>(left.batch.size());
  const int columns_end = batch_end + static_cast<int>(right.rest().size());
  const Value transposed = multiply(right, left, arithmetic);
  return permute(transposed, joined(joined(axis_range(0, batch_end),
                                           axis_range(columns_end, transposed.rank())),
                                    axis_range(batch_end, columns_end)));
}

ir::Function pack_in_one_region(const ir::Function& f, const Arithmetic& all) {
  const auto constants = weight_nodes(f);
  const ErrorBudget budget(f, all);
  return rewrite::rebuild(
      f, [&](const ir::NodePtr& node, const ir::Node& original) -> std::vector<Value> {
        if (!is_product(*node)) return results_of(node);
        const ir::Type& type = node->types().front();
        const auto operand = [&](int i) {
          const Value& x = node->operands()[i];
          return cast(x, widened(x.dtype()));
        };
        const auto is_constant = [&](int i) {
          return constants.contains(original.operands()[i].node.get());
        };
        const int weights = is_constant(1) ? 1 : 0;
        Arithmetic arithmetic = budget.arithmetic_of(original);
        arithmetic.balances =
            arithmetic.fast && is_constant(weights) && has_uneven_weights(original, weights);

        const auto* op = node->as<ir::Contract>();
        const Value sums =
            op == nullptr
                ? packed_product({node->op(), operand(0), operand(1)}, is_constant(1), arithmetic)
                : pack_contraction({operand(0), op->left_batch, op->left_sum, is_constant(0)},
                                   {operand(1), op->right_batch, op->right_sum, is_constant(1)},
                                   arithmetic);
        return {reshape(cast(sums, type.dtype), type.shape)};
      });
}

ir::Function pack_in_every_region(const ir::Function& f, const Arithmetic& all) {
  const ErrorBudget budget(f, all);
  const auto enter = [&](const ir::NodePtr& node, const ir::NodePtr& original,
                         ir::Effects& effects) {
    const auto pack = [&](const ir::Region& region) {
      return std::make_shared<const ir::Function>(
          pack_in_every_region(*region, budget.arithmetic_of(*original)));
    };
    return make_control(with_regions(node->op(), pack), node->operands(), effects);
  };
  return pack_in_one_region(rewrite::rebuild_control(f, enter), all);
}

}  // namespace

ir::Function pack_operands(const ir::Function& f, const Arithmetic& arithmetic) {
  return pack_every_choice(decompose_quantized(pack_in_every_region(f, arithmetic)));
}

}  // namespace plait::optimize
