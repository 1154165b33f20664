#include "formats/onnx/ops/movement/concat.hpp"

#include <algorithm>

#include "formats/onnx/ops/arguments.hpp"

namespace plait::onnx {
namespace {

/// Whether the parts can be joined as they are, or else cannot be at all.
bool assume_parts_agree(Call& call, const Values& parts, int axis) {
  const Shape& first = parts.front().shape();
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const Shape& shape = parts[i].shape();
    if (shape.size() != first.size()) return true;
    for (const int other : ir::other_axes(parts[i].rank(), {axis})) {
      if (shape[other] == first[other]) continue;
      if (prove_different(shape[other], first[other])) return true;
      const std::string what = fmt::format("axis {} of inputs {} and 0", other, i);
      if (!call.assumes(Relation::equal, shape[other], first[other], what)) return false;
    }
  }
  return true;
}

/// The extent on `other` of the parts that are not empty on `axis`; the first part's, if all are.
Expr extent_of_filled(Call& call, const Values& parts, int axis, int other) {
  const Expr& first = parts.front().shape()[other];
  const auto agrees = [&](const Value& part) { return part.shape()[other] == first; };
  if (std::ranges::all_of(parts, agrees)) return first;
  Expr largest = 0;
  Expr length = 0;
  for (const Value& part : parts) {
    largest = max(largest, min(part.shape()[axis], 1) * part.shape()[other]);
    length = length + part.shape()[axis];
  }
  Expr extent = max(largest, (1 - min(length, 1)) * first);
  for (const Value& part : parts) {
    const Expr is_filled = min(part.shape()[axis], 1);
    call.require(Relation::equal, is_filled * part.shape()[other], is_filled * extent,
                 fmt::format("axis {} of {}", other, to_string(part.type())));
  }
  return extent;
}

}  // namespace

Value concat_parts(Call& call, Values parts, std::int64_t stated_axis) {
  Value fullest = std::ranges::max(parts, {}, &Value::rank);
  const int axis = settle_axis(stated_axis, fullest.rank());
  // PyTorch's placeholder is a list, whatever the rank of the others.
  std::erase_if(parts, [&](const Value& part) {
    const bool is_empty =
        part.rank() == fullest.rank() ? part.shape()[axis] == 0 : part.shape() == Shape{0};
    return is_empty && part.dtype() == fullest.dtype();
  });
  if (parts.empty()) return fullest;
  if (assume_parts_agree(call, parts, axis)) return concat(parts, axis);

  for (const Value& part : parts) require_rank(part, fullest.rank(), fullest.rank());
  Shape shape(fullest.rank());
  for (const int other : ir::other_axes(fullest.rank(), {axis})) {
    shape[other] = extent_of_filled(call, parts, axis, other);
  }
  for (Value& part : parts) {
    shape[axis] = part.shape()[axis];
    part = reshape(part, shape);
  }
  return concat(parts, axis);
}

}  // namespace plait::onnx
