#pragma once

// Builders of views that merge with a view of the same kind beneath them.

#include "ir/node.hpp"

namespace plait::optimize {

ir::Value reshaped(const ir::Value& x, const ir::Shape& shape);
ir::Value permuted(const ir::Value& x, const ir::AxisList& order);

/// Whether permuting a tensor of `shape` leaves its elements in their row-major order.
bool moves_only_unit_axes(const ir::Shape& shape, const ir::AxisList& order);

/// Whether neighbours along `axis` are neighbours in the value beneath the views of `x`, unless a
/// slice takes steps.
bool is_innermost(const ir::Value& x, int axis);

}  // namespace plait::optimize
