#pragma once

#include "ops/types.hpp"

namespace plait::ops {

/// The identity, which passes no derivative.
Value detach(const Value& x);

}  // namespace plait::ops
