#include "ir/packed/factors.hpp"

#include <utility>

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"

namespace plait::ir {
namespace {

Value with_zeros_after(const Value& x, int axis, const Expr& count) {
  const Shape none(x.rank(), 0);
  Shape after = none;
  after[axis] = count;
  return pad(x, none, after, like(x, 0));
}

/// `shape`, with its last axis cut into `groups` parts.
Shape in_groups(const Shape& shape, std::int64_t groups) {
  return joined(first_of(shape, shape.size() - 1), {groups, floor_div(shape.back(), groups)});
}

/// The sum of the elements of `x` that meet in each element of the result, which has `shape`. `x`
/// stands in the place of the left operand.
Value totals_of_rows(const Factors& factors, const Value& x, const Shape& shape) {
  if (const auto* op = std::get_if<Contract>(&factors.op)) {
    const AxisList rows = joined(op->left_batch, op->left_rest(x.rank()));
    const int kept = static_cast<int>(rows.size());
    const Value totals =
        reduce(BinaryOp::add, permute(x, joined(rows, op->left_sum)), axis_range(kept, x.rank()));
    return unsqueeze(totals, axis_range(kept, static_cast<int>(shape.size())));
  }
  const auto& op = std::get<Conv>(factors.op);
  const int rank = x.rank();
  const Value groups = reduce(BinaryOp::add, reshape(x, in_groups(x.shape(), op.groups)), {rank});
  const Value windows = make(Pool{BinaryOp::add, op.window}, {groups});
  return reshape(broadcast_to(unsqueeze(windows, {rank}), in_groups(shape, op.groups)), shape);
}

}  // namespace

Expr Factors::rows() const {
  if (const auto* contract = std::get_if<Contract>(&op)) {
    return sym::product(pick(left.shape(), contract->left_rest(left.rank())));
  }
  Expr count = left.shape().front();
  const Window& window = std::get<Conv>(op).window;
  for (std::size_t i = 0; i < window.size(); ++i) {
    count = count * window[i].output_extent(left.shape()[i + 1]);
  }
  return count;
}

Expr Factors::columns() const {
  if (const auto* contract = std::get_if<Contract>(&op)) {
    return sym::product(pick(right.shape(), contract->right_rest(right.rank())));
  }
  return floor_div(right.shape().back(), std::get<Conv>(op).groups);
}

Expr Factors::elements_for_a_row() const {
  Expr elements = right.shape()[depth_axes().back()];
  if (const auto* conv = std::get_if<Conv>(&op)) {
    for (const WindowAxis& axis : conv->window) elements = elements * axis.stride;
  }
  return elements;
}

AxisList Factors::depth_axes() const {
  const auto* contract = std::get_if<Contract>(&op);
  return contract != nullptr ? contract->right_sum : axis_range(0, right.rank() - 1);
}

Value Factors::along_columns(const Value& x) const {
  const auto* contract = std::get_if<Contract>(&op);
  if (contract == nullptr) return x;
  const AxisList& batch = contract->right_batch;
  const AxisList columns = contract->right_rest(x.rank());
  const Shape rows(contract->left_rest(left.rank()).size(), 1);
  return reshape(permute(x, joined(joined(batch, columns), contract->right_sum)),
                 joined(joined(pick(x.shape(), batch), rows), pick(x.shape(), columns)));
}

Factors Factors::with_padding_filled(const Value& fill) const {
  if (!std::holds_alternative<Conv>(op)) return *this;
  Conv conv = std::get<Conv>(op);
  Shape before(left.rank(), 0);
  Shape after = before;
  for (std::size_t i = 0; i < conv.window.size(); ++i) {
    before[i + 1] = std::exchange(conv.window[i].before, 0);
    after[i + 1] = std::exchange(conv.window[i].after, 0);
  }
  return {conv, pad(left, before, after, fill), right};
}

Factors Factors::with_depth_last() const {
  const auto* contract = std::get_if<Contract>(&op);
  if (contract == nullptr) return *this;
  const Expr depth = sym::product(pick(right.shape(), contract->right_sum));
  const auto arranged = [&](const Value& x, const AxisList& batch, const AxisList& sum) {
    const AxisList kept = joined(batch, other_axes(x.rank(), joined(batch, sum)));
    return reshape(permute(x, joined(kept, sum)), joined(pick(x.shape(), kept), {depth}));
  };
  const Value a = arranged(left, contract->left_batch, contract->left_sum);
  const Value b = arranged(right, contract->right_batch, contract->right_sum);
  const AxisList batch = axis_range(0, static_cast<int>(contract->left_batch.size()));
  return {Contract{batch, batch, {a.rank() - 1}, {b.rank() - 1}}, a, b};
}

Factors Factors::with_depth_multiple_of(std::int64_t count) const {
  const int axis = depth_axes().back();
  const Expr& extent = right.shape()[axis];
  const Expr missing = ceil_div(extent, count) * count - extent;
  if (missing == 0) return *this;
  const Value padded = with_zeros_after(right, axis, missing);
  if (const auto* contract = std::get_if<Contract>(&op)) {
    return {op, with_zeros_after(left, contract->left_sum.back(), missing), padded};
  }
  const std::int64_t groups = std::get<Conv>(op).groups;
  const Shape pixels = first_of(left.shape(), left.rank() - 1);
  const Value channels =
      with_zeros_after(reshape(left, joined(pixels, {groups, extent})), left.rank(), missing);
  return {op, reshape(channels, joined(pixels, {(extent + missing) * groups})), padded};
}

bool is_transposed(const Value& x) {
  if (const auto* op = x.as<Permute>()) return op->order.back() != x.rank() - 1;
  return (is_view(x.node->op()) || x.as<Pad>() != nullptr) && is_transposed(x.operand(0));
}

Value centered_product(const Factors& factors, const Value& left_zero, const Value& right_zero,
                       const Multiply& multiply) {
  const auto wide = [](const Value& x) { return cast(x, DType::i32); };
  // Padding stands for 0, which is the zero point.
  const Factors padded = is_all_zeros(left_zero) ? factors : factors.with_padding_filled(left_zero);
  Value sums = multiply(padded);
  if (!is_all_zeros(right_zero)) {
    const Value totals = totals_of_rows(padded, wide(padded.left) - wide(left_zero), sums.shape());
    sums = sums - totals * broadcast_to(wide(right_zero), sums.shape());
  }
  if (!is_all_zeros(left_zero)) {
    const Value totals = reduce(BinaryOp::add, wide(padded.right), padded.depth_axes(), true);
    sums = sums - padded.along_columns(totals) * wide(left_zero);
  }
  return sums;
}

bool is_all_zeros(const Value& x) {
  const Value* source = &x;
  while (is_view(source->node->op()) || source->as<Cast>() != nullptr) source = &source->operand(0);
  return ask(*source, {Question::Kind::is_all_zeros});
}

}  // namespace plait::ir
