#include "reference/positions.hpp"

#include "base/scalar.hpp"

namespace plait::reference {

bool is_inside(const Position& position, const Extents& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (position[axis] < 0 || position[axis] >= shape[axis]) return false;
  }
  return true;
}

std::int64_t offset_of(const Position& position, const Extents& shape) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    offset = offset * shape[axis] + position[axis];
  }
  return offset;
}

std::int64_t count_along(const Array& array, const ir::AxisList& axes) {
  if (array.size() == 0) return 0;
  std::int64_t count = 1;
  for (const int axis : axes) count *= array.shape()[axis];
  return count;
}

Array permuted(const Array& x, const ir::AxisList& order) {
  Array result = Array::allocate(x.dtype(), ir::pick(x.shape(), order));
  Position source(order.size());
  for_each_position(result.shape(), [&](const Position& position, std::int64_t offset) {
    for (std::size_t axis = 0; axis < order.size(); ++axis) source[order[axis]] = position[axis];
    set_element(result, offset, element(x, offset_of(source, x.shape())));
  });
  return result;
}

}  // namespace plait::reference
