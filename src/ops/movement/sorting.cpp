#include "ops/movement/sorting.hpp"

#include "ir/control/control.hpp"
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

}  // namespace plait::ops
