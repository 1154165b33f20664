#pragma once

// The layouts of GGUF's quantized blocks.

#include <array>
#include <cstdint>

namespace plait::gguf {

/// A block, with everything in the order of its weights.
struct Block {
  /// A byte for each.
  std::array<std::uint8_t, 256> codes;
  /// The bits of an f16. The offset is added.
  std::uint16_t scale;
  std::uint16_t offset;
  std::array<std::uint8_t, 16> scale_factors;
  std::array<std::uint8_t, 16> offset_factors;
};

// Each fills what its type has of `block`.

void read_q8_0(const std::uint8_t* bytes, Block& block);
void read_q4_0(const std::uint8_t* bytes, Block& block);
void read_q4_1(const std::uint8_t* bytes, Block& block);
void read_q5_0(const std::uint8_t* bytes, Block& block);
void read_q5_1(const std::uint8_t* bytes, Block& block);
void read_q4_k(const std::uint8_t* bytes, Block& block);
void read_q5_k(const std::uint8_t* bytes, Block& block);
void read_q6_k(const std::uint8_t* bytes, Block& block);

}  // namespace plait::gguf
