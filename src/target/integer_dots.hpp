#pragma once

// The instructions with which a CPU sums products of small integers, as data. The GEMM generator
// and the cost model go by a CPU's row, so another instruction set is one more row.

#include "target/target.hpp"

namespace plait {

struct IntegerDots {
  /// The CPUs that it is for, as `Target` describes them.
  int vector_bytes;
  int vector_registers;
  DotProduct dot_product;
  /// The multiply-adds of i16 in the time of one of f32.
  double i16_speed;
  /// The most bits of an unsigned code by which it multiplies an i8 exactly; 0 if there is no
  /// instruction for bytes.
  int code_bits;
  /// What that instruction takes those codes for.
  DType code_dtype = DType::u8;
  /// Whether its sums are i16, so that it pays to keep them so for some steps.
  bool sums_in_halves = false;
};

IntegerDots integer_dots(const Target& target);

}  // namespace plait
