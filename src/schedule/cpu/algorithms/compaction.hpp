#pragma once

#include "schedule/cpu/algorithms/procedures.hpp"

namespace plait::schedule::cpu {

/// Flags are read in vectors of this many.
inline constexpr int flag_lanes = 32;

/// Goes through some `vectors` of the line of `flags` whose other axes are at `line`. Appends the
/// position of each that is true to the i64 `positions`, which need room for one more. `found`
/// counts them.
void append_true_positions(KernelWriter& writer, const Value& flags, const Index& line,
                           const Range& vectors, loop::Buffer positions, const Counter& found);

}  // namespace plait::schedule::cpu
