#pragma once

// A checkpoint is a composite whose reverse mode keeps nothing but its operands:
//
//     y = checkpoint(x)      has the gradient      dx = vjp(body)(barrier(x), dy)
//
// The barrier keeps the body's second run from being merged with its first.

#include "transform/autodiff/linear.hpp"

namespace plait::transform {

inline constexpr const char* checkpoint_kind = "checkpoint";

bool is_checkpoint(const ir::Composite& op);

Dual jvp_of_checkpoint(const ir::Composite& op, const Perturbed& at);

}  // namespace plait::transform
