#include <gmock/gmock.h>
#include <plait/plait.hpp>

namespace plait::nn {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

constexpr Axis row{"row"}, column{"column"};

using Pair = std::pair<Tensor, Tensor>;

Tensor start() { return Tensor::from<double>({1, -2}, {row(2)}); }
Tensor cubes(const Tensor& w) { return sum(w * w * w); }

struct Case {
  Optimizer optimizer;
  /// PyTorch's weights after five steps on `cubes` from `start`.
  std::vector<double> expected;
};

const std::vector<Case> cases = {
    {Sgd{}, {0.9851781276681084, -2.0614708201945624}},
    {Sgd{.rate = 0.1, .momentum = 0.9, .weight_decay = 0.05},
     {-0.9044767349588153, -21088.305747699174}},
    {Adam{}, {0.9950008761921899, -2.005000430850559}},
    {Adam{.rate = 0.1, .beta1 = 0.8, .beta2 = 0.9, .epsilon = 0.01, .weight_decay = 0.05},
     {0.5231626827779049, -2.502263108296333}},
    {AdamW{}, {0.9949509860342467, -2.004900324273744}},
    {AdamW{.rate = 0.1, .weight_decay = 0.5}, {0.35600165853210036, -1.9999999996196787}},
};

TEST(Optimizers, FollowPyTorchLazilyAndUnderJit) {
  for (const Case& test : cases) {
    const auto step = [&](const TrainState<Tensor>& state) {
      return update(test.optimizer, state, grad(cubes)(state.parameters));
    };
    const auto jitted = jit(step);
    auto lazy = make_train_state(test.optimizer, start());
    auto compiled = lazy;
    for (int i = 0; i < 5; ++i) {
      lazy = step(lazy);
      compiled = jitted(std::move(compiled));
    }
    for (const auto& state : {lazy, compiled}) {
      EXPECT_THAT(state.parameters.to_vector<double>(), Pointwise(DoubleNear(1e-9), test.expected));
      EXPECT_EQ(state.steps.item<std::int64_t>(), 5);
    }
  }
}

TEST(Optimizers, LeaveAParameterWithoutAGradientAloneEvenAfterClipping) {
  const AdamW adamw = {.rate = 0.5, .weight_decay = 1};
  const auto loss = [](const Pair& w) { return sum(w.first * detach(w.second)); };
  const auto step = jit([&](const TrainState<Pair>& state) {
    return update(adamw, state, clip_norm(grad(loss)(state.parameters), 1));
  });
  const auto state = step(make_train_state(adamw, Pair(start(), start())));
  EXPECT_THAT(state.parameters.first.to_vector<double>(), Pointwise(DoubleNear(1e-7), {0.0, -0.5}));
  EXPECT_THAT(state.parameters.second.to_vector<double>(), ElementsAre(1, -2));
}

TEST(Optimizers, CompileOnceForAChangingRate) {
  const auto step = jit([](const TrainState<Tensor>& state, const Tensor& rate) {
    return update(Sgd(), state, state.parameters, rate * step_decay(state.steps, {1, 0.5, 1}));
  });
  auto state = step(make_train_state(Sgd(), start()), Tensor::from<float>({0.5}, {}));
  const std::int64_t compilations = compilation_count();
  state = step(std::move(state), Tensor::from<float>({1.5}, {}));
  EXPECT_THAT(state.parameters.to_vector<double>(), ElementsAre(0.125, -0.25));
  EXPECT_EQ(compilation_count(), compilations);
}

TEST(Optimizers, KeepTheMomentsOfHalfPrecisionInF32) {
  const Tensor w = cast(start(), DType::f16);
  // The square of this gradient is 0 in f16.
  const auto state = update(Adam{.rate = 0.25}, make_train_state(Adam(), w), w * 1e-4);
  EXPECT_EQ(state.parameters.dtype(), DType::f16);
  EXPECT_EQ(state.moments.at(1).dtype(), DType::f32);
  EXPECT_THAT(cast(state.parameters, DType::f32).to_vector<float>(), ElementsAre(0.75, -1.75));
}

TEST(Optimizers, LineGradientsUpByNameAndRefuseWhatDoesNotFit) {
  const auto state = make_train_state(Sgd(), zeros({row(2), column(2)}));
  const Tensor gradient = Tensor::from<float>({1, 2, 3, 4}, {column(2), row(2)});
  EXPECT_THAT(update(Sgd(), state, gradient, 1).parameters.to_vector<float>(),
              ElementsAre(-1, -3, -2, -4));

  const auto refused = [](const char* words) {
    return ThrowsMessage<Error>(AllOf(HasSubstr("optimizers_test.cpp"), HasSubstr(words)));
  };
  EXPECT_THAT([&] { return update(Sgd(), state, sum(gradient, row)); }, refused("f32[column: 2]"));
  EXPECT_THAT([&] { return update(Adam(), state, gradient); }, refused("this optimizer"));
  EXPECT_THAT([&] { return update(Sgd(), state, gradient, gradient); }, refused("float scalar"));
  EXPECT_THAT([&] { return clip_norm(gradient, -1); }, refused("0 or more"));
  EXPECT_THAT([&] { return cosine_decay(state.steps, {}); }, refused("warmup < steps"));
  EXPECT_THAT([&] { return step_decay(state.steps, {.every = 0}); }, refused("1 or more"));
  EXPECT_THAT([&] { return make_train_state(Adam{.beta2 = 1}, gradient); },
              ThrowsMessage<Error>(HasSubstr("beta2 is 1")));
}

TEST(Clipping, ScalesOnlyAboveTheLargestGlobalNorm) {
  const Pair tree = {Tensor::from<float>({3, 4}, {2}), Tensor::from<float>({12}, {})};
  EXPECT_EQ(global_norm(tree).item<float>(), 13);
  EXPECT_THAT(clip_norm(tree, 1.3).first.to_vector<float>(), Pointwise(FloatNear(1e-6), {.3, .4}));
  EXPECT_THAT(clip_norm(tree, 14).first.to_vector<float>(), ElementsAre(3, 4));
}

TEST(Schedules, WarmUpDecayAndThenStay) {
  const Tensor steps = iota(7);
  const Decay decay = {.peak = 5, .last = 1, .warmup = 2, .steps = 5};
  const std::vector<std::pair<Tensor, std::vector<float>>> curves = {
      {cosine_decay(steps, decay), {2.5, 5, 5, 4, 2, 1, 1}},
      {linear_decay(steps, decay), {2.5, 5, 5, 11 / 3.F, 7 / 3.F, 1, 1}},
      {linear_decay(steps, {.peak = 4, .steps = 4}), {4, 3, 2, 1, 0, 0, 0}},
      {step_decay(steps, {.first = 8, .factor = 0.5, .every = 3}), {8, 8, 8, 4, 4, 4, 2}}};
  for (const auto& [rates, expected] : curves) {
    EXPECT_THAT(rates.to_vector<float>(), Pointwise(FloatNear(1e-6), expected));
  }
}

}  // namespace
}  // namespace plait::nn
