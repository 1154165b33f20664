#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Sinks permutes toward the results, so that those around neighbouring convolutions and pools
/// cancel and the activations between them stay channels-last.
ir::Function choose_layouts(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
