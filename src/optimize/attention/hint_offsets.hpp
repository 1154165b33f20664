#pragma once

#include "ir/decomposable/attention.hpp"

namespace plait::optimize {

/// Gives `op` the causal offset and the window that its `score_mod` can be proved to have, as
/// hints:
///
///     x + where(key <= query + past & is_token, 0, -inf)   has   causal_offset = past
///
/// Leaves an op that has offsets as it is.
void hint_offsets(ir::Attention& op, const ir::AttentionOperands& operands);

}  // namespace plait::optimize
