#include "ir/panels.hpp"

#include "ir/build.hpp"
#include "ir/composites.hpp"

namespace plait::ir {
namespace {

constexpr const char* composite_name = "from_panels";

}  // namespace

Value through_panels(const Value& x, const AxisList& batch, const AxisList& depth, int width) {
  const AxisList leading = joined(batch, depth);
  const AxisList rest = other_axes(x.rank(), leading);
  const AxisList order = joined(leading, rest);
  const Shape outer = pick(x.shape(), leading);
  const Expr columns = product(pick(x.shape(), rest));
  const Expr panels = ceil_div(columns, width);
  const int column_axis = static_cast<int>(leading.size());
  const int panel_axis = static_cast<int>(batch.size());

  const Shape none(column_axis, 0);
  const Value matrix = reshape(permute(x, order), joined(outer, {columns}));
  const Value padded = pad(matrix, joined(none, {0}), joined(none, {panels * width - columns}),
                           scalar(x.dtype(), 0));
  const Value packed =
      move_axis(reshape(padded, joined(outer, {panels, width})), column_axis, panel_axis);

  const auto unpack = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Value rows = reshape(move_axis(operands[0], panel_axis, column_axis), padded.shape());
    const Value ordered = reshape(slice(rows, column_axis, 0, columns), pick(x.shape(), order));
    return {permute(ordered, inverse_permutation(order))};
  };
  return composite(composite_name, {packed}, unpack).front();
}

bool is_in_panels(const Value& x) { return as_composite(x, composite_name) != nullptr; }

bool is_product(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return node.as<Contract>() != nullptr;
  return conv->groups == 1 || node.operands()[1].shape()[conv->window.size()] != 1;
}

}  // namespace plait::ir
