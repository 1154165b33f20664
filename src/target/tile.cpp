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
/// The steps of a panel that is read in place may all fall into the same few sets of the caches,
/// and each into a page of its own.
constexpr std::int64_t in_place_block_depth = 128;
/// With more, the lanes of plain panels are nearly all busy.
constexpr std::int64_t most_split_vectors = 3;
/// The estimates are rough.
constexpr double least_split_gain = 1.1;
/// Padding a shorter segment would add too much to it.
constexpr std::int64_t least_padded_length = 32;

// Costs are in cycles, on a CPU with two multiply-add units that take four cycles each.

constexpr double multiply_add_latency = 4;
constexpr double cost_of_a_copied_element = 0.25;
constexpr double cost_of_folding_a_vector = 1.5;

std::int64_t parts_of(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

/// For one row, in tiles of at most `most` of all the `vectors`.
double cost_of_a_step(std::int64_t vectors, std::int64_t most) {
  double cycles = 0;
  for (; vectors > 0; vectors -= most) {
    const auto sums = static_cast<double>(std::min(vectors, most) * tile_rows);
    cycles += std::max(sums / 2, multiply_add_latency);
  }
  return cycles / tile_rows;
}

}  // namespace

int panel_width(const Target& target, DType dtype, std::optional<std::int64_t> columns) {
  const std::int64_t lanes = target.lanes(dtype);
  // Each vector of the tile takes a register for each row and one for the right operand; one more
  // holds the left operand's element.
  std::int64_t vectors = (target.vector_registers - 1) / (tile_rows + 1);
  if (columns) vectors = std::clamp<std::int64_t>((*columns + lanes - 1) / lanes, 1, vectors);
  return static_cast<int>(vectors * lanes);
}

std::optional<SplitPanels> choose_split(const Target& target, DType dtype, const RowWork& row) {
  const int lanes = target.lanes(dtype);
  if (row.columns == 0 || row.columns > most_split_vectors * lanes) return std::nullopt;
  const std::int64_t most = panel_width(target, dtype, std::nullopt) / lanes;
  double least = static_cast<double>(row.segments * row.length) *
                 cost_of_a_step(parts_of(row.columns, lanes), most) / least_split_gain;
  std::optional<SplitPanels> best;
  for (int split = 2; split <= lanes; split *= 2) {
    const bool pads = row.length % split != 0;
    if (pads && row.length < least_padded_length) break;
    const std::int64_t vectors = parts_of(row.columns * split, lanes);
    const std::int64_t each = parts_of(vectors, parts_of(vectors, most));
    const auto steps = static_cast<double>(row.segments * parts_of(row.length, split));
    const double cost =
        steps * cost_of_a_step(vectors, each) + row.cost_of_splitting +
        static_cast<double>(vectors) * cost_of_folding_a_vector +
        (pads ? static_cast<double>(row.own_elements) * cost_of_a_copied_element : 0);
    if (cost >= least) continue;
    least = cost;
    best = {split, static_cast<int>(each * lanes / split)};
  }
  return best;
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

Blocks in_place_blocks(Blocks blocks) {
  blocks.depth = std::min(blocks.depth, in_place_block_depth);
  blocks.tiles = std::max(blocks.tiles, tiles_for_streamed_right);
  return blocks;
}

Blocks narrow_blocks(Blocks blocks, int width) {
  // As many sums as a usual block has.
  if (blocks.keeps_right)
    blocks.tiles = blocks.tiles * std::max<std::int64_t>(block_columns / width, 1);
  blocks.panels = 1;
  return blocks;
}

}  // namespace plait
