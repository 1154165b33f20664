#include "ops/movement/sorting.hpp"

#include "ir/control/control.hpp"
#include "ops/detach.hpp"
#include "ops/formula.hpp"

namespace plait::ops {

Value argsort(const Value& x, int axis, Order order) {
  return make(Sort{axis, x.shape()[axis], order == Order::descending}, {x});
}

TopKResult top_k(const Value& x, int axis, const Expr& k, Order order) {
  const Value places = make(Sort{axis, k, order == Order::descending}, {x});
  return {make(Gather{axis}, {x, places}), places};
}

Value argsort_rows(const Value& rows, Effects& effects) {
  const Expr& width = rows.shape()[1];
  if (width == 1) return argsort(as_list(rows), 0);
  // A stable sort by each column, from the last.
  const auto refine = [](const Values& inputs, Effects& /*effects*/) -> Values {
    const Value& order = inputs[0];
    return {take(order, argsort(take(inputs[1], order, 0), 0), 0)};
  };
  const Scanned columns = {{move_axis(rows, 1, 0)}, width, /*reverse=*/true};
  return scan({iota(rows.shape()[0])}, columns, refine, effects, Extents::fixed)[0];
}

Value partition_point(const Shape& shape, const Expr& count,
                      const std::function<Value(const Value&)>& is_before, Effects& effects) {
  constexpr int most_halvings = 63;
  // The point is among the `size` positions from `first` on.
  const auto halve = [&](const Values& carried, Effects& /*effects*/) -> Values {
    const Value& size = carried[1];
    const Value& first = carried[2];
    const Value half = size / 2;
    return {size - half > 1, size - half,
            select(is_before(first + (half - 1)), first + half, first)};
  };
  const Values initial = {from_extent(count) > 1, from_extent(count), zeros({DType::i64, shape})};
  return while_loop(initial, most_halvings, halve, effects, Extents::fixed)[2];
}

Value search_sorted(const Value& sorted, const Value& values, bool counts_equal, Effects& effects) {
  if (sorted.shape()[0] == 0) return zeros({DType::i64, values.shape()});
  const auto precedes = [](const Value& a, const Value& b) {
    return (a < b) | (is_nan(b) & ~is_nan(a));
  };
  // The loop gives only positions, so no derivative need go round it.
  const bool has_slopes = is_float(values.dtype());
  const Value list = has_slopes ? detach(sorted) : sorted;
  const Value sought = has_slopes ? detach(values) : values;
  const auto is_before = [&](const Value& places) {
    const Value found = take(list, places, 0);
    return counts_equal ? ~precedes(sought, found) : precedes(found, sought);
  };
  return partition_point(values.shape(), sorted.shape()[0] + 1, is_before, effects);
}

}  // namespace plait::ops
