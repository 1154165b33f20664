#include "elements.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace plait::cli {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

template <class T>
T stored(const Array& array, std::int64_t position) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(array.data()) + position * sizeof(T),
              sizeof(T));
  return value;
}

float decode_f16(std::uint32_t bits) {
  constexpr std::uint32_t exponent_mask = 0x7C00;
  // The fields, moved to an f32's places, are right but for the difference in exponent bias.
  std::uint32_t wide = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
  if ((bits & exponent_mask) == exponent_mask) wide |= 0x7F80'0000;  // Infinity or NaN.
  return std::ldexp(std::bit_cast<float>(wide), 127 - 15);
}

float decode_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

}  // namespace

bool is_float(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::f64;
}

Number element(const Array& array, std::int64_t position) {
  switch (array.dtype()) {
    case DType::i8: return stored<std::int8_t>(array, position);
    case DType::i16: return stored<std::int16_t>(array, position);
    case DType::i32: return stored<std::int32_t>(array, position);
    case DType::i64: return stored<std::int64_t>(array, position);
    case DType::boolean:
    case DType::u8: return stored<std::uint8_t>(array, position);
    case DType::u16: return stored<std::uint16_t>(array, position);
    case DType::u32: return stored<std::uint32_t>(array, position);
    case DType::u64: return stored<std::uint64_t>(array, position);
    case DType::f16: return decode_f16(stored<std::uint16_t>(array, position));
    case DType::bf16: return decode_bf16(stored<std::uint16_t>(array, position));
    case DType::f32: return stored<float>(array, position);
    case DType::f64: return stored<double>(array, position);
  }
  __builtin_unreachable();
}

Number distance(Number a, Number b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  const bool are_finite = std::isfinite(a) && std::isfinite(b);
  return are_finite ? std::abs(a - b) : std::numeric_limits<Number>::infinity();
}

std::string element_text(Number value, DType dtype, int digits) {
  if (dtype == DType::boolean) return value != 0 ? "true" : "false";
  if (is_float(dtype)) return fmt::format("{:.{}g}", static_cast<double>(value), digits);
  return value < 0 ? std::to_string(static_cast<std::int64_t>(value))
                   : std::to_string(static_cast<std::uint64_t>(value));
}

}  // namespace plait::cli
