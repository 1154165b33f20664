#include "ops/layers/recurrent.hpp"

#include "ir/control/control.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// The next states, from the present ones and the step's projected input.
using CellStep = std::function<Values(const Values&, const Value&)>;

const Expr& width_of(const Recurrence& layer) { return layer.state_weights.shape()[0]; }

/// `count` gates of the last axis, from the one at `place`.
Value gates_of(const Recurrence& layer, const Value& x, int place, int count = 1) {
  return slice(x, x.rank() - 1, width_of(layer) * place, width_of(layer) * count);
}

Value plus_optional(const Value& x, const std::optional<Value>& y) { return y ? x + *y : x; }

/// What a scan of one position gives, without the loop.
Values single_step(Values values, const Values& scanned, const StepBuilder& step,
                   Effects& effects) {
  for (const Value& x : scanned) values.push_back(reshape(x, rest_of(x.shape(), 1)));
  Values results = step(values, effects);
  results.back() = unsqueeze(results.back(), {0});
  return results;
}

RecurrentResult scan_cell(const Recurrence& layer, const CellStep& cell, Effects& effects) {
  const std::optional<Value> bias =
      layer.input_bias ? plus_optional(*layer.input_bias, layer.state_bias) : layer.state_bias;
  const Value projected = plus_optional(matmul(layer.inputs, layer.input_weights), bias);
  Scanned scanned = {{projected}, projected.shape()[0], layer.reverse};
  if (layer.lengths) {
    const Shape& batch = layer.lengths->shape();
    const Value times = positions(joined({scanned.length}, batch), 0, layer.lengths->dtype());
    const Value is_live = times < *layer.lengths;
    scanned.values.push_back(unsqueeze(is_live, {is_live.rank()}));
  }

  const std::size_t count = layer.initial.size();
  const auto step = [&](const Values& values, Effects&) {
    Values next = cell(first_of(values, count), values[count]);
    Value output = next[0];
    if (layer.lengths) {
      const Value& is_live = values.back();
      output = select(is_live, output, like(output, 0));
      for (std::size_t i = 0; i < count; ++i) next[i] = select(is_live, next[i], values[i]);
    }
    return joined(next, {output});
  };
  const Values results = scanned.length == 1
                             ? single_step(layer.initial, scanned.values, step, effects)
                             : scan(layer.initial, scanned, step, effects, Extents::fixed);
  return {results.back(), first_of(results, count)};
}

Value blend(const GruCell& cell, const Value& state, const Value& update, const Value& candidate) {
  const Value kept = cell.gate(update);
  return (1 - kept) * cell.candidate(candidate) + kept * state;
}

RecurrentResult gru_reset_after(Recurrence layer, const GruCell& cell, Effects& effects) {
  // The reset gate scales the candidate's bias, which therefore stays in the step.
  std::optional<Value> inner_bias;
  if (layer.state_bias) {
    inner_bias = gates_of(layer, *layer.state_bias, 2);
    layer.state_bias =
        concat({gates_of(layer, *layer.state_bias, 0, 2), zeros(inner_bias->type())}, 0);
  }
  const auto step = [&](const Values& states, const Value& x) -> Values {
    const Value product = matmul(states[0], layer.state_weights);
    const auto gate = [&](int place) {
      return gates_of(layer, x, place) + gates_of(layer, product, place);
    };
    const Value recalled =
        cell.gate(gate(cell.reset)) * plus_optional(gates_of(layer, product, 2), inner_bias);
    return {blend(cell, states[0], gate(cell.update), gates_of(layer, x, 2) + recalled)};
  };
  return scan_cell(layer, step, effects);
}

RecurrentResult gru_reset_before(const Recurrence& layer, const GruCell& cell, Effects& effects) {
  const Value gate_weights = gates_of(layer, layer.state_weights, 0, 2);
  const Value candidate_weights = gates_of(layer, layer.state_weights, 2);
  const auto step = [&](const Values& states, const Value& x) -> Values {
    const Value gates = gates_of(layer, x, 0, 2) + matmul(states[0], gate_weights);
    const Value recalled = cell.gate(gates_of(layer, gates, cell.reset)) * states[0];
    return {blend(cell, states[0], gates_of(layer, gates, cell.update),
                  gates_of(layer, x, 2) + matmul(recalled, candidate_weights))};
  };
  return scan_cell(layer, step, effects);
}

}  // namespace

Value tanh_activation(const Value& x) { return tanh(x); }

RecurrentResult rnn(const Recurrence& layer, const Activation& activation, Effects& effects) {
  const auto step = [&](const Values& states, const Value& x) -> Values {
    return {activation(x + matmul(states[0], layer.state_weights))};
  };
  return scan_cell(layer, step, effects);
}

RecurrentResult gru(const Recurrence& layer, const GruCell& cell, Effects& effects) {
  return cell.reset_after ? gru_reset_after(layer, cell, effects)
                          : gru_reset_before(layer, cell, effects);
}

RecurrentResult lstm(const Recurrence& layer, const LstmCell& cell, Effects& effects) {
  const auto step = [&](const Values& states, const Value& x) -> Values {
    const Value gates = x + matmul(states[0], layer.state_weights);
    const auto gate = [&](int place, const Value& seen) {
      const Value sum = gates_of(layer, gates, place);
      return cell.gate(cell.peepholes ? sum + gates_of(layer, *cell.peepholes, place) * seen : sum);
    };
    const Value input = gate(cell.input, states[1]);
    const Value forget = cell.coupled ? 1 - input : gate(cell.forget, states[1]);
    const Value memory =
        forget * states[1] + input * cell.candidate(gates_of(layer, gates, cell.update));
    return {gate(cell.output, memory) * cell.readout(memory), memory};
  };
  return scan_cell(layer, step, effects);
}

}  // namespace plait::ops
