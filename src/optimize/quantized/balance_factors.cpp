#include "optimize/quantized/balance_factors.hpp"

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// Rows of weights that training has let die would otherwise make activations subnormal.
constexpr double least_row_size = 1e-12;

/// The axis of a reshape's operand that `axis` is, or else all of them.
ir::AxisList axes_before_reshape(const Value& x, int axis) {
  const ir::Shape& source = x.operand(0).shape();
  const sym::Expr leading = product(ir::first_of(x.shape(), axis));
  for (int i = 0; i < std::ssize(source); ++i) {
    if (source[i] == x.shape()[axis] && product(ir::first_of(source, i)) == leading) return {i};
  }
  return ir::axis_range(0, x.operand(0).rank());
}

/// Whether any of the stored floats that `weights` follow from differ much in size along `axis`.
bool is_uneven(const Value& weights, int axis) {
  if (weights.shape()[axis] == 1 || !is_float(weights.dtype())) return false;
  if (is_stored(weights)) {
    return !ask(weights, {.kind = ir::Question::Kind::is_even, .axis = axis});
  }
  if (const auto* op = weights.as<ir::Permute>()) {
    return is_uneven(weights.operand(0), op->order[axis]);
  }
  if (weights.as<ir::Reshape>() != nullptr) {
    return std::ranges::any_of(axes_before_reshape(weights, axis),
                               [&](int i) { return is_uneven(weights.operand(0), i); });
  }
  // As in Winograd's transform of the weights.
  if (const auto* op = weights.as<ir::Reduce>()) {
    const ir::Value& terms = weights.operand(0);
    return is_uneven(terms, ir::other_axes(terms.rank(), op->axes)[axis]);
  }
  if (const auto* op = weights.as<ir::Contract>()) {
    const ir::AxisList columns = op->right_rest(weights.operand(1).rank());
    const int column = axis - weights.rank() + static_cast<int>(columns.size());
    return column >= 0 && is_uneven(weights.operand(1), columns[column]);
  }
  // The sizes of an expert that the run picks would have to be found in each call.
  const auto* slice = weights.as<ir::Slice>();
  if (slice != nullptr && !ir::static_extents(slice->starts)) return false;
  const ir::Op& op = weights.node->op();
  const bool keeps_axes = is_view(op) || is_elementwise(op) || weights.as<ir::Pad>() != nullptr ||
                          weights.as<ir::Concat>() != nullptr;
  return keeps_axes && std::ranges::any_of(weights.node->operands(), [&](const Value& x) {
           return x.rank() == weights.rank() && is_uneven(x, axis);
         });
}

/// The last axis of `activations` is `axis` of `weights`, once for each group.
void move_sizes(Value& weights, int axis, Value& activations, std::int64_t groups) {
  const Value largest = reduce(BinaryOp::max, unary(UnaryOp::abs, weights),
                               ir::other_axes(weights.rank(), {axis}), true);
  // A weight that is not finite must spoil no column but its own.
  const Value sizes =
      select(compare(CompareOp::less, largest, like(largest, HUGE_VAL)),
             binary(BinaryOp::max, largest, like(largest, least_row_size)), like(largest, 1));
  const sym::Expr depth = weights.shape()[axis];
  weights = weights / sizes;
  activations = activations *
                reshape(broadcast_to(reshape(sizes, {depth}), {groups, depth}), {depth * groups});
}

}  // namespace

bool has_uneven_weights(const ir::Node& product, int side) {
  const Value& weights = product.operands()[side];
  const auto* op = product.as<ir::Contract>();
  if (op == nullptr) return side == 1 && is_uneven(weights, weights.rank() - 2);
  return std::ranges::any_of(side == 0 ? op->left_sum : op->right_sum,
                             [&](int axis) { return is_uneven(weights, axis); });
}

ir::Factors with_balanced_depth(ir::Factors factors, bool weights_are_right) {
  if (weights_are_right) {
    const auto* conv = std::get_if<ir::Conv>(&factors.op);
    move_sizes(factors.right, factors.depth_axes().back(), factors.left,
               conv != nullptr ? conv->groups : 1);
  } else {
    move_sizes(factors.left, factors.left.rank() - 1, factors.right, 1);
  }
  return factors;
}

}  // namespace plait::optimize
