#pragma once

#include "ir/function.hpp"

namespace plait::optimize {

/// The kernel of attention's backward op gives the cotangents of the queries, the keys and the
/// values. This finds the others elsewhere. That of the sinks follows from the forward results:
///
///     dq, dk, dv, ds = attention_backward(q, k, v, s, y, lse, dy, 0)
///
/// becomes
///
///     dq, dk, dv, _ = attention_backward(...);  ds = -sum(exp(s - lse) * sum(y * dy))
///
/// An op is decomposed, with a remark, if the cotangent of a bias is used.
ir::Function leave_matrices_to_backward(const ir::Function& f);

}  // namespace plait::optimize
