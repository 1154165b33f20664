#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include "support/temporary_folder.hpp"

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

Tensor first_only(const Pair& w) { return sum(w.first * detach(w.second)); }
Tensor both(const Pair& w) { return sum(w.first * w.second); }
Pair plus(const Pair& a, const Pair& b) { return map_tensors(std::plus(), a, b); }
Pair zeros_like(const Pair& w) {
  return map_tensors([](const Tensor& x) { return zeros(x.shape(), x.dtype()); }, w);
}

/// Runs tensors in the interpreter, as these tests make many programs.
struct Freezing : testing::Test {
  void SetUp() override { set_tensor_options({.device = Device::reference}); }
  void TearDown() override { set_tensor_options({}); }

  const AdamW adamw = {.rate = 0.5, .weight_decay = 1};
  const TrainState<Pair> fresh = make_train_state(adamw, Pair(start(), start()));
};

TEST_F(Freezing, HoldsWhateverTheGradientGoesThrough) {
  const auto gradient = grad(first_only);
  const auto halved = [](const Pair& g) {
    return map_tensors([](const Tensor& x) { return x / 4 * 2; }, g);
  };
  const auto accumulate = [&](const Pair& sum, const Pair& w) { return plus(sum, gradient(w)); };
  const auto accumulated = [&](const auto& add, const Pair& w) {
    return halved(add(add(zeros_like(w), w), w));
  };
  const std::vector<std::function<Pair(const Pair&)>> ways = {
      gradient,
      jit(gradient),
      [&](const Pair& w) { return unflatten(w, gradients(first_only(w), flatten(w))); },
      [&](const Pair& w) { return vjp(first_only, w).second(full({}, 1.0)); },
      [&](const Pair& w) { return Pair(gradient(w).first, zeros_like(w).second); },
      [&](const Pair& w) { return clip_norm(jit(gradient)(w), 1); },
      [&](const Pair& w) {
        return jit([](const Pair& g) { return clip_norm(g, 1); })(gradient(w));
      },
      [&](const Pair& w) { return ranks::all_reduce(gradient(w)); },
      [&](const Pair& w) { return accumulated(accumulate, w); },
      [&](const Pair& w) { return accumulated(jit(accumulate), w); },
      [&](const Pair& w) {
        const auto clamp = [](const Tensor& x) { return minimum(maximum(x, -1), 1); };
        return map_tensors(clamp, gradient(w));
      },
      [&](const Pair& w) {
        const auto step = [&](const Pair& sum, const Tensor&) {
          return std::pair(accumulate(sum, w), std::tuple());
        };
        return scan(step, zeros_like(w), iota(column(2)), column).first;
      }};
  const auto apply = [&](const TrainState<Pair>& state, const Pair& g) {
    return update(adamw, state, g);
  };
  const auto jitted = jit(apply);
  for (const auto& way : ways) {
    SCOPED_TRACE(&way - ways.data());
    const auto whole = jit([&](const auto& state) { return apply(state, way(state.parameters)); });
    const Pair read = way(fresh.parameters);
    evaluate(flatten(read));
    evaluate(flatten(plus(read, read)));  // This drops the history.
    for (const auto& state : {apply(fresh, way(fresh.parameters)), apply(fresh, read),
                              jitted(fresh, read), whole(fresh)}) {
      EXPECT_THAT(state.parameters.first.to_vector<double>(),
                  Pointwise(DoubleNear(1e-7), {0.0, -0.5}));
      EXPECT_THAT(state.parameters.second.to_vector<double>(), ElementsAre(1, -2));
      EXPECT_THAT(state.skipped.value().to_vector<std::int64_t>(), ElementsAre(0, 1));
    }
  }
}

TEST_F(Freezing, IsNotForAGradientThatIsThereButZero) {
  const Pair missing = grad(first_only)(fresh.parameters);
  const auto apply = jit([&](const Pair& g) { return update(adamw, fresh, g).parameters.second; });
  EXPECT_THAT(apply(missing).to_vector<double>(), ElementsAre(1, -2));
  const Pair gated = {zeros_like(missing).first, start()};
  for (const Pair& g : {grad(both)(gated), Pair(start(), start() * 0)}) {
    EXPECT_THAT(apply(g).to_vector<double>(), ElementsAre(0.5, -1));
  }
  EXPECT_THAT(apply(Pair(start(), maximum(missing.second, 1))).to_vector<double>(),
              Pointwise(DoubleNear(1e-7), {0.0, -1.5}));
}

TEST_F(Freezing, CompilesNothingMoreForParametersThatStartAsZeros) {
  const auto step = jit([&](const TrainState<Pair>& state) {
    return update(adamw, state, grad(both)(state.parameters));
  });
  auto state = step(make_train_state(adamw, Pair(zeros_like(fresh.parameters).first, start())));
  const std::int64_t compilations = compilation_count();
  state = step(std::move(state));
  EXPECT_EQ(compilation_count(), compilations);
}

TEST_F(Freezing, LeavesAParameterToStartAsANewOneLater) {
  const auto step = [&](const TrainState<Pair>& state, bool is_frozen) {
    const auto loss = [&](const Pair& w) {
      return cubes(w.first) + cubes(is_frozen ? detach(w.second) : w.second);
    };
    return update(cases.back().optimizer, state, grad(loss)(state.parameters));
  };
  const auto jitted = jit(step);
  auto state = fresh;
  for (int i = 0; i < 25; ++i) state = jitted(state, i < 20);
  EXPECT_THAT(state.parameters.second.to_vector<double>(),
              Pointwise(DoubleNear(1e-9), cases.back().expected));
}

TEST_F(Freezing, HoldsForEachLaneOfVmap) {
  const auto step = [&](const TrainState<Pair>& state, const Tensor& scale) {
    return update(adamw, state,
                  grad([&](const Pair& w) { return first_only(w) * scale; })(state.parameters));
  };
  const Tensor scales = Tensor::from<double>({1, -1}, {column(2)});
  const auto state = vmap(step, column)(vmap(step, column)(fresh, scales), scales);
  EXPECT_THAT(state.parameters.second.to_vector<double>(), ElementsAre(1, -2, 1, -2));
  EXPECT_THAT(state.skipped.value().to_vector<std::int64_t>(), ElementsAre(0, 2, 0, 2));
}

TEST_F(Freezing, IsNoObstacleToAStateThatHasNoCounts) {
  const TrainState<Pair> old = {fresh.parameters, fresh.moments, fresh.steps + 7};
  const auto used = update(adamw, old, grad(first_only)(old.parameters));
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("state.safetensors", "");
  for (const auto& [saved, skips] : {std::pair(old, 0), std::pair(used, 1)}) {
    save_safetensors(path, saved);
    const auto loaded = load_safetensors(path, used);
    EXPECT_EQ(loaded.steps.item<std::int64_t>(), 7 + skips);
    EXPECT_THAT(loaded.skipped.value().to_vector<std::int64_t>(), ElementsAre(0, skips));
  }
}

TEST(Optimizers, LetALoopCarryAStateThatHasNoCounts) {
  const Optimizer& adamw = cases.back().optimizer;
  const TrainState<Tensor> made = make_train_state(adamw, start());
  const auto last = while_loop(
      [](const auto& state) { return state.steps < 5; },
      [&](const auto& state) { return update(adamw, state, grad(cubes)(state.parameters)); },
      TrainState<Tensor>{made.parameters, made.moments, made.steps});
  EXPECT_THAT(last.parameters.to_vector<double>(),
              Pointwise(DoubleNear(1e-9), cases.back().expected));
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
