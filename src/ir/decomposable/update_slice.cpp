#include "ir/decomposable/update_slice.hpp"

#include <fmt/format.h>

#include "ir/build.hpp"
#include "ir/types/bad_index.hpp"
#include "ir/types/type_checker.hpp"

namespace plait::ir {
namespace {

/// `starts` themselves, but only once each update has proved to fit. One of no elements always
/// does. The test is apart from the write, so that all the layers of a model share it.
Value starts_in_range(const Value& starts, const Expr& count, const Expr& length) {
  const Value first =
      select(is_outside(starts, length - count), bad_index(Culprit::update_start, starts), starts) *
      from_extent(min(count, 1));
  return starts + (take(iota(max(length, 1)), first, 0) - first);
}

/// The tensor's shape, with the update's numbers for symbols: a model may leave the width of its
/// cache open, and kernels are faster for knowing it.
Shape agreed_shape(Shape table, const Shape& update, int axis) {
  for (int i = 0; i < std::ssize(table); ++i) {
    if (i != axis && update[i].constant()) table[i] = update[i];
  }
  return table;
}

// These two have the tensor's rank.

Value iota_along(const Expr& extent, int axis, int rank) {
  return unsqueeze(iota(extent), other_axes(rank, {axis}));
}

Value starts_along(const UpdateSlice& op, const std::vector<Value>& operands) {
  return unsqueeze(effective_starts(op, operands[1], operands[2]),
                   axis_range(operands[2].rank(), operands[0].rank()));
}

}  // namespace

std::vector<Type> UpdateSlice::infer(TypeChecker& checker) const {
  using Relation = Check::Relation;
  checker.require_count(3);
  const Type& table = checker.type(0);
  const Type& update = checker.type(1);
  const Type& starts = checker.type(2);
  checker.require_axes({axis}, table);
  checker.require(update.dtype == table.dtype && update.rank() == table.rank(),
                  "the update must have the tensor's dtype and rank");
  checker.require(starts.dtype == DType::i64 && starts.rank() <= axis,
                  "the starts must be i64, and have only axes that come before the updated one");
  checker.require(!(circular && drops_rest), "nothing follows a circular update");
  for (int i = 0; i < table.rank(); ++i) {
    if (i == axis) continue;
    checker.need(Relation::equal, update.shape[i], table.shape[i],
                 [&] { return fmt::format("axis {} of the update and the tensor", i); });
    if (i >= starts.rank()) continue;
    checker.need(Relation::equal, starts.shape[i], table.shape[i],
                 [&] { return fmt::format("axis {} of the starts and the tensor", i); });
  }
  checker.need(Relation::less_equal, table.shape[axis], length,
               "the tensor's length, and the result's");
  checker.need(Relation::less_equal, update.shape[axis], length,
               "the update's length, and the result's");
  Type result = {table.dtype, agreed_shape(table.shape, update.shape, axis)};
  result.shape[axis] = length;
  return {result};
}

std::vector<Value> UpdateSlice::decompose(const std::vector<Value>& operands) const {
  const Value& update = operands[1];
  Value places =
      starts_along(*this, operands) + iota_along(update.shape()[axis], axis, update.rank());
  if (circular) places = binary(BinaryOp::rem, places, from_extent(length));
  return {make(Scatter{axis, std::nullopt},
               {before_update(*this, operands), broadcast_to(places, update.shape()), update})};
}

Value before_update(const UpdateSlice& op, const std::vector<Value>& operands) {
  const Value x =
      with_shape(operands[0], agreed_shape(operands[0].shape(), operands[1].shape(), op.axis));
  Shape room(x.rank(), 0);
  room[op.axis] = op.length - x.shape()[op.axis];
  Value table = pad_or_slice(x, Shape(x.rank(), 0), room, like(x, 0));
  if (!op.drops_rest) return table;
  const Value positions = iota_along(op.length, op.axis, x.rank());
  return select(compare(CompareOp::less, positions, starts_along(op, operands)), table, like(x, 0));
}

Value effective_starts(const UpdateSlice& op, const Value& update, const Value& starts) {
  if (op.circular) {
    const Value length = from_extent(op.length);
    return binary(BinaryOp::rem, binary(BinaryOp::rem, starts, length) + length, length);
  }
  return binary(BinaryOp::min, binary(BinaryOp::max, starts, like(starts, 0)),
                from_extent(op.length - update.shape()[op.axis]));
}

Value update_slice(const UpdateSlice& op, const Value& x, const Value& update,
                   const Value& starts) {
  Value places = cast(starts, DType::i64);
  // The type rule has the words for operands that do not fit.
  if (op.axis >= starts.rank() && op.axis < std::min(x.rank(), update.rank())) {
    if (!op.circular) places = starts_in_range(places, update.shape()[op.axis], op.length);
    places = broadcast_to(places, first_of(x.shape(), starts.rank()));
  }
  return make(op, {x, update, places});
}

}  // namespace plait::ir
