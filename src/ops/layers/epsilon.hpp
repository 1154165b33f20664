#pragma once

#include "ir/function.hpp"

namespace plait::ops {

/// What a body of `standardize` adds under its root.
double epsilon_of(const ir::Function& body);

}  // namespace plait::ops
