#pragma once

#include <plait/dtype.hpp>

#include <array>

namespace plait {

inline constexpr std::array all_dtypes = {
    DType::boolean, DType::i8,  DType::i16, DType::i32,  DType::i64, DType::u8, DType::u16,
    DType::u32,     DType::u64, DType::f16, DType::bf16, DType::f32, DType::f64};

constexpr bool is_float(DType dtype) { return dtype >= DType::f16; }
constexpr bool is_signed_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::i64; }
constexpr bool is_unsigned_integer(DType dtype) {
  return dtype >= DType::u8 && dtype <= DType::u64;
}
constexpr bool is_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::u64; }

/// The dtype in which arithmetic on `dtype` is done: f32 for f16 and bf16, and otherwise itself.
constexpr DType widened(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 ? DType::f32 : dtype;
}

}  // namespace plait
