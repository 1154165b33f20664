#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Sinking permutes may leave one after the broadcast of a table. Before it, fusion can put the
/// small table in order once, where each row would otherwise gather from it:
///
///     permute(expand(cos[1, 64, T] to [H, 64, T]))   becomes   expand(permute(cos) to [H, T, 64])
///
/// Skips a permute that leaves the table's innermost axis where it is.
ir::Function transpose_before_broadcast(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
