#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.hpp"
#include "sym/expr.hpp"

namespace plait::ir {

using sym::Expr;
using sym::Symbol;
using Shape = std::vector<Expr>;
/// Positions of axes, from 0.
using AxisList = std::vector<int>;

struct Type {
  DType dtype = DType::f32;
  Shape shape;

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] Expr elements() const { return sym::product(shape); }
  bool operator==(const Type&) const = default;
};

/// "f32[batch, 10]".
std::string to_string(const Type& type);

Shape to_shape(const std::vector<std::int64_t>& extents);
/// The extents, if none has a symbol.
std::optional<std::vector<std::int64_t>> static_extents(const Shape& shape);

/// first, first + 1, ..., end - 1.
AxisList axis_range(int first, int end);
/// The axes of a rank that are not among `axes`, in order.
AxisList other_axes(int rank, const AxisList& axes);
AxisList inverse_permutation(const AxisList& order);

template <class T>
std::vector<T> pick(const std::vector<T>& items, const AxisList& axes) {
  std::vector<T> picked;
  picked.reserve(axes.size());
  for (const int axis : axes) picked.push_back(items.at(axis));
  return picked;
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The first `count` items, and those after them.
template <class T>
std::vector<T> first_of(const std::vector<T>& items, std::size_t count) {
  return {items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count)};
}
template <class T>
std::vector<T> rest_of(const std::vector<T>& items, std::size_t count) {
  return {items.begin() + static_cast<std::ptrdiff_t>(count), items.end()};
}

}  // namespace plait::ir
