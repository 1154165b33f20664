#pragma once

// The formats of quantized weights. The type rule and the decomposition of `Dequantize`, the
// importers, packing, the GEMM microkernel's decoding and gathers all go by a format's row, so a
// new format is one more row in weight_format.cpp.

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
  /// Of a code: 1, 2, 4 or 8. Narrower codes share a byte, the first in its lowest bits.
  int bits;
  /// Whether the codes are in two's complement.
  bool is_signed;
  /// The zero point of weights that bring none.
  int implied_zero_point = 0;
  BlockShift shift = BlockShift::zero_point;

  [[nodiscard]] int codes_per_byte() const { return 8 / bits; }
  /// Of one code by itself.
  [[nodiscard]] DType code_dtype() const { return is_signed ? DType::i8 : DType::u8; }
  /// Of the bytes that hold the codes.
  [[nodiscard]] DType stored_dtype() const { return bits == 8 ? code_dtype() : DType::u8; }
};

std::span<const WeightFormat> weight_formats();

/// Null if there is none.
const WeightFormat* find_weight_format(std::string_view name);
/// Among the formats that have zero points.
const WeightFormat* find_weight_format(std::int64_t bits, bool is_signed);

}  // namespace plait::ir
