#include "target/integer_dots.hpp"

#include <array>

namespace plait {
namespace {

/// The first row that fits a CPU is its own.
constexpr auto integer_dot_table = std::to_array<IntegerDots>({
    // vpdpwssd and vpdpbusd.
    {64, "avx512vnni", 2, 8},
    {32, "avxvnni", 2, 8},
    // vpmaddwd, or vpmaddubsw, and an add. With 512 bits, Intel's two ports spend on the add all
    // that the pairs save.
    {64, "avx512bw", 1, 4, DType::u8, true},
    {32, "avx2", 1.6, 4, DType::u8, true},
    // smlal and sdot.
    {16, "dotprod", 1, 7, DType::i8},
    {16, "neon", 1, 0},
    // pmaddwd, where a multiply-add of f32 is two instructions as well.
    {16, "sse2", 1.6, 0},
});

}  // namespace

IntegerDots integer_dots(const Target& target) {
  for (const IntegerDots& row : integer_dot_table) {
    if (row.vector_bytes == target.vector_bytes && target.has_feature(row.feature)) return row;
  }
  return {target.vector_bytes, "", 0.5, 0};
}

}  // namespace plait
