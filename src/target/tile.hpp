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

/// With few columns, most of a vector's lanes would be idle. So each column takes `split` of them,
/// which sum neighbouring positions of K, and are added up at the end.
struct SplitPanels {
  int split = 1;
  int width = 0;
};

/// What a product with a fixed number of columns has to do for one of its rows.
struct RowWork {
  std::int64_t columns;
  /// K is so many `segments` of `length`, which the split must divide or be padded to.
  std::int64_t segments;
  std::int64_t length;
  /// The elements of the left operand, which padding would copy.
  std::int64_t own_elements;
  /// The cycles that any split adds, for copies.
  double cost_of_splitting;
};

/// Absent if plain panels are as fast.
std::optional<SplitPanels> choose_split(const Target& target, DType dtype, const RowWork& row);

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
/// `blocks`, for a right operand that is read in place.
Blocks in_place_blocks(Blocks blocks);
/// `blocks`, for a right operand of one narrow panel.
Blocks narrow_blocks(Blocks blocks, int width);

}  // namespace plait
