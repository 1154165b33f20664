#include "ops/movement/indexing.hpp"

#include "base/error.hpp"
#include "ir/types/bad_index.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/movement/reshaping.hpp"
#include "ops/movement/sorting.hpp"

namespace plait::ops {
namespace {

/// The part of `x` that `indices` reach: on the axes other than `axis`, they may be the shorter.
Value reached_corner(Value x, const Value& indices, int axis) {
  require_rank(indices, x.rank(), x.rank());
  for (const int other : other_axes(x.rank(), {axis})) {
    x = slice(x, other, 0, indices.shape()[other]);
  }
  return x;
}

/// The row-major position of each index, whose coordinates lie along the last axis of `indices`.
/// An index with any coordinate out of range gets a position that is too.
Value flat_positions(const Value& indices, const Shape& extents) {
  const int last = indices.rank() - 1;
  Value position = broadcast_to(from_extent(0), extents_between(indices, 0, last));
  Value is_bad = scalar(DType::boolean, 0);
  Value culprit = position;
  for (int i = 0; i < std::ssize(extents); ++i) {
    const Value extent = from_extent(extents[i]);
    const Value stated = reshape(slice(indices, last, i, 1), position.shape());
    const Value coordinate = select(stated < 0, stated + extent, stated);
    // Until one is bad, this is the latest.
    culprit = i == 0 ? stated : select(is_bad, culprit, stated);
    is_bad = is_bad | ir::is_outside(coordinate, extents[i] - 1);
    position = position * extent + coordinate;
  }
  return select(is_bad, ir::bad_index(ir::Culprit::coordinate, culprit), position);
}

Value scatter_mean(const Value& x, const Value& indices, const Value& updates, int axis) {
  if (x.dtype() == DType::boolean) fail("the mean is not defined for bool");
  const DType dtype = is_float(x.dtype())            ? DType::f64
                      : is_signed_integer(x.dtype()) ? DType::i64
                                                     : DType::u64;
  const auto total = [&](const Value& own, const Value& added) {
    return make(Scatter{axis}, {own, indices, added});
  };
  const Scalar one = traits(dtype).one;
  const Value counts = total(full(x.shape(), one), full(updates.shape(), one));
  const Value own = cast(x, dtype);
  const Value added = cast(updates, dtype);
  if (is_float(dtype)) return cast(total(own, added) / counts, x.dtype());

  // Quotients and remainders add up apart, as the terms themselves might overflow.
  const Value shares = make(Gather{axis}, {counts, indices});
  const auto rem = [](const Value& a, const Value& b) { return binary(BinaryOp::rem, a, b); };
  const Value rest = total(rem(own, counts), rem(added, shares));
  const Value rest_rounded_down = rest / counts - cast(rem(rest, counts) < 0, dtype);
  return cast(total(own / counts, added / shares) + rest_rounded_down, x.dtype());
}

/// `ir::Scatter`, for any `update`.
Value scatter_with(Update update, const Value& x, const Value& indices, const Value& updates,
                   int axis) {
  const auto exactly = [&](std::optional<BinaryOp> kind) {
    return make(Scatter{axis, kind}, {x, indices, updates});
  };
  const auto rounding_once = [&](BinaryOp kind) {
    return cast(make(Scatter{axis, kind}, {widen(x), indices, widen(updates)}), x.dtype());
  };
  const bool is_bool = x.dtype() == DType::boolean;
  switch (update) {
    case Update::add: return rounding_once(is_bool ? BinaryOp::max : BinaryOp::add);
    case Update::multiply: return rounding_once(is_bool ? BinaryOp::min : BinaryOp::mul);
    case Update::max: return exactly(BinaryOp::max);
    case Update::min: return exactly(BinaryOp::min);
    case Update::mean: return scatter_mean(x, indices, updates, axis);
    default: return exactly(std::nullopt);
  }
}

}  // namespace

Value put(const Value& x, const Value& indices, const Value& updates, int axis,
          std::optional<BinaryOp> kind) {
  // The builder of the sum lays the operands out as every kind wants them.
  return make(Scatter{axis, kind}, scatter_add(x, indices, updates, axis).node->operands());
}

Value take_along_axis(const Value& x, const Value& indices, int axis) {
  return make(Gather{axis}, {reached_corner(x, indices, axis), indices});
}

Value take_along_axis_broadcasting(const Value& x, const Value& indices, int axis) {
  const auto with_length = [&](Shape shape, const Expr& length) {
    shape[axis] = length;
    return shape;
  };
  const Shape shape = broadcast_shape(with_length(x.shape(), 1), indices.shape());
  return make(Gather{axis},
              {broadcast_to(x, with_length(shape, x.shape()[axis])), broadcast_to(indices, shape)});
}

Value put_along_axis(const Value& x, const Value& indices, const Value& updates, int axis,
                     Update update) {
  const Value corner = reached_corner(x, indices, axis);
  const Value changed = scatter_with(update, corner, indices, updates, axis);
  if (corner == x) return with_shape(changed, x.shape());

  const Shape none(x.rank(), 0);
  Shape beyond = x.shape();
  for (int i = 0; i < x.rank(); ++i) beyond[i] = beyond[i] - changed.shape()[i];
  const auto grown = [&](const Value& part) { return pad(part, none, beyond, like(part, 0)); };
  return select(grown(full(changed.shape(), traits(DType::boolean).one)), grown(changed), x);
}

Value gather_nd(const Value& x, const Value& indices, int depth, int batch_rank) {
  const Shape batch = extents_between(x, 0, batch_rank);
  const Shape indexed = extents_between(x, batch_rank, batch_rank + depth);
  const Shape rest = extents_between(x, batch_rank + depth, x.rank());
  const Value places = flat_positions(cast(indices, DType::i64), indexed);

  // The batch axes stay; the indexed axes become one, and so do the axes that list the indices.
  const Value table = reshape(x, joined(joined(batch, {product(indexed)}), rest));
  const Shape listed = joined(extents_between(places, 0, batch_rank),
                              {product(extents_between(places, batch_rank, places.rank()))});
  const Value column = reshape(places, joined(listed, Shape(rest.size(), 1)));
  const Value found = make(Gather{batch_rank}, {table, broadcast_to(column, joined(listed, rest))});
  return reshape(found, joined(places.shape(), rest));
}

Value take_points(const Value& x, Values coordinates) {
  const int depth = static_cast<int>(coordinates.size());
  if (depth == 1) return take(x, coordinates[0], 0);
  for (int axis = 0; axis < depth; ++axis) {
    // This gather fails on a bad coordinate, and so the error has that, not a row-major position.
    coordinates[axis] = take(iota(x.shape()[axis]), coordinates[axis], 0);
  }
  coordinates = broadcast_together(std::move(coordinates));
  return gather_nd(x, stack(coordinates, coordinates[0].rank()), depth);
}

Value scatter_nd(Context& context, const Value& x, const Value& indices, int depth,
                 const Value& updates, Update update) {
  const Shape indexed = extents_between(x, 0, depth);
  const Shape rest = extents_between(x, depth, x.rank());
  const Value flat = flat_positions(cast(indices, DType::i64), indexed);
  require_shape(context, updates, joined(flat.shape(), rest), "the updates");

  // Each index addresses a row of a matrix.
  const Shape rows = {flat.type().elements(), product(rest)};
  const Value table = reshape(x, {product(indexed), rows[1]});
  const Value places = broadcast_to(reshape(flat, {rows[0], 1}), rows);
  return reshape(scatter_with(update, table, places, reshape(updates, rows), 0), x.shape());
}

Value reverse_sequences(const Value& x, const Value& lengths, int batch_axis, int time_axis) {
  require_rank(lengths, 1, 1);
  const Expr& steps = x.shape()[time_axis];
  const Value length = along(cast(lengths, DType::i64), batch_axis, x.rank());
  const Value time = along(iota(steps), time_axis, x.rank());
  const Value source = select(time < length, length - 1 - time, time);
  const Value checked = select(ir::is_outside(length, steps),
                               ir::bad_index(ir::Culprit::sequence_length, length), source);
  return make(Gather{time_axis}, {x, broadcast_to(checked, x.shape())});
}

Value read_slice(const Value& x, int axis, const Value& starts, const Expr& count) {
  const Value first = cast(starts, DType::i64);
  const auto places_from = [&](const Value& start, const Value& offsets) {
    return select(ir::is_outside(start, x.shape()[axis] - count),
                  ir::bad_index(ir::Culprit::read_start, start), start + offsets);
  };
  if (starts.rank() == 0) return take(x, places_from(first, iota(count)), axis);
  Shape shape = x.shape();
  shape[axis] = count;
  const Value places = places_from(unsqueeze(first, axis_range(starts.rank(), x.rank())),
                                   along(iota(count), axis, x.rank()));
  return make(Gather{axis}, {x, broadcast_to(places, shape)});
}

Value repeat_by(Context& context, const Value& x, int axis, const Value& counts) {
  const Value list = cast(counts, DType::i64);
  context.extent(min(reduce(BinaryOp::min, list, {0}), 0), "least count");
  const Expr total = context.extent(reduce(BinaryOp::add, list, {0}), "length");
  const Value ends = cumulate(BinaryOp::add, list, 0);
  return take(x, search_sorted(ends, iota(total), /*counts_equal=*/true, context.effects()), axis);
}

}  // namespace plait::ops
