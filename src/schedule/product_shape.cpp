#include "schedule/product_shape.hpp"

namespace plait::schedule {

using ir::joined;
using ir::pick;

ProductShape::ProductShape(Value product) : value(std::move(product)) {
  const Value& left = value.operand(0);
  const Value& right = value.operand(1);
  if (const auto* op = value.as<ir::Contract>()) {
    batch = pick(left.shape(), op->left_batch);
    rows = pick(left.shape(), op->left_rest(left.rank()));
    depth = pick(right.shape(), op->right_sum);
    column_axes = pick(right.shape(), op->right_rest(right.rank()));
  } else {
    batch = {value.as<ir::Conv>()->groups};
    rows = {value.shape().begin(), value.shape().end() - 1};
    depth = {right.shape().begin(), right.shape().end() - 1};
    column_axes = {floor_div(right.shape().back(), batch.front())};
  }
  columns = sym::product(column_axes);
}

Index ProductShape::left_index(const Index& batch_index, const Index& row,
                               const Index& depth_index) const {
  if (const auto* op = value.as<ir::Contract>()) {
    const ir::AxisList axes =
        joined(joined(op->left_batch, op->left_rest(value.operand(0).rank())), op->left_sum);
    return pick(joined(joined(batch_index, row), depth_index), ir::inverse_permutation(axes));
  }
  const ir::Window& window = value.as<ir::Conv>()->window;
  Index index = {row.front()};
  for (std::size_t i = 0; i < window.size(); ++i) {
    index.push_back(row[i + 1] * window[i].stride + depth_index[i] * window[i].dilation -
                    window[i].before);
  }
  index.push_back(batch_index.front() * depth.back() + depth_index.back());
  return index;
}

Index ProductShape::right_index(const Index& batch_index, const Index& column,
                                const Index& depth_index) const {
  const auto* op = value.as<ir::Contract>();
  if (op == nullptr) return joined(depth_index, {batch_index.front() * columns + column.front()});
  const ir::AxisList axes =
      joined(joined(op->right_batch, op->right_rest(value.operand(1).rank())), op->right_sum);
  return pick(joined(joined(batch_index, column), depth_index), ir::inverse_permutation(axes));
}

Index ProductShape::result_index(const Index& batch_index, const Index& row,
                                 const Expr& column) const {
  if (value.as<ir::Conv>() != nullptr) return joined(row, {batch_index.front() * columns + column});
  return joined(joined(batch_index, row), unflatten(column_axes, column));
}

}  // namespace plait::schedule
