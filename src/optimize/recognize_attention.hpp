#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Makes one node of a contraction, its scaling and masking, a softmax and a second contraction.
/// Skips those whose scores or weights are also used elsewhere, as they are by a gradient.
ir::Function recognize_attention(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
