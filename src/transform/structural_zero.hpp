#pragma once

#include "ir/node.hpp"

namespace plait::transform {

/// Whether the graph alone shows `value` to be zero: a zero constant, or a movement with zero fill,
/// a negation, a gather or a sum of such.
bool is_structural_zero(const ir::Value& value);

}  // namespace plait::transform
