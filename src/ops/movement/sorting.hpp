#pragma once

// Sorting. Equal elements keep their order, and NaN is above all numbers. Positions are i64.

#include <cstdint>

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

}  // namespace plait::ops
