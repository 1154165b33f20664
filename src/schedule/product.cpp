#include "schedule/product.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/packed/quantized_panels.hpp"
#include "ir/packed/rounded_blocks.hpp"

namespace plait::schedule {
namespace {

/// The value in whose memory `packed` lies, in order. An expert's panels lie among those of all.
Value holder_of(const Value& packed) {
  Value x = without_reshapes(packed);
  const auto* op = x.as<ir::Slice>();
  const bool is_one_piece = op != nullptr && op->shape.front() == 1 &&
                            ir::rest_of(op->shape, 1) == ir::rest_of(x.operand(0).shape(), 1) &&
                            op->steps == Shape(x.rank(), 1);
  return is_one_piece ? without_reshapes(x.operand(0)) : x;
}

/// Such a convolution reads each pixel several times, which repays a copy with the channels last.
bool has_overlapping_windows(const Value& product) {
  const auto* op = product.as<ir::Conv>();
  return op != nullptr && std::ranges::any_of(op->window, [](const ir::WindowAxis& axis) {
           return axis.kernel.constant() && prove_less(axis.stride, axis.kernel);
         });
}

}  // namespace

std::optional<Product> Product::of(const Value& value) {
  if (!is_product(*value.node) || !panel_form(value.operand(1))) return std::nullopt;
  return Product(value);
}

Product::Product(Value product) : ProductShape(std::move(product)), dtype(value.dtype()) {
  const Value& left_operand = value.operand(0);
  const Value& right = value.operand(1);
  form = panel_form(right).value();
  panels = right.operand(0);
  tables = ir::rest_of(right.node->operands(), 1);
  width = width_of_panels(right);
  if (form == ir::PanelForm::interleaved && !has_dots()) {
    split = static_cast<int>(panels.shape().back().offset());
  }
  format = format_in_panels(right);
  if (is_from_rounded_blocks(left_operand)) {
    left_source = without_reshapes(left_operand.operand(0));
    left_tables = ir::rest_of(left_operand.node->operands(), 1);
    block_size = block_size_of(left_operand);
    left_ = reshape(left_source, left_operand.shape());
    return;
  }
  left_ = has_dots() ? left_operand.operand(0) : left_operand;
  left_source = find_left_source();
}

std::vector<Value> Product::stored_operands() const {
  std::vector<Value> stored = {left_source};
  for (const Value& x : ir::joined(ir::joined({panels}, tables), left_tables)) {
    stored.push_back(holder_of(x));
  }
  return stored;
}

Element Product::left(const Index& batch_index, const Index& row, const Index& depth_index) const {
  return look_through_views(left_, left_index(batch_index, row, depth_index),
                            [&](const Value& x) { return x == left_source; });
}

Value Product::find_left_source() const {
  const Index outer = fresh_index(ir::joined(batch, rows));
  const Index inner = fresh_index(depth);
  const auto first_row = outer.begin() + std::ssize(batch);
  // A dot product reads neighbours together, so they must stay in their order.
  const auto is_kept = [&](const Value& x) { return has_dots() && x.as<ir::Reshape>() == nullptr; };
  const Element source = look_through_views(
      left_, left_index({outer.begin(), first_row}, {first_row, outer.end()}, inner), is_kept);
  const Expr offset = source.offset();
  const auto is_strided = [&](const Expr& position) {
    const std::optional<Symbol> symbol = position.symbol();
    return !symbol || stride_of(offset, *symbol).has_value();
  };
  if (!std::ranges::all_of(inner, is_strided)) return left_;
  const std::optional<Symbol> last = inner.empty() ? std::nullopt : inner.back().symbol();
  const bool is_transposed = last && stride_of(offset, *last) != Expr(1);
  return is_transposed && (split > 1 || has_overlapping_windows(value)) ? left_ : source.value;
}

}  // namespace plait::schedule
