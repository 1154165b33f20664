#pragma once

#include "ir/packed/rounded_blocks.hpp"
#include "loop/math/number.hpp"

namespace plait::schedule::cpu {

/// The least magnitude that sets a scale. It stays a normal number when it is divided by a
/// row's largest code.
inline constexpr double least_rounding_unit = 0x1p-112;

/// An i32 whose low half is `x * factor`, rounded to an i16.
inline loop::Register rounded_product(loop::Builder& builder, loop::Register x,
                                      loop::Register factor) {
  const loop::Register shifter = builder.literal(x, ir::rounding_offset);
  return builder.bitcast(builder.multiply_add(x, factor, shifter), DType::i32);
}

/// The low halves of two i32, as a word for `loop::Dot`.
inline loop::Register word_of_pair(loop::Builder& builder, loop::Register a, loop::Register b) {
  using loop::math::Number;
  const Number low = Number(builder, a) & 0xffff;
  return (low | (Number(builder, b) << 16)).reg();
}

}  // namespace plait::schedule::cpu
