#include "target/tile.hpp"

#include <algorithm>
#include <cstdlib>

namespace plait {
namespace {

std::int64_t knob(const char* name, std::int64_t value) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atoll(text) : value;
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

Blocks choose_blocks(const Target& target, DType dtype, int width, std::int64_t depth,
                     std::int64_t columns) {
  const auto bytes = static_cast<std::int64_t>(byte_size(dtype));
  const std::int64_t block_depth =
      knob("KC", std::max<std::int64_t>(target.level1_bytes * 3 / 4 / (width * bytes), 128));
  const bool right_stays_cached = depth * columns * bytes <= target.level2_bytes / 2;
  const std::int64_t tiles = right_stays_cached ? knob("MS", 8) : knob("ML", 34);
  const std::int64_t panels = (right_stays_cached ? knob("NS", 128) : knob("NL", 128)) / width;
  return {.tiles = tiles, .panels = std::max<std::int64_t>(panels, 1), .depth = block_depth};
}

}  // namespace plait
