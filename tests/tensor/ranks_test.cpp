// Two processes run these side by side, under mpirun.

#include <plait/ranks.hpp>

#include "driver/model.hpp"
#include "ir/build.hpp"
#include "ops/random.hpp"
#include "support/gpu.hpp"
#include "support/random_places.hpp"
#include "support/split_network.hpp"
#include "tensor/fixture.hpp"

namespace plait::tensor_test {
namespace {

using test::SplitNetwork;
using testing::ElementsAre;
using testing::HasSubstr;

class TwoRanks : public On<Device::cpu> {
 protected:
  void SetUp() override {
    ASSERT_EQ(ranks::count(), 2) << "start these with mpirun -n 2";
    set_tensor_options({.threads = 1});
  }

  const int own_ = ranks::own();
};

TEST_F(TwoRanks, ArraysArriveWholeAndInOrder) {
  const std::vector<Array> arrays = {Array::from(Floats(1 << 20, 0.5), {1 << 10, 1 << 10}),
                                     Array::allocate(DType::bf16, {3, 0}),
                                     Array::from<bool>({true}, {})};
  for (const Array& sent : arrays) {
    if (own_ == 0) ranks::send(sent, 1);
    const Array got = ranks::receive(1 - own_);
    if (own_ == 1) ranks::send(got, 0);
    EXPECT_EQ(test::difference(got, sent, {}), "");
  }
  EXPECT_THAT(error_of([&] { ranks::send({}, own_); }), HasSubstr("to itself"));
  EXPECT_THAT(error_of([&] { ranks::send({}, 2); }), HasSubstr("no rank 2: there are 2"));
}

TEST_F(TwoRanks, ASplitNetworkGivesTheUnsplitOutputsAndGradients) {
  SplitNetwork{{.rank = 0}, {.rank = 1}}.expect_the_unsplit_results();
  SplitNetwork{{.rank = 1}, {test::gpu_device(), 0, 0}}.expect_the_unsplit_results();
}

TEST_F(TwoRanks, ASplitModelDrawsTheSameNumbersOnBothAndOthersAtEachCall) {
  const ir::Value key = ops::key_for_this_call(ir::constant(ops::random_key(1)), false);
  const ir::Value everywhere = ops::uniform(key, {DType::f32, {4}});
  const ir::Value on_one_rank = [&] {
    const ir::OriginScope scope({.place = {.rank = 1}});
    return -everywhere;
  }();
  const Executable executable =
      compile(driver::make_model({{}, {everywhere, everywhere + on_one_rank}}, {}, {{"a"}, {"b"}}));
  const std::vector<Array> results = executable.run({});
  EXPECT_THAT(results[1].to_vector<float>(), testing::Each(0));
  EXPECT_NE(results[0].to_vector<float>(), executable.run({})[0].to_vector<float>());
}

TEST_F(TwoRanks, AParameterIsFrozenOnlyIfNoRankHasItsGradient) {
  const auto loss = [&](const std::vector<Tensor>& w) { return sum(w[own_]); };
  const nn::AdamW adamw = {.rate = 0.25, .weight_decay = 1};
  const auto state = make_train_state(adamw, std::vector{scalar(2), scalar(2), scalar(2)});
  const auto gradient = jit([&](const auto& w) { return ranks::all_reduce(grad(loss)(w)); });
  Floats after;
  for (const Tensor& w : update(adamw, state, gradient(state.parameters)).parameters) {
    after.push_back(w.item<float>());
  }
  EXPECT_THAT(after, ElementsAre(testing::FloatEq(1.25), testing::FloatEq(1.25), 2));
}

/// Each value is too large to be sent before its receiver is there.
TEST_F(TwoRanks, ValuesThatCrossBothWaysAtOnceDoNotDeadlock) {
  const auto add_at = [](int rank) {
    return on({.rank = rank}, [](const Tensor& a, const Tensor& b) { return a + b; });
  };
  const auto f = [&](const Tensor& x) {
    Tensor a = x;
    Tensor b = x;
    for (int round = 0; round < 3; ++round)
      std::tie(a, b) = std::pair(add_at(0)(a, b), add_at(1)(b, a));
    return a + b;
  };
  EXPECT_THAT(floats(jit(f)(pixels(Floats(1 << 18, 1)))), testing::Each(16));
}

TEST_F(TwoRanks, RandomPlacesChangeNoResult) {
  for (int seed = 0; seed < 40; ++seed) {
    test::expect_no_change_from_places(seed, {{.rank = 0}, {.rank = 1}, {Device::cpu}},
                                       Device::reference);
  }
}

TEST_F(TwoRanks, AFailureOnOneIsAnErrorOnBothAndTheNextCallWorks) {
  const auto look_up =
      on({.rank = 1}, [](const Tensor& x, const Tensor& i) { return gather(x, i, pixel); });
  const auto f = jit([&](const Tensor& x, const Tensor& i) { return look_up(x, i) * 2; });
  const auto at = [&](int index) {
    return f(pixels({1, 2}), Tensor::from<int>({index}, {})).item<float>();
  };
  EXPECT_THAT(error_of([&] { return at(2); }), HasSubstr("gather: index 2 is out of range"));
  EXPECT_EQ(at(1), 4);
}

TEST_F(TwoRanks, APartThatCannotBeCompiledIsAnErrorOnBoth) {
  const auto negated = [](const Tensor& x) { return -x; };
  EXPECT_THAT(error_of([&] { return on({Device::opencl, 99, 1}, negated)(pixels({1})); }),
              HasSubstr("no device opencl:99"));
  EXPECT_THAT(floats(on({.rank = 1}, negated)(pixels({2}))), ElementsAre(-2));
}

TEST_F(TwoRanks, AReadThatOnlyOneMakesDisturbsNothing) {
  const auto square = on({.rank = 1}, [](const Tensor& x) { return x * x; });
  const auto loss = [](const Tensor& x) { return sum(ranks::all_reduce(x * x)); };
  for (const int reader : {0, 1}) {
    const Tensor x = pixels({1, 2}) + 0;
    const Tensor y = square(x);
    const Tensor slope = grad(loss)(x);
    if (own_ == reader) {
      EXPECT_THAT(floats(y + slope), ElementsAre(5, 12));
    }
    EXPECT_THAT(floats(square(x * 10)), ElementsAre(100, 400));
    EXPECT_THAT(floats(ranks::all_reduce(x * 100)), ElementsAre(200, 400));
  }
}

TEST_F(TwoRanks, AnOpOnConstantsRunsAtItsPlace) {
  const Tensor own = pixels({1, 2}) * (own_ + 1);
  EXPECT_THAT(floats(jit(on({.rank = 1}, [&] { return own * 3; }))()), ElementsAre(6, 12));
}

TEST_F(TwoRanks, NarrowIntegersWrap) {
  const Tensor sum = ranks::all_reduce(full({pixel(300)}, 200, DType::u8));
  EXPECT_THAT(sum.to_vector<std::uint8_t>(), testing::Each(144));
}

TEST_F(TwoRanks, ASplitModelTrainsAsTheUnsplitOne) {
  const SplitNetwork::Weights w = SplitNetwork::weights();
  const NamedArrays data = {{"input0", SplitNetwork::inputs(7).to_array()},
                            {"labels", (iota(7) % 4).to_array()}};
  const auto model_of = [&](const SplitNetwork& network) {
    return trace([&](const Tensor& x) { return network(w, x); }, {.dynamic = {batch}},
                 SplitNetwork::inputs(2));
  };
  const TrainOptions plain = {
      .learning_rate = 0.05, .batch = 4, .compile = {.threads = 1}, .validation = {data}};
  // Adam would hide a wrong norm.
  TrainOptions clipped = plain;
  clipped.optimizer = TrainOptions::Optimizer::sgd;
  clipped.learning_rate = 1;
  clipped.clip = 0.1;
  TrainOptions accumulated = clipped;
  accumulated.batch = 2;
  accumulated.accumulate = 3;
  for (TrainOptions options : {plain, clipped, accumulated}) {
    Trainer whole(model_of({}), data, options);
    options.data_parallel = true;
    Trainer split(model_of({{.rank = 0}, {.rank = 1}}), data, options);
    for (int step = 0; step < 5; ++step) EXPECT_NEAR(split.step(), whole.step(), 1e-5);
    EXPECT_NEAR(split.validate().loss, whole.validate().loss, 1e-5);
  }
}

TEST_F(TwoRanks, AllReduceSumsATreeOfAnyDtypesAndSizes) {
  const Tensor x = pixels({1, 2}) * (own_ + 1);
  const auto sums = ranks::all_reduce(std::vector{x, cast(x, DType::f16), cast(x, DType::i64),
                                                  full({batch(1 << 21)}, 1.0F), x + 1});
  for (int i = 0; i < 3; ++i) EXPECT_THAT(floats(cast(sums[i], DType::f32)), ElementsAre(3, 6));
  EXPECT_EQ(sums[1].dtype(), DType::f16);
  EXPECT_THAT(floats(sums[3]), testing::Each(2));
  EXPECT_THAT(floats(sums[4]), ElementsAre(5, 8));
}

TEST_F(TwoRanks, AllReduceIsItsOwnDerivative) {
  const auto loss = [&](const Tensor& x) { return sum(ranks::all_reduce(x * x)) * (own_ + 1); };
  const Tensor x = pixels({1, 2}) * (own_ + 1);
  EXPECT_THAT(floats(jit(grad(loss))(x)), ElementsAre(6 * (own_ + 1), 12 * (own_ + 1)));
  EXPECT_EQ(jvp(loss, x, pixels({1, 0})).second.item<float>(), 6 * (own_ + 1));
}

TEST_F(TwoRanks, RanksThatSumDifferentThingsGetAnError) {
  EXPECT_THAT(error_of([&] { return ranks::all_reduce(pixels(Floats(2 + own_))); }),
              HasSubstr("the ranks differ"));
  EXPECT_THAT(floats(ranks::all_reduce(pixels({1}))), ElementsAre(2));
}

TEST_F(TwoRanks, ATrainerFollowsTheLossOfOneRank) {
  const SplitNetwork::Weights w = SplitNetwork::weights();
  const Model model = trace([&](const Tensor& x) { return SplitNetwork()(w, x); },
                            {.dynamic = {batch}}, SplitNetwork::inputs(2));
  // The last batches have three examples, and one.
  for (const auto& [examples, device] :
       {std::pair{19, Device::cpu}, {17, Device::cpu}, {19, test::gpu_device()}}) {
    const NamedArrays data = {{model.inputs()[0].name, SplitNetwork::inputs(examples).to_array()},
                              {"labels", (iota(examples) % 4).to_array()}};
    TrainOptions options = {.learning_rate = 0.05, .batch = 8, .compile = {.threads = 1}};
    Trainer alone(model, data, options);
    options.data_parallel = true;
    options.compile.device = device;
    Trainer together(model, data, options);
    for (int step = 0; step < 20; ++step) EXPECT_NEAR(together.step(), alone.step(), 1e-4) << step;

    options.seed = own_;
    EXPECT_THAT(error_of([&] { return Trainer(model, data, options); }),
                HasSubstr("the ranks differ"));
    options.seed = 0;
    options.resume = "missing.checkpoint";
    EXPECT_THAT(error_of([&] { return Trainer(model, data, options); }),
                HasSubstr("missing.checkpoint"));
  }
}

}  // namespace
}  // namespace plait::tensor_test
