#pragma once

// The loop shapes that the generators share.

#include <functional>
#include <vector>

#include "schedule/emit/evaluator.hpp"

namespace plait::schedule {

struct Range {
  Expr begin;
  Expr end;
};

/// `position`, as an expression that the simplifier knows to be in [0, `extent`).
Expr known_below(loop::Builder& builder, const Expr& position, const Expr& extent);

/// The index at a row-major `offset`, with each position known to be within `shape`.
Index position_in(loop::Builder& builder, const Shape& shape, const Expr& offset);

/// Whether `position` is in [0, `extent`), as a scalar.
Register is_within(loop::Builder& builder, const Expr& position, const Expr& extent);

/// Loops over a box within `extents`, or over all of them, in row-major order.
void for_each_point(loop::Builder& builder, const Shape& extents, const std::vector<Range>& box,
                    const std::function<void(const Index&)>& body);
void for_each_point(loop::Builder& builder, const Shape& extents,
                    const std::function<void(const Index&)>& body);

/// At most `lanes`, and fewer if a short axis would leave half of them idle.
int lanes_for(const Expr& extent, int lanes);

/// An axis of `extent` has `ceil_div(extent, lanes)` vectors; this loops over a range of them. The
/// body is emitted once for whole vectors, and once more, with a mask, if the last may be partial.
void for_each_vector(loop::Builder& builder, const Expr& extent, int lanes, const Range& vectors,
                     const std::function<void(const Expr& position, const Strip& strip)>& body);
/// The same, over all of them.
void for_each_vector(loop::Builder& builder, const Expr& extent, int lanes,
                     const std::function<void(const Expr& position, const Strip& strip)>& body);

}  // namespace plait::schedule
