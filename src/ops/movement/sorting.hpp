#pragma once

// Sorting. Equal elements keep their order, and NaN is above all numbers. Positions are i64.

#include <cstdint>
#include <functional>

#include "ir/function.hpp"
#include "ops/types.hpp"

namespace plait::ops {

enum class Order : std::uint8_t { ascending, descending };

/// The positions that put `axis` in order.
Value argsort(const Value& x, int axis, Order order = Order::ascending);

struct TopKResult {
  Value values;
  Value positions;
};

/// The first `k` elements of `axis` in that order: by default, the greatest.
TopKResult top_k(const Value& x, int axis, const Expr& k, Order order = Order::descending);

/// The positions that put the rows of a matrix in lexicographic order.
Value argsort_rows(const Value& rows, ir::Effects& effects);

/// A binary search among `count` positions, at least 1, for each element of `shape`. `is_before`
/// takes positions of that shape, and holds up to some point. Gives the first position at which it
/// does not, or else the last.
Value partition_point(const Shape& shape, const Expr& count,
                      const std::function<Value(const Value&)>& is_before, ir::Effects& effects);

/// How many elements of the ascending list `sorted` are less than each of `values`; or
/// `counts_equal` ones too.
Value search_sorted(const Value& sorted, const Value& values, bool counts_equal,
                    ir::Effects& effects);

}  // namespace plait::ops
