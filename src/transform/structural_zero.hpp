#pragma once

#include <optional>
#include <vector>

#include "ir/node.hpp"

namespace plait::transform {

/// Whether the graph alone shows `value` to be zero: a zero constant, or a movement with zero fill,
/// a negation, a gather or a sum of such.
bool is_structural_zero(const ir::Value& value);

/// The parameters whose all being zero would make `value` a structural zero; nothing if none would.
std::optional<std::vector<ir::Value>> deciding_parameters(const ir::Value& value);

}  // namespace plait::transform
