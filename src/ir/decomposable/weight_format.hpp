#pragma once

// The formats of quantized weights. The type rule and the decomposition of `Dequantize`, the
// importers, packing, the GEMM microkernel's decoding and gathers all go by a format's row, so a
// new format is one more row in weight_format.cpp.
//
// Codes of 5 and 6 bits would straddle bytes, so they are *split*. A group of 32 or 16 codes has
// its low nibbles in 4-byte words, and then one word with its high bits. In either part, one shift
// and one mask of a word leave four neighbours, a byte each, as the kernels want them:
//
//     u6   byte      0    1    2    3      4     5     6     7      8 + i
//          codes   0,4  1,5  2,6  3,7   8,12  9,13 10,14 11,15      i, 4 + i, 8 + i, 12 + i

#include <cstdint>
#include <span>
#include <string_view>

#include "base/dtype.hpp"

namespace plait::ir {

/// What a block has beside its scale.
enum class BlockShift : std::uint8_t {
  /// A weight is `(code - zero_point) * scale`.
  zero_point,
  /// A weight is `code * scale + offset`.
  offset,
};

struct WeightFormat {
  /// As `.plait` files store it.
  std::string_view name;
  /// Of a code. Those of 1, 2 or 4 share a byte, the first in its lowest bits. Those of 5 or 6 are
  /// split, and must be unsigned.
  int bits;
  /// Whether the codes are in two's complement.
  bool is_signed;
  /// The zero point of weights that bring none.
  int implied_zero_point = 0;
  BlockShift shift = BlockShift::zero_point;

  /// Those of a split code beyond its nibble; otherwise 0.
  [[nodiscard]] int high_bits() const { return bits > 4 ? bits % 4 : 0; }
  [[nodiscard]] bool is_split() const { return high_bits() > 0; }
  /// Unless they are split.
  [[nodiscard]] int codes_per_byte() const { return 8 / bits; }
  /// A row of codes is stored as whole groups: those of split codes, and otherwise single bytes.
  [[nodiscard]] int codes_per_group() const {
    return is_split() ? 32 / high_bits() : codes_per_byte();
  }
  [[nodiscard]] int bytes_per_group() const { return codes_per_group() * bits / 8; }
  /// Of one code by itself.
  [[nodiscard]] DType code_dtype() const { return is_signed ? DType::i8 : DType::u8; }
  /// Of the bytes that hold the codes.
  [[nodiscard]] DType stored_dtype() const { return bits == 8 ? code_dtype() : DType::u8; }
};

std::span<const WeightFormat> weight_formats();

/// Null if there is none.
const WeightFormat* find_weight_format(std::string_view name);
/// Among the formats that have zero points, and are not split.
const WeightFormat* find_weight_format(std::int64_t bits, bool is_signed);

}  // namespace plait::ir
