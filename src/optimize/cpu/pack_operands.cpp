#include "optimize/cpu/pack_operands.hpp"

#include <algorithm>
#include <numeric>

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "ir/packed/panels.hpp"
#include "ir/packed/winograd.hpp"
#include "optimize/cpu/error_budget.hpp"
#include "optimize/cpu/shared_borders.hpp"
#include "optimize/layout/views.hpp"
#include "optimize/quantized/balance_factors.hpp"
#include "optimize/quantized/chosen_weights.hpp"
#include "optimize/quantized/decompose_quantized.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "optimize/quantized/pack_factors.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"
#include "target/tile.hpp"

namespace plait::optimize {
namespace {

using ir::axis_range;
using ir::AxisList;
using ir::joined;
using ir::pick;
using ir::Value;
using sym::Expr;

/// With more rows, packing a right operand costs next to nothing, and each task would copy it
/// again.
constexpr std::int64_t most_rows_in_place = 512;
/// The same, for one that a kernel computes, and may be able to store as panels for free.
constexpr std::int64_t most_rows_in_place_if_computed = 24;
/// The same, for a cotangent or an activation that would have to be copied from memory to memory.
constexpr std::int64_t most_rows_in_place_if_shared = 264;
/// With a shorter K, transposing a weight's gradient would cost as much as swapping saves.
constexpr std::int64_t least_depth_to_swap = 128;

/// A tiny product has a shuffle for each multiply-add, which beyond this K costs more than tiles
/// do.
constexpr std::int64_t most_tiny_depth = 8;
/// Of one iteration of its loop, which is written out.
constexpr std::int64_t most_tiny_multiply_adds = 32;
/// With fewer results, it does not matter how they are computed.
constexpr std::int64_t least_tiny_results = 256;

/// With a K no longer, a product only waits for its result to be written, which a map does in
/// order.
constexpr std::int64_t most_written_out_depth = 4;
/// Of a row. With fewer, the map spends much of its time starting rows.
constexpr std::int64_t least_written_out_vectors = 2;

/// Narrower matrices of a stack do better side by side, where they fill their panels.
constexpr std::int64_t least_stacked_vectors = 8;

/// One operand of a contraction.
struct Side {
  Value value;
  AxisList batch;
  AxisList sum;
  bool is_constant;
  /// Whether it has other readers, so that the kernel that computes it cannot store just panels.
  bool is_shared = false;

  [[nodiscard]] AxisList rest() const { return ir::other_axes(value.rank(), joined(batch, sum)); }
  /// Its rows or columns.
  [[nodiscard]] Expr count() const { return product(pick(value.shape(), rest())); }
  [[nodiscard]] Expr depth() const { return product(pick(value.shape(), sum)); }
};

/// Whether its neighbours in memory are neighbours along K.
bool has_depth_last(const Side& side) {
  const auto* permute = side.value.as<ir::Permute>();
  const AxisList stored = permute != nullptr ? pick(permute->order, side.sum) : side.sum;
  return std::ranges::count(stored, side.value.rank() - 1) > 0;
}

/// Whether the product sums over the rows of both operands, as the gradient of weights does.
bool sums_rows(const Side& left, const Side& right) {
  const auto has_rest_last = [](const Side& side) {
    return !side.is_constant && !side.rest().empty() &&
           is_innermost(side.value, side.rest().back());
  };
  return has_rest_last(left) && has_rest_last(right);
}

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

bool is_better_written_out(const Side& left, const Side& right, const Target& target) {
  const std::int64_t depth = right.depth().constant().value_or(0);
  // A weight's rows are put in order ahead.
  const bool has_dense_rows = right.is_constant || depth == 1 || !has_depth_last(right);
  return depth > 0 && depth <= most_written_out_depth && left.depth() == depth && has_dense_rows &&
         !has_8_bits(left.value) &&
         likely(right.count()) >= least_written_out_vectors * target.lanes(left.value.dtype());
}

/// As a sum of outer products, one for each position of K.
Value written_out(const Side& left, const Side& right) {
  const ir::Shape left_rest = pick(left.value.shape(), left.rest());
  const ir::Shape right_rest = pick(right.value.shape(), right.rest());
  const auto at = [](const Side& side, std::int64_t k, const ir::Shape& rows,
                     const ir::Shape& columns) {
    const AxisList kept = joined(side.batch, side.rest());
    const Value lines = reshape(permute(side.value, joined(kept, side.sum)),
                                joined(pick(side.value.shape(), kept), {side.depth()}));
    return reshape(slice(lines, lines.rank() - 1, k, 1),
                   joined(joined(pick(side.value.shape(), side.batch), rows), columns));
  };
  Value total = like(left.value, 0);
  for (std::int64_t k = 0; k < right.depth().offset(); ++k) {
    total = total + at(left, k, left_rest, ir::Shape(right_rest.size(), 1)) *
                        at(right, k, ir::Shape(left_rest.size(), 1), right_rest);
  }
  return total;
}

ir::Factors factors_of(const Side& left, const Side& right) {
  return {ir::Contract{left.batch, right.batch, left.sum, right.sum}, left.value, right.value};
}

/// Whether `right` lies in memory as a batch of plain matrices, and too few rows read it to repay a
/// copy.
bool is_better_in_place(const Side& left, const Side& right) {
  const AxisList leading = joined(right.batch, right.sum);
  Value source = right.value;
  while (source.as<ir::Reshape>() != nullptr) source = Value(source.operand(0));
  if (right.is_constant || is_view(source.node->op()) ||
      leading != axis_range(0, static_cast<int>(leading.size()))) {
    return false;
  }
  if (right.is_shared && sums_rows(left, right) &&
      likely(left.count()) <= most_rows_in_place_if_shared) {
    return true;
  }
  return source.as<ir::Parameter>() != nullptr
             ? likely(left.count()) <= most_rows_in_place
             : prove_less_equal(left.count(), most_rows_in_place_if_computed);
}

/// Panels that a loop reads are packed before it, if they can be, and so repay their copy.
Value multiply(const Side& left, const Side& right, const Arithmetic& arithmetic,
               bool may_be_in_a_loop) {
  Value y = packed_product(factors_of(left, right), right.is_constant, arithmetic);
  if (may_be_in_a_loop || y.as<ir::Contract>() == nullptr ||
      panel_form(y.operand(1)) != ir::PanelForm::plain || !is_better_in_place(left, right)) {
    return y;
  }
  const int width = width_of_panels(y.operand(1));
  return {with_operands(y.node, {y.operand(0), through_panels_in_place(right.value, width)})};
}

/// Whether there are many results, in rows or matrices that are too small for register tiles.
bool is_tiny(const Side& left, const Side& right, const Target& target) {
  const std::int64_t lanes = target.lanes(left.value.dtype());
  const Expr batches = product(pick(left.value.shape(), left.batch));
  const Expr item = batches == 1 ? right.count() : left.count() * right.count();
  const std::int64_t size = item.constant().value_or(0);
  const std::int64_t depth = right.depth().constant().value_or(0);
  return size > 0 && depth > 0 && depth <= most_tiny_depth && prove_less(right.count(), lanes) &&
         size / std::gcd(size, lanes) * depth <= most_tiny_multiply_adds &&
         !has_8_bits(left.value) &&
         !prove_less(batches * left.count() * right.count(), least_tiny_results) &&
         left.sum ==
             axis_range(left.value.rank() - static_cast<int>(left.sum.size()), left.value.rank()) &&
         !is_transposed(left.value);
}

/// Whether the operands do better in each other's roles.
bool is_better_transposed(const Side& left, const Side& right, const Target& target) {
  // Only panels stay quantized, so such weights go on the right.
  if (left.is_constant && !right.is_constant) {
    const std::optional<Dequantized> weights = as_dequantized(left.value);
    if (weights && weights->format != nullptr) return true;
  }
  // Vectors run along the columns, unless they can run along K too.
  const std::int64_t rows = likely(left.count());
  const std::int64_t columns = likely(right.count());
  if (columns < target.lanes(right.value.dtype()) / 2 && rows > columns) {
    return !has_depth_last(left) ||
           !splits_columns(factors_of(left, right), right.is_constant, target);
  }
  // The right operand streams as it lies, and the left one is read a column at a time.
  if (sums_rows(left, right) && rows >= 2 * columns &&
      likely(right.depth()) >= least_depth_to_swap) {
    return columns < panel_width(target, right.value.dtype(), std::nullopt);
  }
  // To pack an operand whose K is last is to transpose it. The other one and the result may be far
  // less to transpose.
  const double depth = likely_count(right.depth());
  const double others = static_cast<double>(rows) * (depth + static_cast<double>(columns));
  return !right.is_constant && has_depth_last(right) &&
         2 * others < depth * static_cast<double>(columns);
}

/// How many leading axes of `right` count matrices that all meet one left operand, as the `s` of
/// `mk,skn->msn` does. Taken as columns, they would make panels that straddle the matrices.
int stacking_axes(const Side& right, const Target& target) {
  if (right.is_constant || !right.batch.empty() || right.sum.empty()) return 0;
  const int first = right.sum.front();
  const int end = first + static_cast<int>(right.sum.size());
  if (right.sum != axis_range(first, end) || is_transposed(right.value)) return 0;
  const std::int64_t width = likely(product(ir::rest_of(right.value.shape(), end)));
  return width >= least_stacked_vectors * target.lanes(right.value.dtype()) ? first : 0;
}

/// `side`, whose first `count` axes are a batch, and whose summed ones have moved by `shift`.
Side as_batch(const Side& side, const Value& value, int count, int shift) {
  AxisList sum = side.sum;
  for (int& axis : sum) axis += shift;
  return {value, axis_range(0, count), sum, side.is_constant};
}

/// Swaps the axes from `first` to `middle` with those from there to `end`.
Value swap_axes(const Value& x, int first, int middle, int end) {
  AxisList order = axis_range(0, x.rank());
  std::rotate(order.begin() + first, order.begin() + middle, order.begin() + end);
  return permute(x, order);
}

Value pack_contraction(const Side& left, const Side& right, const Arithmetic& arithmetic,
                       bool may_be_in_a_loop) {
  // Winograd's kernel takes its products as they are.
  if (is_winograd_points(left.value)) {
    return packed_product(factors_of(left, right), right.is_constant, arithmetic);
  }
  if (left.count() == 1 && !right.is_constant) return multiply_and_sum(left, right);
  if (right.count() == 1 && !left.is_constant) return multiply_and_sum(right, left);
  if (is_tiny(left, right, arithmetic.target)) {
    return ir::make(factors_of(left, right).op, {left.value, as_tiny_operand(right.value)});
  }
  if (is_better_written_out(left, right, arithmetic.target)) return written_out(left, right);
  if (is_better_transposed(left, right, arithmetic.target)) {
    const Value transposed = multiply(right, left, arithmetic, may_be_in_a_loop);
    const int batch_end = static_cast<int>(left.batch.size());
    return swap_axes(transposed, batch_end, batch_end + static_cast<int>(right.rest().size()),
                     transposed.rank());
  }
  const int count = stacking_axes(right, arithmetic.target);
  if (count == 0) return multiply(left, right, arithmetic, may_be_in_a_loop);
  const ir::Shape stack = ir::first_of(right.value.shape(), count);
  const Value repeated = broadcast_to(left.value, joined(stack, left.value.shape()));
  const Value sums = multiply(as_batch(left, repeated, count, count),
                              as_batch(right, right.value, count, 0), arithmetic, may_be_in_a_loop);
  const ir::Shape rows = pick(left.value.shape(), left.rest());
  const ir::Shape columns = ir::rest_of(pick(right.value.shape(), right.rest()), count);
  return swap_axes(reshape(sums, joined(joined(stack, rows), columns)), 0, count,
                   count + static_cast<int>(rows.size()));
}

bool has_other_readers(const Value& x, const rewrite::Uses& uses) {
  return uses.count(x) > 1 ||
         (x.as<ir::Reshape>() != nullptr && has_other_readers(x.operand(0), uses));
}

ir::Function pack_in_one_region(const ir::Function& f, const Arithmetic& all, bool is_nested) {
  const auto constants = weight_nodes(f);
  const ErrorBudget budget(f, all);
  const SharedBorders borders(f);
  const rewrite::Uses uses(f);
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
        const auto is_shared = [&](int i) {
          return has_other_readers(original.operands()[i], uses);
        };
        const int weights = is_constant(1) ? 1 : 0;
        Arithmetic arithmetic = budget.arithmetic_of(original);
        arithmetic.balances = arithmetic.fast && !arithmetic.is_training && is_constant(weights) &&
                              has_uneven_weights(original, weights);

        const auto* op = node->as<ir::Contract>();
        const Value sums =
            op == nullptr
                ? packed_product(borders.applied_to({node->op(), operand(0), operand(1)}, original),
                                 is_constant(1), arithmetic)
                : pack_contraction(
                      {operand(0), op->left_batch, op->left_sum, is_constant(0), is_shared(0)},
                      {operand(1), op->right_batch, op->right_sum, is_constant(1), is_shared(1)},
                      arithmetic, is_nested);
        return {reshape(cast(sums, type.dtype), type.shape)};
      });
}

ir::Function pack_in_every_region(const ir::Function& f, const Arithmetic& all, bool is_nested) {
  const ErrorBudget budget(f, all);
  const auto enter = [&](const ir::NodePtr& node, const ir::NodePtr& original,
                         ir::Effects& effects) {
    const auto pack = [&](const ir::Region& region) {
      return std::make_shared<const ir::Function>(
          pack_in_every_region(*region, budget.arithmetic_of(*original), true));
    };
    return make_control(with_regions(node->op(), pack), node->operands(), effects);
  };
  return pack_in_one_region(rewrite::rebuild_control(f, enter), all, is_nested);
}

}  // namespace

ir::Function pack_operands(const ir::Function& f, const Arithmetic& arithmetic) {
  return pack_every_choice(decompose_quantized(pack_in_every_region(f, arithmetic, false)));
}

}  // namespace plait::optimize
