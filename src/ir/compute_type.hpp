#pragma once

#include <optional>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// Nothing if it is unset, or the op cannot have one.
std::optional<DType> fixed_compute_type(const Op& op);
/// The fixed type, or else that of the operands; the result's, if they have two.
std::optional<DType> effective_compute_type(const Node& node);
/// The effective type, if every operand has it too.
std::optional<DType> uniform_compute_type(const Node& node);

/// Throws `Error` if the op cannot have one.
NodePtr with_compute_type(const NodePtr& node, std::optional<DType> dtype);

/// What `op`, which has a fixed compute type, means on `operands`: the op without it, between
/// casts.
Value with_explicit_casts(Op op, std::vector<Value> operands);

}  // namespace plait::ir
