#pragma once

#include <plait/export.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace plait {

/// The type of a tensor's elements. A `boolean` is one byte, 0 or 1.
enum class DType : std::uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64
};

/// The bits of an IEEE half-precision number.
struct Float16 {
  std::uint16_t bits = 0;
};

/// The upper half of an f32's bits.
struct BFloat16 {
  std::uint16_t bits = 0;
};

/// "bool", "i8", ..., "f64".
PLAIT_API std::string_view to_string(DType dtype);
PLAIT_API std::size_t byte_size(DType dtype);

/// The dtype whose elements are the C++ type `T`.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bf16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else {
    static_assert(std::is_integral_v<T>, "no dtype has elements of this type");
    constexpr int one_byte = static_cast<int>(std::is_signed_v<T> ? DType::i8 : DType::u8);
    return static_cast<DType>(one_byte + (sizeof(T) >= 2) + (sizeof(T) >= 4) + (sizeof(T) >= 8));
  }
}

}  // namespace plait
