#include "ops/movement/selection.hpp"

#include "ops/algorithms.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/movement/sorting.hpp"

namespace plait::ops {
namespace {

Value as_count(const Value& flags) { return cast(flags, DType::i64); }

Value i64_zeros(const Expr& length) { return zeros({DType::i64, {length}}); }

/// A list of `length` with each of `values` at its place, and 0 where there is none.
Value placed(const Value& values, const Value& places, const Expr& length) {
  return make(Scatter{0, std::nullopt}, {i64_zeros(length), places, values});
}

/// Whether each row, taken in `order`, differs from the one before it.
Value starts_of_groups(const Value& rows, const Value& order, bool nans_are_equal) {
  const Value position = iota(order.shape()[0]);
  const Value row = take(rows, order, 0);
  const Value previous = take(rows, take(order, max(position - 1, 0), 0), 0);
  Value is_same = equal(row, previous);
  if (nans_are_equal) is_same = is_same | (is_nan(row) & is_nan(previous));
  return ~reduce(BinaryOp::min, is_same, {1}) | equal(position, 0);
}

}  // namespace

Value nonzero_positions(Context& context, const Value& x) {
  const Expr length = x.type().elements();
  // Old exporters spell a range this way, and its length should stay known.
  if (const std::optional<Scalar> same = uniform_value(x)) {
    const bool is_zero = apply(CompareOp::equal, *same, traits(x.dtype()).zero);
    return iota(is_zero ? 0 : length);
  }
  const Value flags = cast(as_list(x), DType::boolean);
  const Value count = reduce(BinaryOp::add, cast(flags, position_dtype(length)), {0});
  return true_positions(flags, iota(context.extent(cast(count, DType::i64), "count")));
}

Value true_positions(const Value& flags, const Value& slots) {
  require_rule(flags.dtype() == DType::boolean && flags.rank() == 1 && slots.rank() == 1,
               "true_positions", {flags, slots}, "both must be lists, and the first of bools");
  const Expr& count = slots.shape()[0];
  return algorithm_composite(Algorithm::true_positions, {flags, slots}, [&](const Values& given) {
    // The false ones all go to a place before the first, which is dropped.
    const Value counts = cumulate(BinaryOp::add, as_count(given[0]), 0);
    const Value places = select(given[0], counts, i64_zeros(1));
    return slice(placed(iota(flags.shape()[0]), places, count + 1), 0, 1, count);
  });
}

Value coordinates_of(const Value& positions, const Shape& shape) {
  if (shape.empty()) return zeros({DType::i64, {0, positions.shape()[0]}});
  Values rows(shape.size());
  Value rest = unsqueeze(positions, {0});
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
    rows[axis] = binary(BinaryOp::rem, rest, from_extent(shape[axis]));
    rest = rest / from_extent(shape[axis]);
  }
  rows[0] = rest;
  return concat(rows, 0);
}

UniqueResult unique(Context& context, const Value& x, int axis, bool sorted, bool nans_are_equal) {
  const Expr& length = x.shape()[axis];
  const Expr width = product(pick(x.shape(), other_axes(x.rank(), {axis})));
  const Value rows = reshape(move_axis(x, axis, 0), {length, width});

  const Value order = argsort_rows(rows, context.effects());
  const Value starts = starts_of_groups(rows, order, nans_are_equal);
  Value firsts = take(order, nonzero_positions(context, starts), 0);
  Value groups = placed(cumulate(BinaryOp::add, as_count(starts), 0) - 1, order, length);
  const Expr count = firsts.shape()[0];
  if (!sorted) {
    const Value by_appearance = argsort(firsts, 0);
    firsts = take(firsts, by_appearance, 0);
    groups = take(placed(iota(count), by_appearance, count), groups, 0);
  }
  const Value sizes = scatter_add(i64_zeros(count), groups, from_extent(1), 0);
  return {take(x, firsts, axis), firsts, groups, sizes};
}

}  // namespace plait::ops
