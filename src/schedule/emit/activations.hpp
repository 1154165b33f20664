#pragma once

#include <functional>
#include <optional>

#include "ir/node.hpp"
#include "loop/builder.hpp"

namespace plait::schedule {

/// Several nodes of an activation function, as one cheaper formula of `argument`.
struct Activation {
  ir::Value argument;
  std::function<loop::Register(loop::Builder&, loop::Register)> emit;
};

/// Finds the sums at the heart of sigmoid, SiLU and GELU, however the rest is spelled:
///
///     1 + exp(c * x)      1 + tanh(c * x)      1 + erf(c * x)
///
/// Beside the 1, small values need no relative accuracy. Without `fast`, only the first is taken,
/// and stays within 4 ULP. A value that `is_at_hand`, in memory or in a register, is never skipped.
/// It also finds the exponential of a softmax, which cannot overflow.
std::optional<Activation> find_activation(const ir::Value& value, bool fast,
                                          const std::function<bool(const ir::Value&)>& is_at_hand);

}  // namespace plait::schedule
