#pragma once

// Recurrent networks, as scans. The inputs of all steps are projected before the scan, so a step
// multiplies only its state.

#include <functional>
#include <optional>
#include <vector>

#include "ir/function.hpp"
#include "ops/layers/activation.hpp"
#include "ops/types.hpp"

namespace plait::ops {

using Activation = std::function<Value(const Value&)>;
Value tanh_activation(const Value& x);

/// One direction of one layer. A cell has some gates, each as wide as the state, and their weights
/// lie side by side.
struct Recurrence {
  /// [length, batch..., features].
  Value inputs;
  /// [features, gates * width] and [width, gates * width].
  Value input_weights;
  Value state_weights;
  /// [gates * width].
  std::optional<Value> input_bias = std::nullopt;
  std::optional<Value> state_bias = std::nullopt;
  /// [batch..., width]: the hidden state, then an LSTM's cell.
  Values initial = {};
  /// Integers of the shape [batch...]. From its length on, a sequence keeps its state and gives
  /// zeros; so in reverse it starts at its own end.
  std::optional<Value> lengths = std::nullopt;
  bool reverse = false;
};

struct RecurrentResult {
  /// The hidden state after each step: [length, batch..., width].
  Value outputs;
  /// Like `initial`.
  Values last;
};

RecurrentResult rnn(const Recurrence& layer, const Activation& activation, ir::Effects& effects);

struct GruCell {
  /// The places of two gates. The candidate is the third.
  int reset = 0;
  int update = 1;
  Activation gate = sigmoid;
  Activation candidate = tanh_activation;
  /// Whether the reset gate scales the state's product with the weights, or the state itself.
  bool reset_after = true;
};

RecurrentResult gru(const Recurrence& layer, const GruCell& cell, ir::Effects& effects);

struct LstmCell {
  /// The places of the gates.
  int input = 0;
  int forget = 1;
  int update = 2;
  int output = 3;
  Activation gate = sigmoid;
  Activation candidate = tanh_activation;
  /// From the cell to the hidden state.
  Activation readout = tanh_activation;
  /// [3 * width]: how the cell enters the input, output and forget gates, at their places.
  std::optional<Value> peepholes = std::nullopt;
  /// The forget gate is 1 less the input gate.
  bool coupled = false;
};

RecurrentResult lstm(const Recurrence& layer, const LstmCell& cell, ir::Effects& effects);

}  // namespace plait::ops
