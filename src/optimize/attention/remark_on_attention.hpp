#pragma once

#include "ir/function.hpp"

namespace plait::optimize {

/// Leaves a remark for each softmax between two products, and for each attention whose scores are
/// computed beside it. `f` has only primitives, and the attentions that will be fused.
///
/// There is none where a second product reads the weights, as a gradient or an embedding of
/// relative positions does: those weights are stored in any case.
void remark_on_attention(const ir::Function& f);

}  // namespace plait::optimize
