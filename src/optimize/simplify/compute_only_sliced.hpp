#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Moves a slice of a few positions of one axis back through products, as far as nothing else needs
/// the other positions. So a transformer that is read at one token runs its last layer for that
/// alone.
ir::Function compute_only_sliced(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
