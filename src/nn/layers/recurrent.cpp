#include "ops/layers/recurrent.hpp"

#include <cmath>

#include "nn/layers/parameters.hpp"
#include "ops/layers/activation.hpp"
#include "tensor/transforms/trace.hpp"

namespace plait::nn {
namespace {

using tensor::Input;
using tensor::Names;
using tensor::Values;
using Tensors = std::vector<Tensor>;

/// What sets the three layers apart.
struct CellType {
  std::string_view name;
  int gates;
  int states;
  ops::RecurrentResult (*build)(const ops::Recurrence&, ir::Effects&);
};

template <ir::Value (*activation)(const ir::Value&)>
constexpr CellType rnn_cell = {"RNN", 1, 1, [](const ops::Recurrence& layer, ir::Effects& effects) {
                                 return ops::rnn(layer, activation, effects);
                               }};
constexpr CellType gru_cell = {"GRU", 3, 1, [](const ops::Recurrence& layer, ir::Effects& effects) {
                                 return ops::gru(layer, {}, effects);
                               }};
constexpr CellType lstm_cell = {"LSTM", 4, 2,
                                [](const ops::Recurrence& layer, ir::Effects& effects) {
                                  return ops::lstm(layer, {}, effects);
                                }};

/// The layers from the input to the gates, and from the hidden state to the gates.
std::pair<Linear, Linear> gate_layers(const CellType& cell, const Tensor& key, const Dim& from,
                                      const Dim& to, Bias with_bias, Where where) {
  const Site site = {cell.name, where};
  weight_shape(site, {from, to});
  Dim gates = to;
  gates.extent = to.extent * cell.gates;
  const double bound = 1 / std::sqrt(static_cast<double>(to.extent.value()));
  const auto projection = [&](const Dim& source, int number) {
    Linear layer;
    layer.input = axis_or(source, -1);
    layer.output = axis_or(to, -1);
    layer.weight = centered_uniform(site, key, number, weight_shape(site, {source, gates}), bound);
    if (with_bias == Bias::yes)
      layer.bias = centered_uniform(site, key, number + 1, {gates}, bound);
    return layer;
  };
  return {projection(from, 0), projection(to, 2)};
}

/// One call of a layer. Without `time`, it takes one step.
class RecurrentCall {
 public:
  RecurrentCall(const CellType& cell, const Linear& input, const Linear& hidden, const Tensor& x,
                const std::optional<AxisRef>& time, Where where)
      : cell_(cell), site_{cell.name, where}, x_(x), output_(input.output.axis) {
    const Tensor input_weight = matrix_of(input);
    const Tensor hidden_weight = matrix_of(hidden);
    width_ = hidden_weight.extent(0);
    require_input(site_, x, input.input, input.weight, input_weight.extent(0));
    require_free_output(site_, x, input.input, input.output);
    features_ = site_.position(x, input.input);
    if (time) times_ = {site_.position(x, *time)};
    if (times_ == ir::AxisList{features_}) {
      site_.fail("{} of the input {} cannot be both its time and its features",
                 tensor::axis_text(x, features_), tensor::shape_text(x));
    }
    batch_ = ir::other_axes(x.rank(), ir::joined(times_, {features_}));
    operands_ = {x, with_gates(input_weight), with_gates(hidden_weight)};
    if (input.bias) input_bias_ = add_operand(with_gates(*input.bias));
    if (hidden.bias) hidden_bias_ = add_operand(with_gates(*hidden.bias));
  }

  /// The outputs, then the last states. `initial` may be empty.
  Tensors run(const Tensors& initial, const std::optional<Tensor>& lengths = {},
              bool reverse = false) {
    const std::size_t first_state = operands_.size();
    add_states(initial);
    if (lengths) {
      site_.require_integer({"the lengths", *lengths});
      add_operand(spread({"the lengths", *lengths}, batch_dims()));
    }
    const auto build = [&](const Values& v, ir::Effects& effects) {
      ops::Recurrence layer = {.inputs = time_first(v[0]),
                               .input_weights = v[1],
                               .state_weights = v[2],
                               .initial = ir::first_of(ir::rest_of(v, first_state), cell_.states),
                               .reverse = reverse};
      if (input_bias_) layer.input_bias = v[*input_bias_];
      if (hidden_bias_) layer.state_bias = v[*hidden_bias_];
      if (lengths) layer.lengths = ir::cast(v.back(), DType::i64);
      return in_given_order(cell_.build(layer, effects));
    };
    return tensor::record(tensor::cells_of(operands_), result_names(), site_.where, build);
  }

 private:
  /// [input, output], positional.
  [[nodiscard]] Tensor matrix_of(const Linear& layer) const {
    const int output = site_.position(layer.weight, layer.output);
    if (layer.weight.rank() != 2) {
      site_.fail("the weight {} must have two axes", tensor::shape_text(layer.weight));
    }
    if (!layer.output.axis) return layer.weight;
    return positional(layer.weight, {layer.weight.axes()[1 - output], layer.output}, site_.where);
  }

  [[nodiscard]] Tensor with_gates(const Tensor& parameter) const {
    site_.require_one_dtype({"the input", x_}, {"the parameter", parameter});
    const ir::Shape& shape = tensor::type_of(parameter).shape;
    const ir::Expr gates = tensor::to_expr(width_ * cell_.gates);
    if (shape.empty() || prove_different(shape.back(), gates)) {
      site_.fail("the parameter {} must have {} outputs for a state of {}",
                 tensor::shape_text(parameter), to_string(gates), to_string(width_));
    }
    return parameter;
  }

  std::size_t add_operand(const Tensor& operand) {
    operands_.push_back(operand);
    return operands_.size() - 1;
  }

  [[nodiscard]] std::vector<Dim> batch_dims() const {
    const Shape shape = x_.shape();
    return ir::pick(std::vector<Dim>(shape.begin(), shape.end()), batch_);
  }

  /// `given`, repeated along those axes of `shape` that it lacks.
  [[nodiscard]] Tensor spread(const Input& given, const Shape& shape) const {
    site_.require_one_kind({{"the input", x_}, given});
    const ir::Shape extents = tensor::extents_of(shape);
    for (int axis = 0; axis < given.tensor.rank(); ++axis) {
      const int place =
          given.names().empty()
              ? axis + static_cast<int>(shape.size()) - given.tensor.rank()
              : tensor::find_name(tensor::names_of(shape), given.names()[axis]).value_or(-1);
      if (place >= 0 && !prove_different(given.extent(axis), extents[place])) continue;
      site_.mismatch("{} of {} does not fit the shape {}", tensor::axis_text(given.tensor, axis),
                     given.text(), to_string(shape));
    }
    return expand(given.tensor, shape, site_.where);
  }

  void add_states(const Tensors& initial) {
    const Shape shape = ir::joined(batch_dims(), {output_ ? (*output_)(width_) : Dim(width_)});
    for (int i = 0; i < cell_.states; ++i) {
      const Tensor state = initial.empty() ? zeros(shape, x_.dtype(), site_.where) : initial[i];
      add_operand(spread({"the state", state}, shape));
      site_.require_one_dtype({"the input", x_}, {"the state", state});
    }
  }

  /// The axes of the input, in the order that the graph's builders take.
  [[nodiscard]] ir::AxisList order() const {
    return ir::joined(ir::joined(times_, batch_), {features_});
  }

  [[nodiscard]] ir::Value time_first(const ir::Value& x) const {
    const ir::Value ordered = ir::permute(x, order());
    return times_.empty() ? ir::unsqueeze(ordered, {0}) : ordered;
  }

  [[nodiscard]] Values in_given_order(const ops::RecurrentResult& result) const {
    const ir::Value& outputs = times_.empty() ? result.last[0] : result.outputs;
    Values values = {ir::permute(outputs, ir::inverse_permutation(order()))};
    const int place = features_ - (!times_.empty() && times_[0] < features_ ? 1 : 0);
    for (const ir::Value& state : result.last) {
      values.push_back(ir::move_axis(state, state.rank() - 1, place));
    }
    return values;
  }

  [[nodiscard]] std::vector<Names> result_names() const {
    const Names names = output_ ? tensor::spliced(x_.axes(), features_, 1, {*output_}) : Names();
    const Names of_state = tensor::pick_names(names, ir::other_axes(x_.rank(), times_));
    return ir::joined({names}, std::vector<Names>(cell_.states, of_state));
  }

  const CellType& cell_;
  Site site_;
  Tensor x_;
  std::optional<Axis> output_;
  Size width_;
  /// Positions in `x_`. There is one time, or none.
  int features_ = 0;
  ir::AxisList times_;
  ir::AxisList batch_;
  /// The input, the weights, the biases, the states and the lengths.
  Tensors operands_;
  std::optional<std::size_t> input_bias_;
  std::optional<std::size_t> hidden_bias_;
};

template <class Layer, class State>
std::pair<Tensor, State> run_layer(const CellType& cell, const Layer& layer, const Tensor& x,
                                   const std::optional<AxisRef>& time,
                                   const SequenceOptions<State>& options, Where where) {
  const Tensors results = RecurrentCall(cell, layer.input, layer.hidden, x, time, where)
                              .run(flatten(options.initial), options.lengths, options.reverse);
  return {results[0], unflatten(State(), ir::rest_of(results, 1))};
}

const CellType& cell_type_of(const RNN& layer) {
  return layer.relu ? rnn_cell<ops::relu> : rnn_cell<ops::tanh_activation>;
}

}  // namespace

RNN::RNN(const Tensor& key, const Dim& from, const Dim& to, Bias with_bias, Where where) {
  std::tie(input, hidden) = gate_layers(cell_type_of(*this), key, from, to, with_bias, where);
}

std::pair<Tensor, Tensor> RNN::operator()(const Tensor& x, AxisRef time,
                                          const SequenceOptions<State>& options,
                                          Where where) const {
  return run_layer(cell_type_of(*this), *this, x, time, options, where);
}

Tensor RNN::step(const Tensor& x, const std::optional<State>& state, Where where) const {
  return run_layer<RNN, State>(cell_type_of(*this), *this, x, {}, {state}, where).second;
}

GRU::GRU(const Tensor& key, const Dim& from, const Dim& to, Bias with_bias, Where where) {
  std::tie(input, hidden) = gate_layers(gru_cell, key, from, to, with_bias, where);
}

std::pair<Tensor, Tensor> GRU::operator()(const Tensor& x, AxisRef time,
                                          const SequenceOptions<State>& options,
                                          Where where) const {
  return run_layer(gru_cell, *this, x, time, options, where);
}

Tensor GRU::step(const Tensor& x, const std::optional<State>& state, Where where) const {
  return run_layer<GRU, State>(gru_cell, *this, x, {}, {state}, where).second;
}

LSTM::LSTM(const Tensor& key, const Dim& from, const Dim& to, Bias with_bias, Where where) {
  std::tie(input, hidden) = gate_layers(lstm_cell, key, from, to, with_bias, where);
}

std::pair<Tensor, LSTM::State> LSTM::operator()(const Tensor& x, AxisRef time,
                                                const SequenceOptions<State>& options,
                                                Where where) const {
  return run_layer(lstm_cell, *this, x, time, options, where);
}

LSTM::State LSTM::step(const Tensor& x, const std::optional<State>& state, Where where) const {
  return run_layer<LSTM, State>(lstm_cell, *this, x, {}, {state}, where).second;
}

}  // namespace plait::nn
