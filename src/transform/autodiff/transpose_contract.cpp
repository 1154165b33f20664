// The transpose of a contraction, which is a contraction.

#include <algorithm>

#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// The axis of `x` that is the last of the value that it permutes, which is the last in memory.
int innermost_axis(const Value& x) {
  int axis = x.rank() - 1;
  std::vector<const Permute*> chain;
  for (const Value* link = &x; link->as<Permute>() != nullptr; link = &link->operand(0)) {
    chain.insert(chain.begin(), link->as<Permute>());
  }
  for (const Permute* op : chain) axis = inverse_permutation(op->order)[axis];
  return axis;
}

/// An operand of a contraction.
struct Factor {
  const Value& value;
  AxisList batch;
  AxisList sum;
  AxisList rest;
  /// Where `rest` is in the result.
  AxisList rest_in_result;
};

/// The cotangent of `own`. The operands come in the order that leaves its innermost axis last.
Value contract_back(const Value& g, const Factor& own, const Factor& other,
                    std::optional<DType> compute) {
  AxisList summed;  // The axes of `own` that `other` brings, in the order that it has them.
  for (int axis = 0; axis < other.value.rank(); ++axis) {
    const auto pair = std::ranges::find(other.sum, axis);
    if (pair != other.sum.end()) summed.push_back(own.sum[pair - other.sum.begin()]);
  }
  const AxisList batch = axis_range(0, static_cast<int>(own.batch.size()));
  const auto ordered = [&](const Value& x, const AxisList& first, const AxisList& second) {
    return permute(x, inverse_permutation(joined(joined(own.batch, first), second)));
  };
  if (std::ranges::count(own.rest, innermost_axis(own.value)) > 0) {
    const Contract op = {other.batch, batch, other.rest, other.rest_in_result, compute};
    return ordered(make(op, {other.value, g}), summed, own.rest);
  }
  const Contract op = {batch, other.batch, other.rest_in_result, other.rest, compute};
  return ordered(make(op, {g, other.value}), own.rest, summed);
}

}  // namespace

Value transpose_contract(const Contract& op, const Values& operands, int which,
                         const Value& cotangent) {
  const Value& a = operands[0];
  const Value& b = operands[1];
  const int middle = a.rank() - static_cast<int>(op.left_sum.size());
  const Factor left = {a, op.left_batch, op.left_sum, op.left_rest(a.rank()),
                       axis_range(static_cast<int>(op.left_batch.size()), middle)};
  const Factor right = {b, op.right_batch, op.right_sum, op.right_rest(b.rank()),
                        axis_range(middle, cotangent.rank())};
  return which == 0 ? contract_back(cotangent, left, right, op.compute)
                    : contract_back(cotangent, right, left, op.compute);
}

}  // namespace plait::transform
