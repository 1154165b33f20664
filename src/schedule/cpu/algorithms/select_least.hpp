#pragma once

#include "schedule/cpu/algorithms/argsort.hpp"

namespace plait::schedule::cpu {

/// The i64 elements of `work` for `count` keys.
Expr room_to_select(DType keys, const Expr& count);

/// `argsort`, of which only the first `wanted` positions are needed: at least 1, and at most
/// `count`. The keys stay as they are.
void select_least(Library& library, loop::Builder& builder, loop::Buffer keys, const Expr& count,
                  const Expr& wanted, loop::Buffer work);

}  // namespace plait::schedule::cpu
