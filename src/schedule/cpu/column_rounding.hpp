#pragma once

// The arithmetic of tile_rounding.cpp, in helpers that all its kernels share.

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::cpu {

/// Of a tile. With more, it would not stay in level 1. With fewer, it would take too little of each
/// row for the CPU's prefetcher.
inline constexpr int stage_columns = 64;

/// Rounds so many `columns` of one block, whose rows are `stage_columns` apart. The `words` of a
/// right operand are a panel, and those of a left one have rows as far apart as the block's.
void round_columns(KernelWriter& writer, const ir::TileRounding& rounding, int columns,
                   const loop::Address& block, const loop::Address& words,
                   const loop::Address& scales);

}  // namespace plait::schedule::cpu
