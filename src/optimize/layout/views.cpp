#include "optimize/layout/views.hpp"

#include <algorithm>

#include "ir/build.hpp"

namespace plait::optimize {

ir::Value reshaped(const ir::Value& x, const ir::Shape& shape) {
  return ir::reshape(x.as<ir::Reshape>() != nullptr ? x.operand(0) : x, shape);
}

ir::Value permuted(const ir::Value& x, const ir::AxisList& order) {
  const auto* inner = x.as<ir::Permute>();
  if (inner == nullptr) return ir::permute(x, order);
  return ir::permute(x.operand(0), ir::pick(inner->order, order));
}

bool moves_only_unit_axes(const ir::Shape& shape, const ir::AxisList& order) {
  ir::AxisList long_axes = order;
  std::erase_if(long_axes, [&](int axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(long_axes);
}

bool is_innermost(const ir::Value& x, int axis) {
  if (const auto* op = x.as<ir::Permute>()) return is_innermost(x.operand(0), op->order[axis]);
  const auto stride = [](const ir::Value& y, int i) {
    return product(ir::rest_of(y.shape(), i + 1));
  };
  if (x.shape()[axis] == 1) return false;
  if (!is_view(x.node->op())) return stride(x, axis) == 1;
  const ir::Value& source = x.operand(0);
  if (x.as<ir::Reshape>() == nullptr) return is_innermost(source, axis);
  for (int i = 0; i < source.rank(); ++i) {
    if (stride(source, i) == stride(x, axis)) return is_innermost(source, i);
  }
  return false;
}

}  // namespace plait::optimize
