#pragma once

#include "schedule/cpu/winograd/tile_grid.hpp"

namespace plait::schedule::cpu {

/// Convolves one of Winograd's tiles directly, by a helper that serves layers of any size.
///
/// `inputs` is [planes, rows, columns, channels], with all that the tile's windows cover. `results`
/// has a row of `stride` for each output pixel, of which it writes at least the range of
/// `features`.
void convolve_tile(KernelWriter& writer, const TileShape& shape, loop::Buffer inputs,
                   const Value& weights, const Range& features, loop::Buffer results,
                   const Expr& stride);

}  // namespace plait::schedule::cpu
