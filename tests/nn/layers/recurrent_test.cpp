#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include "tensor/ops/checks.hpp"

namespace plait::test {
namespace {

constexpr Axis row{"row"}, moment{"moment"}, sensor{"sensor"}, unit{"unit"}, past_unit{"unit'"};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// The next hidden value of a unit. `x` and `h` give a gate's shares of the input and of the state.
using Gate = std::function<double(int)>;
using CellFormula = double (*)(const Gate& x, const Gate& h, double hidden, double& cell);

double rnn_formula(const Gate& x, const Gate& h, double /*hidden*/, double& /*cell*/) {
  return std::tanh(x(0) + h(0));
}

double gru_formula(const Gate& x, const Gate& h, double hidden, double& /*cell*/) {
  const double update = logistic(x(1) + h(1));
  return (1 - update) * std::tanh(x(2) + logistic(x(0) + h(0)) * h(2)) + update * hidden;
}

double lstm_formula(const Gate& x, const Gate& h, double /*hidden*/, double& cell) {
  cell = logistic(x(1) + h(1)) * cell + logistic(x(0) + h(0)) * std::tanh(x(2) + h(2));
  return logistic(x(3) + h(3)) * std::tanh(cell);
}

/// For two units. The inputs are the sequence, and then the layer's parameters.
double recurred(const Point& p, CellFormula formula) {
  std::array<double, 2> hidden = {};
  std::array<double, 2> cell = {};
  for (int time = 0; time <= p(moment); ++time) {
    const std::array<double, 2> before = hidden;
    for (int i = 0; i < 2; ++i) {
      const auto at = [&](int gate) { return p.with(moment, time).with(unit, 2 * gate + i); };
      const Gate x = [&](int gate) {
        return at(gate)[2] + at(gate).sum({sensor(3)}, [](auto& q) { return q[0] * q[1]; });
      };
      const Gate h = [&](int gate) {
        return at(gate)[4] +
               at(gate).sum({past_unit(2)}, [&](auto& q) { return before[q(past_unit)] * q[3]; });
      };
      hidden[i] = formula(x, h, before[i], cell[i]);
    }
  }
  return hidden[p(unit)];
}

template <class Layer>
TensorCase recurrent_case(const char* name, CellFormula formula) {
  const Layer by_name(random_key(1), sensor(3), unit(2));
  Tensors inputs = {varied({row(2), moment(3), sensor(3)})};
  for (const Tensor& parameter : flatten(by_name)) {
    inputs.push_back(varied(parameter.shape(), -1, 0.2 * static_cast<double>(inputs.size())));
  }
  const auto along = [](const Layer& layer, AxisRef time) {
    return [=](const Tensors& all) {
      return unflatten(layer, {all.begin() + 1, all.end()})(all[0], time).first;
    };
  };
  return {name,
          inputs,
          along(by_name, moment),
          along(Layer(random_key(1), 3, 2), 1),
          {row(2), moment(3), unit(2)},
          [=](const Point& p) { return recurred(p, formula); }};
}

void for_each_recurrent_layer(void (*check)(const TensorCase&)) {
  for (const TensorCase& test :
       {recurrent_case<nn::RNN>("rnn", rnn_formula), recurrent_case<nn::GRU>("gru", gru_formula),
        recurrent_case<nn::LSTM>("lstm", lstm_formula)}) {
    SCOPED_TRACE(test.name);
    EXPECT_NO_THROW(check(test));
  }
}

TEST(EveryRecurrentLayer, MatchesALoopByNameAndByPosition) {
  for_each_recurrent_layer(expect_formula_in_both_forms);
}
TEST(EveryRecurrentLayer, CompilesForAnyExtents) {
  for_each_recurrent_layer(expect_formula_when_compiled_for_any_extents);
}
TEST(EveryRecurrentLayer, IgnoresTheOrderOfNamedAxes) {
  for_each_recurrent_layer(expect_no_change_from_permuted_inputs);
}
TEST(EveryRecurrentLayer, PassesFiniteDifferences) {
  for_each_recurrent_layer(expect_finite_differences);
}
TEST(EveryRecurrentLayer, MatchesALoopUnderVmap) {
  for_each_recurrent_layer(expect_vmap_to_match_a_loop);
}

struct RecurrentLayers : testing::Test {
  static void expect_alike(const Tensor& actual, const Tensor& expected) {
    EXPECT_EQ(actual.shape(), expected.shape());
    EXPECT_THAT(doubles(actual), testing::Pointwise(testing::DoubleNear(1e-5), doubles(expected)));
  }

  OnDevice device{Device::reference};
  const Tensor key = random_key(1);
  const nn::LSTM lstm{key, sensor(3), unit(2)};
  const Tensor x = normal(key, {sensor(3), moment(4), row(2)});
};

TEST_F(RecurrentLayers, GoOnFromAStateByPiecesOrBySteps) {
  const auto [outputs, last] = lstm(x, moment);
  EXPECT_EQ(outputs.shape(), Shape({unit(2), moment(4), row(2)}));
  const nn::LSTM::State first = lstm.step(gather(x, 0, moment), std::nullopt);
  const auto [middle, third] = lstm(slice(x, moment, 1, 3), moment, {.initial = first});
  const nn::LSTM::State fourth = lstm.step(gather(x, 3, moment), third);
  expect_alike(middle, slice(outputs, moment, 1, 3));
  expect_alike(fourth.hidden, gather(outputs, 3, moment));
  expect_alike(fourth.cell, last.cell);
}

TEST_F(RecurrentLayers, StartAReversedSequenceAtItsOwnEnd) {
  const nn::GRU gru(key, sensor(3), unit(2));
  const Tensor initial = Tensor::from<float>({0.5, -0.5}, {unit(2)});
  const auto [outputs, last] =
      gru(x, moment, {initial, Tensor::from<int>({0, 2}, {row(2)}), /*reverse=*/true});
  const auto [flipped, state] = gru(slice(gather(x, 1, row), moment, 1, -9, -1), moment, {initial});
  expect_alike(gather(outputs, 1, row), pad(slice(flipped, moment, 1, -9, -1), {{moment, 0, 2}}));
  expect_alike(gather(last, 1, row), state);
  expect_alike(gather(last, 0, row), initial);
}

TEST_F(RecurrentLayers, HaveTheSameGradientsWhenCompiled) {
  const Tensor lengths = Tensor::from<int>({3, 4}, {row(2)});
  const auto loss = [&](const nn::LSTM& layer, const Tensor& inputs) {
    const auto [outputs, last] = layer(inputs, moment, {.lengths = lengths});
    return sum(sin(outputs)) + sum(last.cell);
  };
  const Tensors expected = flatten(grad(loss)(lstm, x));
  evaluate(expected);
  const OnDevice compiled(Device::cpu);
  const Tensors actual = flatten(jit(grad(loss), {{moment}})(lstm, x));
  for (std::size_t i = 0; i < actual.size(); ++i) expect_alike(actual[i], expected[i]);
}

TEST_F(RecurrentLayers, MayUseReluAndLackBiases) {
  nn::RNN rnn(key, sensor(3), sensor(3), nn::Bias::no);
  rnn.relu = true;
  EXPECT_EQ(flatten(rnn).size(), 2);
  expect_alike(rnn.step(x, x), relu(rnn.input(x) + rnn.hidden(x)));
}

TEST_F(RecurrentLayers, StartWithinPyTorchsBound) {
  for (const Tensor& parameter : flatten(nn::LSTM(key, 1, 25))) {
    EXPECT_NEAR(max(abs(parameter)).item<float>(), 0.19, 0.01);
  }
}

TEST_F(RecurrentLayers, ReportMistakesAtTheLineOfTheCall) {
  const nn::LSTM::State wide = {zeros({unit(3)}), zeros({unit(3)})};
  EXPECT_MISTAKE(lstm(x, sensor), "LSTM: axis \"sensor\" of the input");
  EXPECT_MISTAKE(lstm(x, unit), "LSTM: there is no axis \"unit\"");
  EXPECT_MISTAKE(lstm(slice(x, sensor, 0, 2), moment), "LSTM: axis \"sensor\" is 2 in the input");
  EXPECT_MISTAKE(lstm.step(x, wide), "LSTM: axis \"unit\" of the state [unit: 3] does not fit");
  EXPECT_MISTAKE(lstm(x, moment, {.lengths = iota(moment(4))}), "LSTM: axis \"moment\" of the len");
  EXPECT_MISTAKE(lstm(x, moment, {.lengths = x}), "LSTM: the lengths");
  EXPECT_MISTAKE(nn::GRU(key, 2, 0), "GRU: an extent must be a number above 0");
}

TEST(Lstm, HasOneProgramOfOneSizeForAllLengths) {
  const nn::LSTM lstm(random_key(1), sensor(3), unit(8));
  evaluate(flatten(lstm));
  const auto slope =
      grad([](const nn::LSTM& layer, const Tensor& x) { return sum(layer(x, moment).first); });
  const auto sequence = [](int length) {
    return Tensor::from(std::vector<float>(std::size_t{3} * length, 1),
                        {moment(length), sensor(3)});
  };
  const auto lines = [&](int length) {
    return std::ranges::count(show(trace(slope, lstm, sequence(length)), Stage::graph), '\n');
  };
  EXPECT_EQ(lines(5000), lines(5));

  const std::int64_t before = compilation_count();
  const auto run = jit([&](const Tensor& x) { return lstm(x, moment).first; }, {{moment}});
  for (const int length : {3, 0, 1, 500}) EXPECT_EQ(run(sequence(length)).extent(moment), length);
  EXPECT_EQ(compilation_count(), before + 1);
}

struct Recaller {
  nn::LSTM memory{random_key(1), sensor(1), unit(12)};
  nn::Linear head{random_key(2), unit(12), sensor(2)};
  PLAIT_FIELDS(memory, head)

  Tensor operator()(const Tensor& bits) const {
    return head(
        memory(broadcast(cast(2 * bits - 1, DType::f32), {sensor(1)}), moment).second.hidden);
  }
};

// The task is to give the first of six bits after the last. Among all sequences, each ending comes
// with both first bits, so a model that sees only the last five is right just half of the time.
TEST(Lstm, LearnsToRecallTheFirstBit) {
  constexpr int length = 6;
  constexpr int sequences = 1 << length;
  const auto bits_of = [](const Tensor& numbers) {
    return numbers / pow(2, iota(moment(length))) % 2;
  };
  const auto loss = [](const Recaller& model, const Tensor& bits) {
    return mean(sparse_cross_entropy(model(bits), gather(bits, 0, moment), sensor));
  };
  const nn::Adam adam = {.rate = 0.02};
  const auto step = jit([&](const nn::TrainState<Recaller>& state) {
    const Tensor draws = uniform(derive_key(random_key(3), state.steps), {row(32)}) * sequences;
    const Recaller slopes = grad(loss)(state.parameters, bits_of(cast(draws, DType::i64)));
    return update(adam, state, nn::clip_norm(slopes, 1));
  });
  const auto accuracy = jit([&](const Recaller& model) {
    const Tensor bits = bits_of(iota(row(sequences)));
    return mean(cast(argmax(model(bits), sensor) == gather(bits, 0, moment), DType::f32));
  });

  nn::TrainState<Recaller> state = make_train_state(adam, Recaller());
  EXPECT_LT(accuracy(state.parameters).item<float>(), 0.6);
  for (int i = 0; i < 200; ++i) state = step(std::move(state));
  EXPECT_GT(accuracy(state.parameters).item<float>(), 0.99);
}

}  // namespace
}  // namespace plait::test
