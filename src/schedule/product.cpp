#include "schedule/product.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace plait::schedule {

using ir::joined;
using ir::pick;

std::optional<Product> Product::of(const Value& value) {
  return is_product(*value.node) ? std::optional(Product(value)) : std::nullopt;
}

Product::Product(Value value) : dtype(value.dtype()), value_(std::move(value)) {
  const Value& left_operand = value_.operand(0);
  const Value& right = value_.operand(1);
  if (const auto* op = value_.as<ir::Contract>()) {
    batch = pick(left_operand.shape(), op->left_batch);
    rows = pick(left_operand.shape(), op->left_rest(left_operand.rank()));
    depth = pick(right.shape(), op->right_sum);
    columns = product(pick(right.shape(), op->right_rest(right.rank())));
  } else {
    batch = {value_.as<ir::Conv>()->groups};
    rows = {value_.shape().begin(), value_.shape().end() - 1};
    depth = {right.shape().begin(), right.shape().end() - 1};
    columns = floor_div(right.shape().back(), batch.front());
  }
  const std::optional<ir::PanelForm> packing = panel_form(right);
  if (!packing) fail("a product cannot be scheduled before its operands are packed");
  form = *packing;
  const bool has_dots = form == ir::PanelForm::interleaved;
  panels = right.operand(0);
  tables = ir::rest_of(right.node->operands(), 1);
  width = static_cast<int>(panels.shape()[panels.rank() - (has_dots ? 2 : 1)].offset());
  left_ = has_dots ? left_operand.operand(0) : left_operand;
  left_source = find_left_source();
}

Element Product::left(const Index& batch_index, const Index& row, const Index& depth_index) const {
  return look_through_views(left_, left_index(batch_index, row, depth_index),
                            [&](const Value& x) { return x == left_source; });
}

Index Product::left_index(const Index& batch_index, const Index& row,
                          const Index& depth_index) const {
  if (const auto* op = value_.as<ir::Contract>()) {
    const ir::AxisList axes =
        joined(joined(op->left_batch, op->left_rest(value_.operand(0).rank())), op->left_sum);
    return pick(joined(joined(batch_index, row), depth_index), ir::inverse_permutation(axes));
  }
  const ir::Window& window = value_.as<ir::Conv>()->window;
  Index index = {row.front()};
  for (std::size_t i = 0; i < window.size(); ++i) {
    index.push_back(row[i + 1] * window[i].stride + depth_index[i] * window[i].dilation);
  }
  index.push_back(batch_index.front() * depth.back() + depth_index.back());
  return index;
}

Index Product::result_index(const Index& batch_index, const Index& row, const Expr& column) const {
  if (value_.as<ir::Conv>() != nullptr) {
    return joined(row, {batch_index.front() * columns + column});
  }
  const Index leading = joined(batch_index, row);
  const Shape column_axes(value_.shape().begin() + std::ssize(leading), value_.shape().end());
  return joined(leading, unflatten(column_axes, column));
}

Value Product::find_left_source() const {
  const Index outer = fresh_index(joined(batch, rows));
  const Index inner = fresh_index(depth);
  const auto split = outer.begin() + std::ssize(batch);
  // A dot product reads neighbours together, so they must stay in their order.
  const auto is_kept = [&](const Value& x) {
    return form == ir::PanelForm::interleaved && x.as<ir::Reshape>() == nullptr;
  };
  const Element source = look_through_views(
      left_, left_index({outer.begin(), split}, {split, outer.end()}, inner), is_kept);
  const Expr offset = source.offset();
  const auto is_strided = [&](const Expr& position) {
    const std::optional<Symbol> symbol = position.symbol();
    return !symbol || stride_of(offset, *symbol).has_value();
  };
  return std::ranges::all_of(inner, is_strided) ? source.value : left_;
}

}  // namespace plait::schedule
