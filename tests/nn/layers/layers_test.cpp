#include <gmock/gmock.h>
#include <plait/nn.hpp>
#include <plait/optimizers.hpp>
#include <plait/transforms.hpp>

#include <cmath>

#include "tensor/ops/checks.hpp"

namespace plait::test {
namespace {

using namespace nn;
using testing::DoubleNear;
using testing::ElementsAre;
using At = const Point&;

const Axis n{"n"}, t{"t"}, s{"s"}, e{"e"}, f{"f"}, inner{"e'"}, tap{"t'"};

/// A case whose inputs are `data`, and then the parameters of the layer.
template <class Layer, class Apply>
TensorCase layer_case(const char* name, const Layer& by_name, const Layer& by_position,
                      const Tensors& data, Apply apply, const Shape& result,
                      const Point::Formula& expected) {
  Tensors inputs = data;
  for (const Tensor& parameter : flatten(by_name)) inputs.push_back(varied(parameter.shape()));
  const auto with = [&](const Layer& layer) {
    return [=, count = std::ssize(data)](const Tensors& all) {
      return apply(unflatten(layer, {all.begin() + count, all.end()}), all);
    };
  };
  return {name, inputs, with(by_name), with(by_position), result, expected};
}

const auto call_on_first = [](const auto& layer, const Tensors& x) { return layer(x[0]); };

double standardized(At p, const Shape& axes, double count) {
  const double mean = p.sum(axes, [](At q) { return q[0]; }) / count;
  const double variance = p.sum(axes, [&](At q) { return std::pow(q[0] - mean, 2); }) / count;
  return (p[0] - mean) / std::sqrt(variance + 1e-5);
}

/// Input `x` through the square `Linear` whose weight is input `weight`, and whose bias follows.
double projected(At p, int x, int weight) {
  return p[weight + 1] +
         p.sum({inner(4)}, [&](At q) { return q.with(e, q(inner))[x] * q[weight]; });
}

/// Two heads of width 2. The queries are from input 0, and the keys along `keys` from `memory`.
double attended(At p, int memory, const Dim& keys, int first_weight,
                const Point::Formula& visible) {
  const auto mixed = [&](At feature) {
    const auto weight = [&](At key) {
      const double score = key.sum({f(2)}, [&](At q) {
        const Point column = q.with(e, feature(e) - feature(e) % 2 + q(f));
        return projected(column.with(t, p(t)), 0, first_weight) *
               projected(column, memory, first_weight + 2);
      });
      return visible(key) * std::exp(score / std::sqrt(2));
    };
    const auto term = [&](At key) {
      return weight(key) * projected(key, memory, first_weight + 4);
    };
    return feature.sum({keys}, term) / feature.sum({keys}, weight);
  };
  return p[first_weight + 7] +
         p.sum({inner(4)}, [&](At q) { return mixed(q.with(e, q(inner))) * q[first_weight + 6]; });
}

std::vector<TensorCase> linear_cases(const Tensor& key) {
  const ConvOptions options = {.stride = 2, .padding = 1, .groups = 2};
  return {
      layer_case("linear", Linear(key, e(3), f(2)), Linear(key, 3, 2), {varied({n(2), e(3)})},
                 call_on_first, {n(2), f(2)},
                 [](At p) { return p[2] + p.sum({e(3)}, [](At q) { return q[0] * q[1]; }); }),
      layer_case("linear_to_the_same_axis", Linear(key, e(4), e(4)), Linear(key, 4, 4),
                 {varied({n(2), t(2), e(4)})}, call_on_first, {n(2), t(2), e(4)},
                 [](At p) { return projected(p, 0, 1); }),
      layer_case("conv", Conv(key, {t(3)}, e(4), e(2), options), Conv(key, {3}, 4, 2, options),
                 {varied({n(2), e(4), t(4)})}, call_on_first, {n(2), e(2), t(2)},
                 [](At p) {
                   return p[2] + p.sum({tap(3), inner(2)}, [&](At k) {
                     const Point source = k.with(t, 2 * p(t) + k(tap) - 1);
                     return k[1] * source.with(e, 2 * p(e) + k(inner)).read_or(0, 0);
                   });
                 }),
      layer_case("embedding", Embedding(key, s(3), e(2)), Embedding(key, 3, 2),
                 {Tensor::from<std::int64_t>({2, 0, 2, 1}, {n(2), t(2)})}, call_on_first,
                 {n(2), t(2), e(2)}, [](At p) { return p.with(s, p[0])[1]; }),
  };
}

std::vector<TensorCase> normalization_cases() {
  const Shape rows = {n(2), e(3)};
  const Shape planes = {n(2), e(3), t(2)};
  const auto train = [](BatchNorm layer, const Tensors& x) { return layer.train(x[0]); };
  const auto infer = [](BatchNorm layer, const Tensors& x) {
    layer.running_mean = layer.running_var = full(layer.weight.shape(), 0.25);
    return layer(x[0]);
  };
  return {
      layer_case("layer_norm", LayerNorm(e(3)), LayerNorm(3), {varied(rows)}, call_on_first, rows,
                 [](At p) { return standardized(p, {e(3)}, 3) * p[1] + p[2]; }),
      layer_case("rms_norm", RMSNorm(e(3)), RMSNorm(3), {varied(rows)}, call_on_first, rows,
                 [](At p) {
                   const double squares = p.sum({e(3)}, [](At q) { return q[0] * q[0]; });
                   return p[0] / std::sqrt(squares / 3 + 0x1p-23) * p[1];
                 }),
      layer_case("batch_norm_in_training", BatchNorm(e(3)), BatchNorm(3), {varied(planes)}, train,
                 planes, [](At p) { return standardized(p, {n(2), t(2)}, 4) * p[1] + p[2]; }),
      layer_case("batch_norm_in_evaluation", BatchNorm(e(3)), BatchNorm(3), {varied(planes)}, infer,
                 planes, [](At p) { return (p[0] - 0.25) / std::sqrt(0.25 + 1e-5) * p[1] + p[2]; }),
  };
}

std::vector<TensorCase> attention_cases(const Tensor& key) {
  const MultiHeadAttention by_name(key, e(4), 2);
  const MultiHeadAttention by_position(key, 4, 2);
  const auto causal = [](const MultiHeadAttention& layer, const Tensors& x) {
    return layer(x[0], x[0].has(t) ? AxisRef(t) : -2, {.causal = true});
  };
  const auto cross = [](const MultiHeadAttention& layer, const Tensors& x) {
    return x[0].has(t) ? layer(x[0], t, x[1], s, {.mask = x[2]})
                       : layer(x[0], -2, x[1], -2, {.mask = reshape(x[2], {2, 1, 2})});
  };
  const Tensor mask = Tensor::from<bool>({true, true, false, true}, {n(2), s(2)});
  return {
      layer_case("causal_attention", by_name, by_position, {varied({t(3), e(4)})}, causal,
                 {t(3), e(4)},
                 [](At p) { return attended(p, 0, t(p(t) + 1), 1, [](At) { return 1; }); }),
      layer_case("masked_cross_attention", by_name, by_position,
                 {varied({n(2), t(1), e(4)}), varied({n(2), s(2), e(4)}), mask}, cross,
                 {n(2), t(1), e(4)},
                 [](At p) { return attended(p, 1, s(2), 3, [](At q) { return q[2]; }); }),
  };
}

TensorCase dropout_case(const Tensor& key) {
  const OnDevice device(Device::reference);
  const auto drop = [=](const Tensors& x) { return Dropout{0.25}(x[0], key); };
  const std::vector<double> draws = doubles(uniform(key, {3, 4}));
  return {"dropout",    {varied({e(3), n(4)})},
          drop,         drop,
          {e(3), n(4)}, [=](At p) { return draws[4 * p(e) + p(n)] < 0.25 ? 0 : p[0] / 0.75; }};
}

void for_each_layer(void (*check)(const TensorCase&)) {
  const Tensor key = random_key(1);
  for (const std::vector<TensorCase>& family :
       {linear_cases(key), normalization_cases(), attention_cases(key), {dropout_case(key)}}) {
    for (const TensorCase& test : family) {
      SCOPED_TRACE(test.name);
      EXPECT_NO_THROW(check(test));
    }
  }
}

TEST(EveryLayer, MatchesALoopByNameAndByPosition) { for_each_layer(expect_formula_in_both_forms); }
TEST(EveryLayer, CompilesForAnyExtents) {
  for_each_layer(expect_formula_when_compiled_for_any_extents);
}
TEST(EveryLayer, IgnoresTheOrderOfNamedAxes) {
  for_each_layer(expect_no_change_from_permuted_inputs);
}
TEST(EveryLayer, PassesFiniteDifferences) { for_each_layer(expect_finite_differences); }
TEST(EveryLayer, MatchesALoopUnderVmap) { for_each_layer(expect_vmap_to_match_a_loop); }

class Layers : public testing::Test {
  OnDevice device_{Device::reference};

 public:
  const Tensor key = random_key(1);
  const Tensor x = zeros({t(3), e(4), n(2)});
};

TEST_F(Layers, KeepTheOrderOfTheirInput) {
  EXPECT_EQ(Linear(key, e(4), f(5))(x).shape(), Shape({t(3), f(5), n(2)}));
  EXPECT_EQ(Conv(key, {t(2)}, e(4), f(5))(x).shape(), Shape({t(2), f(5), n(2)}));
  for (const Tensor& y :
       {Linear(key, e(4), e(4))(x), LayerNorm(e(4))(x), RMSNorm(e(4))(x), BatchNorm(e(4))(x),
        BatchNorm(e(4)).train(x), Dropout()(x, key), MultiHeadAttention(key, e(4), 2)(x, t)}) {
    EXPECT_EQ(y.shape(), x.shape());
  }
}

TEST_F(Layers, NameTheirParametersAndStoreOutputsLast) {
  const auto listing = [](const auto& layer) {
    std::string text;
    for (const auto& [name, value] : flatten_named(layer)) text += name + to_string(value.shape());
    return text;
  };
  EXPECT_EQ(listing(Linear(key, e(4), f(5))), "weight[e: 4, f: 5]bias[f: 5]");
  EXPECT_EQ(listing(Linear(key, e(4), e(5), Bias::no)), "weight[e': 4, e: 5]");
  EXPECT_EQ(listing(Conv(key, {3, 2}, 4, 6, {.groups = 2})), "weight[3, 2, 2, 6]bias[6]");
  EXPECT_EQ(listing(Conv(key, {t(3)}, e(4), f(6))), "weight[t': 3, e: 4, f: 6]bias[f: 6]");
  EXPECT_EQ(listing(BatchNorm(2)), "weight[2]bias[2]running_mean[2]running_var[2]");
  EXPECT_EQ(listing(MultiHeadAttention(key, 2, 1, Bias::no)),
            "query.weight[2, 2]key.weight[2, 2]value.weight[2, 2]output.weight[2, 2]");
}

TEST_F(Layers, StartAsThoseOfPyTorch) {
  const auto expect_uniform = [](const Tensor& values, double bound) {
    const auto [lowest, highest] = std::ranges::minmax(doubles(values));
    EXPECT_THAT(highest, DoubleNear(0.95 * bound, 0.05 * bound));
    EXPECT_THAT(lowest, DoubleNear(-0.95 * bound, 0.05 * bound));
  };
  const Linear linear(key, e(4), f(100));
  expect_uniform(linear.weight, 0.5);
  expect_uniform(*linear.bias, 0.5);
  expect_uniform(Conv(key, {t(2)}, e(16), f(16), {.groups = 2}).weight, 0.25);
  const MultiHeadAttention heads(key, e(16), 2);
  expect_uniform(heads.key.weight, std::sqrt(6.0 / 64));
  expect_uniform(heads.output.weight, 0.25);
  EXPECT_NE(doubles(heads.key.weight), doubles(heads.query.weight));
  EXPECT_THAT(doubles(*heads.output.bias), testing::Each(0));
  EXPECT_NEAR(mean(pow(Embedding(key, s(40), e(25)).weight, 2)).item<float>(), 1, 0.15);
  EXPECT_THAT(doubles(concat(flatten(BatchNorm(1)), 0)), ElementsAre(1, 0, 0, 1));
  EXPECT_THAT(doubles(concat(flatten(LayerNorm(1)), 0)), ElementsAre(1, 0));
}

TEST_F(Layers, BatchNormMovesItsStatisticsAndOptimizersDoNot) {
  const auto loss = [](BatchNorm norm, const Tensor& batch) {
    const Tensor trained = norm.train(batch);
    return std::pair(sum(trained + norm(batch)), norm);
  };
  const AdamW adamw = {.rate = 0.5, .weight_decay = 1};
  const auto step = jit(
      [&](TrainState<BatchNorm> state, const Tensor& batch) {
        const auto [result, gradients] = value_and_grad(loss)(state.parameters, batch);
        state.parameters = result.second;
        return update(adamw, state, gradients);
      },
      {.dynamic = {n}});
  const Tensor batch = Tensor::from<float>({1, 2, 6}, {n(3), e(1)});
  const BatchNorm after = step(make_train_state(adamw, BatchNorm(e(1))), batch).parameters;
  EXPECT_FLOAT_EQ(after.running_mean.item<float>(), 0.1 * 3);
  EXPECT_FLOAT_EQ(after.running_var.item<float>(), 0.9 + 0.1 * 7);
  EXPECT_FLOAT_EQ(after.bias.item<float>(), -0.5);
}

TEST_F(Layers, BatchNormLetsGoOfEachBatchInALazyLoop) {
  BatchNorm layer(e(1));
  std::vector<Size> costs;
  for (int step = 0; step < 5; ++step) {
    const Tensor loss = sum(layer.train(Tensor::from<float>({1, 2, 6}, {n(3), e(1)})));
    doubles(loss);
    EXPECT_THAT(doubles(gradients(loss, {layer.bias})[0]), ElementsAre(3));
    costs.push_back(operation_count(layer.running_mean));
  }
  EXPECT_EQ(costs[4], costs[2]);
  EXPECT_FLOAT_EQ(layer.running_mean.item<float>(), 3 * (1 - std::pow(0.9, 5)));
}

TEST_F(Layers, DropoutKeepsAllWithoutAKeyAndNothingAtRateOne) {
  const Tensor ones = full({e(3)}, 1.0F);
  EXPECT_THAT(doubles(Dropout{0.9}(ones, std::nullopt)), ElementsAre(1, 1, 1));
  EXPECT_THAT(doubles(Dropout{1}(ones, key)), ElementsAre(0, 0, 0));
}

TEST_F(Layers, ReportMistakesAtTheLineOfTheCall) {
  EXPECT_MISTAKE(Linear(key, e(5), f(2))(x),
                 "Linear: axis \"e\" is 4 in the input [t: 3, e: 4, n: 2] but must be 5 for the "
                 "weight [e: 5, f: 2]");
  EXPECT_MISTAKE(Linear(key, s(4), f(2))(x), "Linear: there is no axis \"s\"");
  EXPECT_MISTAKE(Linear(key, e(4), n(2))(x), "Linear: axis \"n\" would be repeated");
  EXPECT_MISTAKE(Linear(key, 2, 2)(x), "Linear: the input [t: 3, e: 4, n: 2] is named");
  EXPECT_MISTAKE(Linear(key, e(2), 2), "Linear: its axes must be all named or all positional");
  EXPECT_MISTAKE(Linear(key, 0, 2), "Linear: an extent must be a number above 0, not 0");
  EXPECT_MISTAKE(Conv(key, {t(1)}, e(4), f(3), {.groups = 2}), "Conv: 2 groups do not divide");
  EXPECT_MISTAKE(Conv(key, {s(1)}, e(4), f(3))(x), "conv: there is no axis \"s\"");
  EXPECT_MISTAKE(Embedding(key, s(2), e(4))(iota(e(4))), "Embedding: axis \"e\" would be repeated");
  EXPECT_MISTAKE(LayerNorm(3)(zeros({2, 1})), "LayerNorm: axis 1 is 1 in the input [2, 1]");
  EXPECT_MISTAKE(RMSNorm(e(4))(cast(x, DType::f64)), "RMSNorm: dtypes do not mix");
  EXPECT_MISTAKE(BatchNorm(2).train(zeros({1, 2})), "BatchNorm: training needs more than one");
  BatchNorm edited(e(4));
  edited.running_var = zeros({e(3)});
  EXPECT_MISTAKE(edited(x), "BatchNorm: axis \"e\" is 4 in the input");
  edited.running_var = zeros({t(3)});
  EXPECT_MISTAKE(edited(x), "BatchNorm: the running variance [t: 3] must have the axes [e]");
  EXPECT_MISTAKE(Dropout{1.5}(x, key), "Dropout: the rate must be from 0 to 1, not 1.5");
  EXPECT_MISTAKE(MultiHeadAttention(key, e(4), 3), "MultiHeadAttention: 3 heads do not divide 4");
}

}  // namespace
}  // namespace plait::test
