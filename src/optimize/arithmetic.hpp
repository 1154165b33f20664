#pragma once

#include <cstdint>
#include <optional>

#include "target/target.hpp"

namespace plait::optimize {

/// How products may be computed: what the CPU has, and how much accuracy the user gives up for it.
struct Arithmetic {
  const Target& target;
  /// Forbids Winograd's convolution, and the 8-bit activations that a file may allow.
  bool precise = true;
  /// Allows 16-bit integers for any factors, and 8-bit activations beside any quantized weights.
  bool fast = false;
  /// A limit on the terms of a block of i16, for a product whose error counts more than others'.
  std::optional<std::int64_t> longest_block = std::nullopt;
  /// Whether the weights are too uneven for i16 as they are. See balance_factors.hpp.
  bool balances = false;
  /// Under `fast`, whether the product is part of a training step.
  bool is_training = false;
};

}  // namespace plait::optimize
