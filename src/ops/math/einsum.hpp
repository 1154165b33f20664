#pragma once

#include <string_view>

#include "ops/context.hpp"

namespace plait::ops {

/// NumPy's `einsum`, with an equation such as "bij,bjk->bik" or "...ii". Axes of extent 1
/// broadcast. The operands are contracted in pairs, in the order that takes the fewest multiplies.
Value einsum(Context& context, std::string_view equation, const Values& operands);

}  // namespace plait::ops
