// Gathers. An index out of range is a run-time error.

#include "formats/onnx/ops/formula.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

const Value& indices_of(Call& call) {
  const Value& indices = call.input(1);
  if (!is_integer(indices.dtype())) {
    fail("the indices must be integers, not {}", to_string(indices.type()));
  }
  return indices;
}

Value gather(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const std::optional<Scalar> index = indices.rank() == 0 ? uniform_value(indices) : std::nullopt;
  if (!index) return take(x, indices, axis);
  // One constant index is a view, which a consumer reads through.
  const Expr start = index->to_integer() + (index->to_integer() < 0 ? x.shape()[axis] : 0);
  return reshape(slice(x, axis, start, 1), ir::pick(x.shape(), ir::other_axes(x.rank(), {axis})));
}

Value gather_elements(Call& call) {
  Value x = call.input(0);
  const Value& indices = indices_of(call);
  require_rank(indices, x.rank(), x.rank());
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  for (const int other : ir::other_axes(x.rank(), {axis})) {
    x = slice(x, other, 0, indices.shape()[other]);
  }
  return ir::make(ir::Gather{axis}, {x, indices});
}

/// The row-major position of each index, whose coordinates lie along the last axis of `indices`.
/// An index with any coordinate out of range gets a position that is too.
Value flat_positions(const Value& indices, const Shape& extents) {
  const int last = indices.rank() - 1;
  Value position = broadcast_to(ir::from_extent(0), extents_between(indices, 0, last));
  Value is_outside = ir::scalar(DType::boolean, 0);
  for (int i = 0; i < std::ssize(extents); ++i) {
    const Value extent = ir::from_extent(extents[i]);
    const Value stated = reshape(slice(indices, last, i, 1), position.shape());
    const Value coordinate = select(stated < 0, stated + extent, stated);
    is_outside = is_outside | (coordinate < 0) | ~(coordinate < extent);
    position = position * extent + coordinate;
  }
  return select(is_outside, ir::from_extent(product(extents)), position);
}

Value gather_nd(Call& call) {
  const Value& x = call.input(0);
  const Value indices = cast(indices_of(call), DType::i64);
  require_rank(indices, 1);
  const std::int64_t batch_dims = call.integer("batch_dims", 0);
  const std::int64_t depth = indices.shape().back().constant().value_or(-1);
  if (batch_dims < 0 || batch_dims >= indices.rank() || depth < 0 ||
      depth > x.rank() - batch_dims) {
    fail("the indices {} do not fit {} with batch_dims {}", to_string(indices.type()),
         to_string(x.type()), batch_dims);
  }
  const int first = static_cast<int>(batch_dims);
  const int end = first + static_cast<int>(depth);
  const Shape batch = extents_between(x, 0, first);
  const Shape indexed = extents_between(x, first, end);
  const Shape rest = extents_between(x, end, x.rank());
  const Value positions = flat_positions(indices, indexed);

  // The batch axes stay; the indexed axes become one, and so do the axes that list the indices.
  const Value table = reshape(x, ir::joined(ir::joined(batch, {product(indexed)}), rest));
  const Shape listed = ir::joined(extents_between(positions, 0, first),
                                  {product(extents_between(positions, first, positions.rank()))});
  const Value column = reshape(positions, ir::joined(listed, Shape(rest.size(), 1)));
  const Value found =
      ir::make(ir::Gather{first}, {table, broadcast_to(column, ir::joined(listed, rest))});
  return reshape(found, ir::joined(positions.shape(), rest));
}

}  // namespace

OpRows indexing_ops() {
  return {
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
  };
}

}  // namespace plait::onnx
