#include "target/integer_dots.hpp"

#include <algorithm>
#include <array>

namespace plait {
namespace {

constexpr auto integer_dot_table = std::to_array<IntegerDots>({
    // AVX-512 VNNI and AVX-VNNI: vpdpwssd and vpdpbusd.
    {64, 32, DotProduct::mixed_bytes, 2, 8},
    {32, 16, DotProduct::mixed_bytes, 2, 8},
    // AVX-512 and AVX2: vpmaddwd or vpmaddubsw, and an add. The CPUs that have the first alone have
    // two ports for it, so the add costs all that the pairs save.
    {64, 32, DotProduct::pairs, 1, 7, DType::u8, true},
    {32, 16, DotProduct::pairs, 1.6, 7, DType::u8, true},
    // SSE2: pmaddwd and an add, where f32 takes two instructions as well.
    {16, 16, DotProduct::pairs, 1.6, 0},
    // NEON: smlal, and perhaps sdot.
    {16, 32, DotProduct::signed_bytes, 1, 7, DType::i8},
    {16, 32, DotProduct::pairs, 1, 0},
});

}  // namespace

IntegerDots integer_dots(const Target& target) {
  const auto found = std::ranges::find_if(integer_dot_table, [&](const IntegerDots& row) {
    return row.vector_bytes == target.vector_bytes &&
           row.vector_registers == target.vector_registers && row.dot_product == target.dot_product;
  });
  // The first AVX has wide vectors of floats alone.
  const bool lacks_integers = target.has_feature("avx") && !target.has_feature("avx2");
  if (found != integer_dot_table.end() && !lacks_integers) return *found;
  return {target.vector_bytes, target.vector_registers, target.dot_product, 0.5, 0};
}

}  // namespace plait
