#pragma once

#include "ir/function.hpp"

namespace plait::transform {

/// Has a backward pass work out again the elementwise results that follow from what it keeps
/// anyway. The forward pass is all that `loss` needs.
///
///     s = sigmoid(g);  h = s * g * u;  loss = ...      dg = f(g, s, u);  dw = h' dy
///
/// becomes, with only g and u kept,
///
///     s = sigmoid(g);  h = s * g * u;  loss = ...      s2 = sigmoid(g);  dg = f(g, s2, u);
///                                                      dw = (s2 * g * u)' dy
///
/// It does so only if that saves much memory for a small share of the time. Nothing may merge
/// common subexpressions after it.
ir::Function repeat_elementwise(const ir::Function& f, const ir::Value& loss);

}  // namespace plait::transform
