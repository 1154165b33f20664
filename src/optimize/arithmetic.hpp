#pragma once

#include "target/target.hpp"

namespace plait::optimize {

/// How products may be computed: what the CPU has, and how much accuracy the user gives up for it.
struct Arithmetic {
  const Target& target;
  /// Forbids Winograd's convolution, and the 8-bit activations that a file may allow.
  bool precise = true;
  /// Allows 16-bit integers for any factors, and 8-bit activations beside any quantized weights.
  bool fast = false;
};

}  // namespace plait::optimize
