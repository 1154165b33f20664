#pragma once

// The sizes of a matrix product's register tile and cache blocks.

#include <cstdint>
#include <optional>

#include "target/target.hpp"

namespace plait {

/// The rows of a register tile. Six row pointers still fit x86's general registers, and six by two
/// vectors are enough independent sums to hide a multiply-add's latency.
inline constexpr int tile_rows = 6;

/// The columns of a panel, which are those of a tile: as many vectors as the registers allow, but
/// no more than `columns` fills.
int panel_width(const Target& target, DType dtype, std::optional<std::int64_t> columns);

/// The most that one task takes on at a time.
struct Blocks {
  std::int64_t tiles;
  std::int64_t panels;
  std::int64_t depth;
  /// Whether the right operand stays in cache from task to task, so that only the left one streams.
  bool keeps_right;
};

/// `depth` and `columns` are the product's likely extents.
Blocks choose_blocks(const Target& target, DType dtype, int width, std::int64_t depth,
                     std::int64_t columns);

}  // namespace plait
