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

}  // namespace plait::optimize
