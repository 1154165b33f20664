#pragma once

// Linear attention. Each head's state is a matrix from keys to values, which every token updates:
//
//     state = decay * state
//     update = value,   or by the delta rule,   rate * (value - key @ state)
//     state = state + outer(key, update)
//     output = query @ state

#include "ir/function.hpp"
#include "ops/types.hpp"

namespace plait::ops {

/// All are f32 or all f64.
struct LinearAttentionOperands {
  /// [batch, head, token, width]. Neighbouring heads of the queries may share one of the others.
  Value queries;
  Value keys;
  Value values;
  /// Likewise. Their width is 1, or that of the keys and of the values; or 0, for a rule without.
  Value decays;
  Value rates;
  /// [batch, head, the keys' width, the values' width].
  Value state;

  static LinearAttentionOperands from(const Values& operands);
  [[nodiscard]] bool decays_state() const { return decays.shape().back() != 0; }
  [[nodiscard]] bool has_delta_rule() const { return rates.shape().back() != 0; }
};

/// Gives the outputs, as [batch, query head, token, the values' width], and the last state. It is a
/// composite of ops/algorithms.hpp, with the operands in the order of that struct.
Values linear_attention(const Values& operands);

/// The same, and then the state after each token: [batch, token, head, ...].
Values linear_attention_with_states(const Values& operands, ir::Effects& effects);

}  // namespace plait::ops
