#pragma once

#include <optional>

#include "schedule/cpu/rows/map_space.hpp"

namespace plait::schedule::cpu {

/// Where the borders of a pad or a concat would cut through vectors, this gives each stretch
/// between two borders a loop of its own, in which no lane needs a test. The axes inside that one
/// join it.
///
///     for i < 130: y[i] = 1 <= i < 129 ? x[i - 1] : 0
///     becomes   y[0] = 0;  for i < 128: y[i + 1] = x[i];  y[129] = 0
///
/// Gives the number of tasks; or nothing, and writes nothing, if the map does not suit it.
std::optional<Expr> emit_map_in_pieces(KernelWriter& writer, const MapSpace& space);

}  // namespace plait::schedule::cpu
