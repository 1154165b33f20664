#pragma once

#include <optional>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// Nothing if it is unset, or the op cannot have one.
std::optional<DType> fixed_compute_type(const Op& op);

/// What `op`, which has a fixed compute type, means on `operands`: the op without it, between
/// casts.
Value with_explicit_casts(Op op, std::vector<Value> operands);

}  // namespace plait::ir
