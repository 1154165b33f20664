#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// A long reduction to few results has few tasks. This cuts it into chunks that threads can share:
///
///     sum(x[1000000])   becomes   sum(sum(x as [125, 8000], axis 1))
///
/// The chunks depend on shapes alone. Skips rows that are short enough to stay in cache between the
/// passes of a softmax or a norm.
ir::Function reduce_in_stages(const ir::Function& f, rewrite::Control& control);

/// The reduction of `x` over `axes`, of which a first stage takes `chunk` elements at a time.
ir::Value reduce_in_chunks(BinaryOp kind, const ir::Value& x, const ir::AxisList& axes,
                           std::int64_t chunk);

}  // namespace plait::optimize
