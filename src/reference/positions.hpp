#pragma once

#include <plait/array.hpp>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ir/types/type.hpp"

namespace plait::reference {

using Extents = std::vector<std::int64_t>;
/// An index for each axis.
using Position = std::vector<std::int64_t>;

/// Calls `visit(position, offset)` for each position of `shape`; the offsets are 0, 1, 2, ...
template <class Visit>
void for_each_position(const Extents& shape, Visit visit) {
  if (std::ranges::find(shape, 0) != shape.end()) return;
  Position position(shape.size(), 0);
  for (std::int64_t offset = 0;; ++offset) {
    visit(position, offset);
    std::size_t axis = shape.size();
    while (axis > 0 && ++position[axis - 1] == shape[axis - 1]) position[--axis] = 0;
    if (axis == 0) return;
  }
}

bool is_inside(const Position& position, const Extents& shape);

/// The row-major offset of `position`, which must be inside `shape`.
std::int64_t offset_of(const Position& position, const Extents& shape);

/// The product of the extents of `axes`, or 0 if `array` is empty.
std::int64_t count_along(const Array& array, const ir::AxisList& axes);

/// A copy of `x`, whose axis `i` is the axis `order[i]` of `x`.
Array permuted(const Array& x, const ir::AxisList& order);

}  // namespace plait::reference
