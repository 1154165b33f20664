#include "formats/gguf/blocks.hpp"

#include <algorithm>

namespace plait::gguf {
namespace {

using Byte = std::uint8_t;

std::uint16_t half_at(const Byte* bytes) {
  return static_cast<std::uint16_t>(bytes[0] | bytes[1] << 8);
}

/// `count` codes in runs of `run` bytes. The low nibbles of a run are its first half of the codes,
/// and the high nibbles its second.
template <int count, int run>
void read_nibbles(const Byte* __restrict bytes, Byte* __restrict codes) {
  for (int first = 0; first < count; first += 2 * run, bytes += run) {
    for (int i = 0; i < run; ++i) {
      codes[first + i] = bytes[i] & 15;
      codes[first + run + i] = bytes[i] >> 4;
    }
  }
}

/// Of 32 codes, in order, from the lowest bit of the first byte.
void add_fifth_bits(const Byte* __restrict bytes, Byte* __restrict codes) {
  for (int i = 0; i < 32; ++i) codes[i] |= (bytes[i / 8] >> (i % 8) & 1) << 4;
}

/// The high `bits` of 256 codes, in runs of 32 bytes. The lowest field of a run's bytes belongs to
/// its first 32 codes, the next field to the next 32, and so on.
template <int bits>
void add_high_fields(const Byte* __restrict bytes, Byte* __restrict codes) {
  constexpr int run = 32;
  for (int done = 0; done < bits; ++done, bytes += run) {
    for (int place = 0; place < 8; place += bits, codes += run) {
      for (int i = 0; i < run; ++i) codes[i] |= (bytes[i] >> place & ((1 << bits) - 1)) << 4;
    }
  }
}

/// The first 16 bytes of Q4_K and Q5_K: a scale, a minimum that is subtracted, and eight 6-bit
/// factors for each. Four of each have a byte. The other four have their nibbles in the last four
/// bytes, and their high bits above the first four.
void read_scales_and_minimums(const Byte* bytes, Block& block) {
  constexpr std::uint16_t sign_bit = 0x8000;
  block.scale = half_at(bytes);
  block.offset = half_at(bytes + 2) ^ sign_bit;
  const Byte* scales = bytes + 4;
  const Byte* minimums = bytes + 8;
  const Byte* nibbles = bytes + 12;
  for (int i = 0; i < 4; ++i) {
    block.scale_factors[i] = scales[i] & 63;
    block.offset_factors[i] = minimums[i] & 63;
    block.scale_factors[4 + i] = static_cast<Byte>((nibbles[i] & 15) | scales[i] >> 6 << 4);
    block.offset_factors[4 + i] = static_cast<Byte>(nibbles[i] >> 4 | minimums[i] >> 6 << 4);
  }
}

}  // namespace

void read_q8_0(const Byte* bytes, Block& block) {
  block.scale = half_at(bytes);
  std::copy_n(bytes + 2, 32, block.codes.data());
}

void read_q4_0(const Byte* bytes, Block& block) {
  block.scale = half_at(bytes);
  read_nibbles<32, 16>(bytes + 2, block.codes.data());
}

void read_q4_1(const Byte* bytes, Block& block) {
  block.scale = half_at(bytes);
  block.offset = half_at(bytes + 2);
  read_nibbles<32, 16>(bytes + 4, block.codes.data());
}

void read_q5_0(const Byte* bytes, Block& block) {
  block.scale = half_at(bytes);
  read_nibbles<32, 16>(bytes + 6, block.codes.data());
  add_fifth_bits(bytes + 2, block.codes.data());
}

void read_q5_1(const Byte* bytes, Block& block) {
  block.scale = half_at(bytes);
  block.offset = half_at(bytes + 2);
  read_nibbles<32, 16>(bytes + 8, block.codes.data());
  add_fifth_bits(bytes + 4, block.codes.data());
}

void read_q4_k(const Byte* bytes, Block& block) {
  read_scales_and_minimums(bytes, block);
  read_nibbles<256, 32>(bytes + 16, block.codes.data());
}

void read_q5_k(const Byte* bytes, Block& block) {
  read_scales_and_minimums(bytes, block);
  read_nibbles<256, 32>(bytes + 48, block.codes.data());
  add_high_fields<1>(bytes + 16, block.codes.data());
}

void read_q6_k(const Byte* bytes, Block& block) {
  read_nibbles<256, 64>(bytes, block.codes.data());
  add_high_fields<2>(bytes + 128, block.codes.data());
  std::copy_n(bytes + 192, 16, block.scale_factors.data());
  block.scale = half_at(bytes + 208);
}

}  // namespace plait::gguf
