#pragma once

// Composites whose body says what they compute, but not how a CPU should. It has a kernel for each,
// in schedule/cpu/algorithms/. The interpreter, GPUs and derivatives use the body.
//
// A composite has no attributes, so an extent that it needs is that of an operand, `iota(extent)`.

#include <cstdint>
#include <optional>

#include "ir/composite.hpp"
#include "ops/types.hpp"

namespace plait::ops {

enum class Algorithm : std::uint8_t {
  dft,
  stft,
  suppression,
  true_positions,
  determinant,
  inverse,
  linear_attention,
};

/// The name of its composites.
std::string_view kind_of(Algorithm algorithm);

Value algorithm_composite(Algorithm algorithm, const Values& operands,
                          const std::function<Value(const Values&)>& body);

/// Absent for any other node, and for one to which `vmap` has given axes that its kernel lacks.
std::optional<Algorithm> algorithm_of(const ir::Node& node);

}  // namespace plait::ops
