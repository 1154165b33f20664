#pragma once

// Layers: plain structs, and trees of their parameters. One that is made from named dims, such as
// `pixel(784)`, takes named tensors and keeps the order of their axes; one that is made from plain
// numbers takes positional tensors in PyTorch's layout. Parameters start as PyTorch's do, in f32.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/ops.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <cstdint>
#include <optional>
#include <utility>

namespace plait::nn {

enum class Bias : std::uint8_t { no, yes };

/// `contract(x, weight) + bias`. The output axis takes the place of the input axis.
struct PLAIT_API Linear {
  /// [input, output]. If the two have one name, the first is primed: [embed', embed].
  Tensor weight;
  std::optional<Tensor> bias;
  AxisRef input = -1;
  AxisRef output = -1;
  PLAIT_FIELDS(weight, bias, input, output)

  Linear() = default;
  Linear(const Tensor& key, const Dim& from, const Dim& to, Bias with_bias = Bias::yes,
         Where where = Where::current());
  Tensor operator()(const Tensor& x, Where where = Where::current()) const;
};

/// `conv(x, weight) + bias`: `Conv(key, {height(3), width(3)}, color(3), channel(32))`.
struct PLAIT_API Conv {
  /// [kernel..., input / groups, output]. The kernel's names are primed, and so is an input that
  /// has the output's name: [height', width', channel', channel].
  Tensor weight;
  std::optional<Tensor> bias;
  Axes spatial;
  AxisRef input = 1;
  AxisRef output = 1;
  ConvOptions options;
  PLAIT_FIELDS(weight, bias, spatial, input, output, options)

  Conv() = default;
  Conv(const Tensor& key, const Shape& kernel, const Dim& from, const Dim& to,
       ConvOptions conv_options = {}, Bias with_bias = Bias::yes, Where where = Where::current());
  Tensor operator()(const Tensor& x, Where where = Where::current()) const;
};

/// A row of a table for each integer. The result has the axes of `indices`, then the features.
struct PLAIT_API Embedding {
  /// [entries, features].
  Tensor weight;
  AxisRef entries = 0;
  PLAIT_FIELDS(weight, entries)

  Embedding() = default;
  Embedding(const Tensor& key, const Dim& count, const Dim& features,
            Where where = Where::current());
  Tensor operator()(const Tensor& indices, Where where = Where::current()) const;
};

/// `layer_norm(x) * weight + bias`, over the features.
struct PLAIT_API LayerNorm {
  Tensor weight;
  Tensor bias;
  double epsilon = 1e-5;
  PLAIT_FIELDS(weight, bias, epsilon)

  LayerNorm() = default;
  explicit LayerNorm(const Dim& features, Where where = Where::current());
  Tensor operator()(const Tensor& x, Where where = Where::current()) const;
};

/// `x / sqrt(mean(x * x) + epsilon) * weight`, over the features.
struct PLAIT_API RMSNorm {
  Tensor weight;
  double epsilon = 0x1p-23;
  PLAIT_FIELDS(weight, epsilon)

  RMSNorm() = default;
  explicit RMSNorm(const Dim& features, Where where = Where::current());
  Tensor operator()(const Tensor& x, Where where = Where::current()) const;
};

/// Normalizes each channel over all the other axes. The gradient of the running statistics is a
/// structural zero, so optimizers leave them alone.
struct PLAIT_API BatchNorm {
  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  double epsilon = 1e-5;
  /// The share of a new batch in the running statistics.
  double momentum = 0.1;
  PLAIT_FIELDS(weight, bias, running_mean, running_var, epsilon, momentum)

  BatchNorm() = default;
  explicit BatchNorm(const Dim& channels, Where where = Where::current());
  /// Evaluation: uses the running statistics.
  Tensor operator()(const Tensor& x, Where where = Where::current()) const;
  /// Training: uses the statistics of `x`, and moves the running ones toward them.
  Tensor train(const Tensor& x, Where where = Where::current());
};

/// Zeroes each element with probability `rate`, and scales the others to keep the mean.
struct PLAIT_API Dropout {
  double rate = 0.5;
  PLAIT_FIELDS(rate)

  /// Without a key, as for evaluation, it gives `x`.
  Tensor operator()(const Tensor& x, const std::optional<Tensor>& key,
                    Where where = Where::current()) const;
};

/// Projects to queries, keys and values, attends within each head, and projects back. `time` is the
/// axis of the sequence: -2 for a positional tensor. All heads share the mask.
struct PLAIT_API MultiHeadAttention {
  Linear query;
  Linear key;
  Linear value;
  Linear output;
  std::int64_t heads = 1;
  PLAIT_FIELDS(query, key, value, output, heads)

  MultiHeadAttention() = default;
  MultiHeadAttention(const Tensor& random_key, const Dim& features, std::int64_t head_count,
                     Bias with_bias = Bias::yes, Where where = Where::current());
  /// Self-attention.
  Tensor operator()(const Tensor& x, AxisRef time, const AttentionOptions& options = {},
                    Where where = Where::current()) const;
  /// Takes the keys and the values from `memory`.
  Tensor operator()(const Tensor& x, AxisRef time, const Tensor& memory, AxisRef memory_time,
                    const AttentionOptions& options = {}, Where where = Where::current()) const;
};

// Recurrent layers. A call goes along `time`, and gives the pair of the hidden state at each
// position and the last state. `step` takes one position, and gives the next state. `input` and
// `hidden` lead to the gates, which lie side by side in PyTorch's order.

template <class State>
struct SequenceOptions {
  /// Zeros by default. It repeats along the batch axes that it lacks.
  std::optional<State> initial = std::nullopt;
  /// Integers with batch axes. From its length on, a sequence keeps its state and gives zeros.
  std::optional<Tensor> lengths = std::nullopt;
  /// Goes from the end of each sequence to its start.
  bool reverse = false;
  PLAIT_FIELDS(initial, lengths, reverse)
};

/// `state = tanh(input(x) + hidden(state))`, or with `relu` in the place of `tanh`.
struct PLAIT_API RNN {
  using State = Tensor;

  Linear input;
  Linear hidden;
  bool relu = false;
  PLAIT_FIELDS(input, hidden, relu)

  RNN() = default;
  RNN(const Tensor& key, const Dim& from, const Dim& to, Bias with_bias = Bias::yes,
      Where where = Where::current());
  std::pair<Tensor, State> operator()(const Tensor& x, AxisRef time,
                                      const SequenceOptions<State>& options = {},
                                      Where where = Where::current()) const;
  [[nodiscard]] State step(const Tensor& x, const std::optional<State>& state,
                           Where where = Where::current()) const;
};

/// The gates are reset, update and candidate.
struct PLAIT_API GRU {
  using State = Tensor;

  Linear input;
  Linear hidden;
  PLAIT_FIELDS(input, hidden)

  GRU() = default;
  GRU(const Tensor& key, const Dim& from, const Dim& to, Bias with_bias = Bias::yes,
      Where where = Where::current());
  std::pair<Tensor, State> operator()(const Tensor& x, AxisRef time,
                                      const SequenceOptions<State>& options = {},
                                      Where where = Where::current()) const;
  [[nodiscard]] State step(const Tensor& x, const std::optional<State>& state,
                           Where where = Where::current()) const;
};

/// The gates are input, forget, candidate and output.
struct PLAIT_API LSTM {
  struct State {
    Tensor hidden;
    Tensor cell;
    PLAIT_FIELDS(hidden, cell)
  };

  Linear input;
  Linear hidden;
  PLAIT_FIELDS(input, hidden)

  LSTM() = default;
  LSTM(const Tensor& key, const Dim& from, const Dim& to, Bias with_bias = Bias::yes,
       Where where = Where::current());
  std::pair<Tensor, State> operator()(const Tensor& x, AxisRef time,
                                      const SequenceOptions<State>& options = {},
                                      Where where = Where::current()) const;
  [[nodiscard]] State step(const Tensor& x, const std::optional<State>& state,
                           Where where = Where::current()) const;
};

}  // namespace plait::nn
