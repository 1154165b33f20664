#pragma once

#include "ir/decomposable/attention.hpp"
#include "rewrite/control.hpp"

namespace plait::optimize {

/// If the heads of the keys and the values are repeated, takes each once, and puts the queries'
/// heads in groups. Tells whether it has.
bool group_heads(ir::AttentionOperands& x);

/// The same for each backward op, whose kernel then adds up the cotangents of a group:
///
///     dq, dk, dv = attention_backward(q, repeat(k), repeat(v), ...);  sum_of_groups(dk)
///
/// becomes
///
///     dq, dk, dv = attention_backward(q in groups, k, v, ...);  sum_of_groups([dk, 0, 0])
///
/// Skips an op whose cotangents are needed for each of the repeated heads.
ir::Function group_heads_of_backward(const ir::Function& f, rewrite::Control& control);

}  // namespace plait::optimize
