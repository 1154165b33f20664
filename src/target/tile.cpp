#include "target/tile.hpp"

#include <algorithm>

namespace plait {
namespace {

/// A block's columns. More would read the left operand less often, and push the sums out of cache.
constexpr std::int64_t block_columns = 128;
/// With the right operand in cache, few rows keep the sums in level 1 for the epilogue.
constexpr std::int64_t tiles_for_cached_right = 4;
/// With fewer, the right operand would come from memory faster than it can be fetched.
constexpr std::int64_t tiles_for_streamed_right = 44;
/// A shallower block spends too much of its time storing sums.
constexpr std::int64_t least_block_depth = 128;

}  // namespace

int panel_width(const Target& target, DType dtype, std::optional<std::int64_t> columns) {
  const std::int64_t lanes = target.lanes(dtype);
  // Each vector of the tile takes a register for each row and one for the right operand; one more
  // holds the left operand's element.
  std::int64_t vectors = (target.vector_registers - 1) / (tile_rows + 1);
  if (columns) vectors = std::clamp<std::int64_t>((*columns + lanes - 1) / lanes, 1, vectors);
  return static_cast<int>(vectors * lanes);
}

Blocks choose_blocks(const Target& target, DType dtype, int width, std::int64_t depth,
                     std::int64_t columns) {
  const auto bytes = static_cast<std::int64_t>(byte_size(dtype));
  // One panel of the block stays in level 1 while the rows pass by it.
  const std::int64_t block_depth =
      std::max(target.level1_bytes * 3 / 4 / (width * bytes), least_block_depth);
  // A right operand that comes from memory is used for as many rows as level 2 can hold, with their
  // sums, for the next block of columns to find them there.
  const std::int64_t row_bytes = (depth + block_columns) * bytes;
  const std::int64_t most_tiles =
      std::max(target.level2_bytes * 3 / 5 / (tile_rows * row_bytes), tiles_for_streamed_right);
  const bool right_stays_cached = depth * columns * bytes <= target.level2_bytes / 2;
  return {.tiles = right_stays_cached ? tiles_for_cached_right : most_tiles,
          .panels = std::max<std::int64_t>(block_columns / width, 1),
          .depth = block_depth,
          .keeps_right = right_stays_cached};
}

}  // namespace plait
