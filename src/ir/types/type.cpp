#include "ir/types/type.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace plait::ir {

std::string to_string(const Type& type) {
  return std::string(to_string(type.dtype)) + bracketed(type.shape);
}

Shape to_shape(const std::vector<std::int64_t>& extents) {
  return {extents.begin(), extents.end()};
}

std::optional<std::vector<std::int64_t>> static_extents(const Shape& shape) {
  std::vector<std::int64_t> extents;
  for (const Expr& extent : shape) {
    if (!extent.constant()) return std::nullopt;
    extents.push_back(extent.offset());
  }
  return extents;
}

AxisList axis_range(int first, int end) {
  AxisList axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

AxisList other_axes(int rank, const AxisList& axes) {
  AxisList others = axis_range(0, rank);
  std::erase_if(others, [&](int axis) { return std::ranges::find(axes, axis) != axes.end(); });
  return others;
}

AxisList inverse_permutation(const AxisList& order) {
  AxisList inverse(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) inverse.at(order[i]) = static_cast<int>(i);
  return inverse;
}

}  // namespace plait::ir
