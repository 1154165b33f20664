#pragma once

#include "ir/function.hpp"

namespace plait::optimize {

/// Replaces each composite with its body, whose nodes get the composite's origin. The scheduler
/// knows only primitives, so this pass cannot be turned off.
ir::Function inline_composites(const ir::Function& f);

}  // namespace plait::optimize
