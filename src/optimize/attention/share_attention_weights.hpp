#pragma once

#include "ir/function.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// Lets the backward op of a short attention read the weights that the forward pass has computed:
///
///     y = attention(q, k, v)                    w = softmax(q @ k');  y = w @ v
///     attention_backward(q, k, v, y, ...)  ->   attention_backward(q, k, v, y, ...)
///
/// The backward op's decomposition has the same `w`, and is later merged with it. A long attention
/// stays fused, and its weights are computed again. `f` has no composites.
ir::Function share_attention_weights(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
