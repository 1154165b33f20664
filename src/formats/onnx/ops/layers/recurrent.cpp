// RNN, GRU and LSTM. Where the specification is silent, these follow ONNX Runtime: `clip` bounds
// the gates and not the cell, and a sequence of no steps ends in a state of zeros.

#include "ops/layers/recurrent.hpp"

#include <algorithm>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/layers/activation.hpp"
#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

using ops::Activation;
using Activations = std::vector<ops::Activation>;

/// The alphas or the betas. Each activation that has one takes the next.
class ActivationSettings {
 public:
  ActivationSettings(Call& call, std::string_view name) {
    if (call.has(name)) values_ = call.reals(name);
  }

  double take(const std::optional<double>& fallback) {
    return fallback && next_ < values_.size() ? values_[next_++] : fallback.value_or(0);
  }

 private:
  std::vector<float> values_;
  std::size_t next_ = 0;
};

/// What sets the three ops apart.
struct CellKind {
  int gates;
  int states;
  std::vector<std::string_view> activations;
  /// W and R are integers, and are stored with the gates last.
  bool is_quantized = false;
};

/// A node, with its sequences first and its dtype widened.
class RecurrentNode {
 public:
  RecurrentNode(Call& call, CellKind kind)
      : call_(call),
        kind_(std::move(kind)),
        direction_(call.choice("direction", {"forward", "reverse", "bidirectional"})),
        batch_first_(call.opset() >= 14 && call.flag("layout")) {
    call.ignore("output_sequence");
    require_rank(call.float_input(0), 3, 3);
    require_rank(call.input(2), 3, 3);
    inputs_ = swap_if_batch_first(widen(call.input(0)));
    width_ = call.has("hidden_size") ? call.integer("hidden_size") : weights(2).shape()[2];
    if (call.has("clip")) clip_ = call.real("clip");
    if (clip_ && !(*clip_ > 0)) fail("clip must be above 0, not {}", *clip_);
  }

  /// The op's outputs. `build` takes a direction's number, its layer and its activations.
  Values outputs(const auto& build) {
    const Activations activations = read_activations();
    const std::optional<Value> lengths = read_lengths();
    Values sequences;
    std::vector<Values> states(kind_.states);
    for (int direction = 0; direction < directions(); ++direction) {
      ops::Recurrence layer = read_layer(direction);
      layer.lengths = lengths;
      const ops::RecurrentResult result =
          build(direction, layer, ir::rest_of(activations, direction * kind_.activations.size()));
      sequences.push_back(unsqueeze(result.outputs, {1}));
      for (int i = 0; i < kind_.states; ++i) {
        states[i].push_back(unsqueeze(final_state(i, result.last[i], lengths), {0}));
      }
    }
    Values results = {move_axis(concat(sequences, 1), 2, batch_first_ ? 0 : 2)};
    for (const Values& parts : states) results.push_back(swap_if_batch_first(concat(parts, 0)));
    for (Value& result : results) result = cast(result, call_.input(0).dtype());
    return results;
  }

  /// One direction's share of an input that is [directions, count * width].
  std::optional<Value> optional_gates(std::size_t position, std::string_view name, int count,
                                      int direction) {
    if (!call_.optional_input(position)) return std::nullopt;
    return share(call_.input(position), name, {width_ * count}, direction);
  }

  /// `activation` of an input that is bounded by the attribute `clip`.
  [[nodiscard]] Activation clipped(const Activation& activation) const {
    if (!clip_) return activation;
    return [activation, bound = *clip_](const Value& x) {
      return activation(clamp(x, -bound, bound));
    };
  }

 private:
  static constexpr std::size_t first_state_input = 5;

  [[nodiscard]] int directions() const { return direction_ == "bidirectional" ? 2 : 1; }
  [[nodiscard]] const Expr& length() const { return inputs_.shape()[0]; }
  [[nodiscard]] const Expr& batch() const { return inputs_.shape()[1]; }

  [[nodiscard]] Value swap_if_batch_first(const Value& x) const {
    return batch_first_ && x.rank() == 3 ? move_axis(x, 0, 1) : x;
  }

  Value with_extents(const Value& x, std::string_view name, const Shape& shape) {
    if (x.rank() != std::ssize(shape)) {
      fail("{} must have rank {}, but is {}", name, shape.size(), to_string(x.type()));
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      call_.require(Relation::equal, x.shape()[axis], shape[axis],
                    fmt::format("axis {} of {} {}", axis, name, to_string(x.type())));
    }
    return with_shape(x, shape);
  }

  /// One direction's share of an input that is [directions, shape...].
  Value share(const Value& x, std::string_view name, const Shape& shape, int direction) {
    const DType dtype = call_.input(0).dtype();
    if (x.dtype() != dtype) {
      fail("{} must be {} like X, not {}", name, to_string(dtype), to_string(x.type()));
    }
    const Value all = with_extents(x, name, ir::joined({directions()}, shape));
    return widen(reshape(slice(all, 0, direction, 1), shape));
  }

  /// W or R, as floats with the gates on axis 1.
  Value weights(std::size_t position) {
    const Value& stored = call_.input(position);
    if (!kind_.is_quantized) return stored;
    require_rank(stored, 3, 3);
    // A scale and its zero point are for one direction, or for one column of it.
    const auto per_column = [&](const Value& x) {
      require_rank(x, 1, 2);
      return unsqueeze(x, x.rank() == 1 ? AxisList{1, 2} : AxisList{1});
    };
    const std::size_t scale = position == 1 ? 8 : 10;
    const Value floats =
        ops::dequantize_weights(stored, per_column(call_.float_input(scale)),
                                per_column(zero_point(call_, scale + 1, stored.dtype())));
    return permute(cast(floats, call_.input(0).dtype()), {0, 2, 1});
  }

  ops::Recurrence read_layer(int direction) {
    const Expr gates = width_ * kind_.gates;
    ops::Recurrence layer = {
        .inputs = inputs_,
        .input_weights =
            permute(share(weights(1), "W", {gates, inputs_.shape()[2]}, direction), {1, 0}),
        .state_weights = permute(share(weights(2), "R", {gates, width_}, direction), {1, 0}),
        .reverse = direction_ == "reverse" || direction == 1};
    if (const std::optional<Value> biases = optional_gates(3, "B", 2 * kind_.gates, direction)) {
      layer.input_bias = slice(*biases, 0, 0, gates);
      layer.state_bias = slice(*biases, 0, gates, gates);
    }
    for (int i = 0; i < kind_.states; ++i) {
      const std::optional<Value> given = call_.optional_input(first_state_input + i);
      layer.initial.push_back(given ? share(swap_if_batch_first(*given),
                                            i == 0 ? "initial_h" : "initial_c", {batch(), width_},
                                            direction)
                                    : ir::zeros({inputs_.dtype(), {batch(), width_}}));
    }
    return layer;
  }

  /// Those of each direction in turn.
  Activations read_activations() {
    const std::vector<std::string_view> names =
        call_.has("activations") ? call_.texts("activations")
                                 : ir::joined(kind_.activations, kind_.activations);
    // RNN's default has two, whatever the direction, and some files spell it out.
    const std::size_t wanted = directions() * kind_.activations.size();
    if (names.size() != 2 * kind_.activations.size()) {
      require_length(names.size(), wanted, "activations");
    }
    ActivationSettings alphas(call_, "activation_alpha");
    ActivationSettings betas(call_, "activation_beta");
    Activations activations;
    for (const std::string_view name : ir::first_of(names, wanted)) {
      const ActivationRow& row = find_activation(name);
      activations.emplace_back([&row, alpha = alphas.take(row.alpha), beta = betas.take(row.beta)](
                                   const Value& x) { return row.formula(x, alpha, beta); });
    }
    return activations;
  }

  /// They pass through a gather, which refuses any that is negative or too long.
  std::optional<Value> read_lengths() {
    const std::optional<Value> given = call_.optional_input(4);
    if (!given) return std::nullopt;
    if (!is_integer(given->dtype())) {
      fail("sequence_lens must be integers, not {}", to_string(given->type()));
    }
    const Value lengths = cast(with_extents(*given, "sequence_lens", {batch()}), DType::i64);
    const Expr count = length() + 1;
    return take(ir::iota(count), select(lengths < 0, ir::from_extent(count), lengths), 0);
  }

  Value final_state(int state, const Value& last, const std::optional<Value>& lengths) {
    if (!call_.optional_input(first_state_input + state)) return last;
    if (!lengths && prove_less(0, length())) return last;
    const Value steps = lengths ? unsqueeze(*lengths, {1}) : ir::from_extent(length());
    return select(steps > 0, last, like(last, 0));
  }

  Call& call_;
  CellKind kind_;
  std::string_view direction_;
  bool batch_first_;
  Value inputs_;
  Expr width_;
  std::optional<double> clip_;
};

Values simple_rnn(Call& call) {
  RecurrentNode node(call, {.gates = 1, .states = 1, .activations = {"Tanh"}});
  return node.outputs([&](int, const ops::Recurrence& layer, const Activations& activations) {
    return ops::rnn(layer, node.clipped(activations[0]), call.effects());
  });
}

Values gated_recurrent_unit(Call& call) {
  RecurrentNode node(call, {.gates = 3, .states = 1, .activations = {"Sigmoid", "Tanh"}});
  return node.outputs([&](int, const ops::Recurrence& layer, const Activations& activations) {
    const ops::GruCell cell = {.reset = 1,
                               .update = 0,
                               .gate = node.clipped(activations[0]),
                               .candidate = node.clipped(activations[1]),
                               .reset_after = call.flag("linear_before_reset")};
    return ops::gru(layer, cell, call.effects());
  });
}

/// ONNX Runtime's quantized one also rounds the inputs and each state to 8 bits. This does not.
template <bool is_quantized>
Values long_short_term_memory(Call& call) {
  RecurrentNode node(call, {.gates = 4,
                            .states = 2,
                            .activations = {"Sigmoid", "Tanh", "Tanh"},
                            .is_quantized = is_quantized});
  return node.outputs(
      [&](int direction, const ops::Recurrence& layer, const Activations& activations) {
        const ops::LstmCell cell = {.input = 0,
                                    .forget = 2,
                                    .update = 3,
                                    .output = 1,
                                    .gate = node.clipped(activations[0]),
                                    .candidate = node.clipped(activations[1]),
                                    .readout = activations[2],
                                    .peepholes = node.optional_gates(7, "P", 3, direction),
                                    .coupled = call.flag("input_forget")};
        return ops::lstm(layer, cell, call.effects());
      });
}

}  // namespace

OpRows recurrent_ops() {
  return {
      {"GRU", gated_recurrent_unit},
      {"LSTM", long_short_term_memory<false>},
      {"RNN", simple_rnn},
      {"DynamicQuantizeLSTM", long_short_term_memory<true>, microsoft_domain},
  };
}

}  // namespace plait::onnx
