#pragma once

#include "ir/node.hpp"

namespace plait::ir {

/// An `UpdateSlice` of `x`. `starts` are integers that broadcast to as many of the first axes of
/// `x` as they have. Unless the op is circular, an update that does not fit is a run-time error.
Value update_slice(const UpdateSlice& op, const Value& x, const Value& update, const Value& starts);

/// The starts of such a node where they take effect: within [0, `length` - the update's extent],
/// or if it is circular within [0, `length`).
Value effective_starts(const UpdateSlice& op, const Value& update, const Value& starts);

/// The result of such a node, but for its new elements.
Value before_update(const UpdateSlice& op, const std::vector<Value>& operands);

}  // namespace plait::ir
