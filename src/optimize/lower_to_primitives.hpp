#pragma once

#include "ir/function.hpp"

namespace plait::optimize {

/// Replaces each composite with its body, and each compute type with casts. No later step has to
/// know of either.
ir::Function lower_to_primitives(const ir::Function& f);

}  // namespace plait::optimize
