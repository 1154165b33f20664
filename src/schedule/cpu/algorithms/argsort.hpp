#pragma once

// A stable sort of keys in scratch memory, which are i32 or i64.

#include "schedule/cpu/algorithms/procedures.hpp"

namespace plait::schedule::cpu {

/// Keys are read in whole vectors of this many.
inline constexpr int key_lanes = 16;

/// Room for `count` keys or positions, and for a vector after them.
Expr with_spare_vector(const Expr& count);

/// The i64 elements of `work` for `count` keys.
Expr room_to_sort(DType keys, const Expr& count);

/// Leaves the positions that put `count` keys in rising order at the start of `work`, as i64.
void argsort(Library& library, loop::Builder& builder, loop::Buffer keys, const Expr& count,
             loop::Buffer work);

}  // namespace plait::schedule::cpu
