#pragma once

// Sums over the ranks of a job. In a graph each is an opaque custom op, which the driver connects.

#include <vector>

#include "ops/types.hpp"

namespace plait::ops {

/// For a dtype of 32 bits or more. It is linear, and its own transpose.
Value all_reduce(const Value& x);
bool is_all_reduce(const ir::Node& node);

/// The sums of numbers of any dtypes. Small ones are joined into buckets, since a message costs
/// time whatever its size.
Values all_reduce_in_buckets(const Values& values);

}  // namespace plait::ops
