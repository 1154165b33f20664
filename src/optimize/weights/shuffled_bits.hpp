#pragma once

// Recognizes words that hold the bits of four neighbouring bytes in another order, as the panels of
// quantized weights do:
//
//     (u32(b[0::4]) & 15) | (u32(b[0::4]) >> 4 << 16) | (u32(b[1::4]) & 15) << 4 | ...
//
// It follows each bit through the formula, and so needs to know no format.

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/node.hpp"

namespace plait::optimize {

struct ShuffledBits {
  /// Each word has four of these, which are neighbours along `axis`.
  ir::Value bytes;
  int axis = 0;
  /// Where in the word each of their 32 bits is, and the places whose bit is inverted.
  std::vector<int> places;
  std::uint32_t flipped = 0;
};

/// Absent unless `words` surely have every bit.
std::optional<ShuffledBits> as_shuffled_bits(const ir::Value& words);

}  // namespace plait::optimize
