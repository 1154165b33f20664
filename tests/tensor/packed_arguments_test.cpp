// The arguments of jit that are packed once.

#include <gmock/gmock.h>

#include <algorithm>
#include <thread>

#include "backend/llvm/backend.hpp"
#include "target/integer_dots.hpp"
#include "tensor/fixture.hpp"
#include "tensor/lazy/history.hpp"

namespace plait::tensor_test {
namespace {

constexpr int side = 256;

/// Small whole numbers, so that every sum is exact in any order.
Tensor whole_numbers(int seed, int height = side, int length = side) {
  Floats values(static_cast<std::size_t>(height) * length);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>((i * i + seed * (i + seed)) % 101 % 3) - 1;
  }
  return Tensor::from(values, {height, length});
}

Floats times(const Floats& x, const Tensor& matrix) {
  const Floats w = floats(matrix);
  Floats y(x.size());
  for (std::size_t i = 0; i < y.size(); ++i) {
    for (std::size_t k = 0; k < side; ++k) y[i] += x[i / side * side + k] * w[k * side + i % side];
  }
  return y;
}

Tensor two_layers(const Tensor& x, const Tensor& first, const Tensor& second) {
  return matmul(matmul(x, first), second);
}

/// What nothing but a test can do. Only a call that reads `weight` itself will see it.
void negate_behind_the_back(const Tensor& weight) {
  const Array& array = *tensor::cell_of(weight)->value;
  for (float& x : std::span(static_cast<float*>(const_cast<void*>(array.data())), array.size()))
    x = -x;
}

/// Whether `call` takes `weight` from a pack that an earlier call has made.
bool is_packed(const Tensor& weight, const std::function<Tensor()>& call) {
  const Floats before = floats(call());
  negate_behind_the_back(weight);
  const bool is_unseen = floats(call()) == before;
  negate_behind_the_back(weight);
  return is_unseen;
}

struct PackedArguments : On<Device::cpu> {
  void expect_right(const Tensor& a, const Tensor& b) const {
    EXPECT_EQ(floats(f(x, a, b)), times(times(floats(x), a), b));
  }

  decltype(jit(two_layers)) f = jit(two_layers);
  Tensor x = whole_numbers(0, 2);
  Tensor first = whole_numbers(1);
  Tensor second = whole_numbers(2);
};

TEST_F(PackedArguments, UnderFastTheyArePackedAsIntegers) {
  if (integer_dots(backend::host_target()).i16_speed <= 1) return expect_right(first, second);
  const CompileOptions before = tensor_options();
  const Floats exact = floats(f(x, first, second));
  set_tensor_options({.fast = true});
  Floats rounded;
  for (int i = 0; i < 3; ++i) rounded = floats(f(x, first, second));
  set_tensor_options(before);
  EXPECT_NE(rounded, exact);
  EXPECT_THAT(rounded,
              testing::Pointwise(testing::FloatNear(3e-4F * std::ranges::max(exact)), exact));
  expect_right(first, second);
}

TEST_F(PackedArguments, WeightsThatComeAgainArePackedOnceAndTheInputIsNot) {
  for (int i = 0; i < 3; ++i) expect_right(first, second);
  const auto call = [&] { return f(x, first, second); };
  EXPECT_TRUE(is_packed(first, call));
  EXPECT_TRUE(is_packed(second, call));
  EXPECT_FALSE(is_packed(x, call));
  EXPECT_EQ(new_compilations(), 2);
}

TEST_F(PackedArguments, WeightsThatAreNewAtEachCallCompileOnce) {
  for (int i = 0; i < 4; ++i) expect_right(whole_numbers(i), whole_numbers(i + 9));
  EXPECT_EQ(new_compilations(), 1);
}

TEST_F(PackedArguments, WeightsThatChangeNowAndThenCompileNoMore) {
  for (int i = 0; i < 12; ++i) {
    if (i % 3 == 0) std::tie(first, second) = std::pair(whole_numbers(i), whole_numbers(i + 1));
    expect_right(first, second);
  }
  EXPECT_TRUE(is_packed(first, [&] { return f(x, first, second); }));
  EXPECT_EQ(new_compilations(), 2);
}

TEST_F(PackedArguments, ChangesInAnyOrderCompileOnlyAFewTimes) {
  for (int i = 0; i < 60; ++i) {
    if (i % 3 == 2) first = whole_numbers(i);
    if (i % 5 == 4) second = whole_numbers(i);
    expect_right(first, second);
  }
  EXPECT_LE(new_compilations(), 3);
}

TEST_F(PackedArguments, TwoSetsInTurnHaveAPackEach) {
  for (int i = 0; i < 3; ++i) {
    expect_right(first, second);
    expect_right(second, first);
  }
  EXPECT_TRUE(is_packed(first, [&] { return f(x, first, second); }));
  EXPECT_TRUE(is_packed(first, [&] { return f(x, second, first); }));
  EXPECT_EQ(new_compilations(), 2);
}

TEST_F(PackedArguments, AWeightThatIsOverwrittenInPlaceIsAnotherValue) {
  for (int i = 0; i < 2; ++i) expect_right(first, second);
  const void* address = tensor::cell_of(first)->value->data();
  first = jit([](const Tensor& w) { return -w; })(std::move(first));
  EXPECT_EQ(tensor::cell_of(first)->value->data(), address);
  for (int i = 0; i < 3; ++i) expect_right(first, second);
}

TEST_F(PackedArguments, APackKeepsNoWeightAliveAndGoesWithAnyOfThem) {
  for (int i = 0; i < 3; ++i) expect_right(first, second);
  const auto pack = std::make_shared<tensor::Pack>(nullptr);
  tensor::cell_of(first)->value->add_pack(pack);
  first = {};
  EXPECT_EQ(pack->last_use(), 0);
}

TEST_F(PackedArguments, AWeightHasOnlyAFewPacksAndLosesTheIdlest) {
  std::vector<std::shared_ptr<tensor::Pack>> packs;
  for (int i = 0; i < 5; ++i) {
    packs.push_back(std::make_shared<tensor::Pack>(nullptr));
    tensor::cell_of(first)->value->add_pack(packs.back());
  }
  EXPECT_EQ(packs[0]->last_use(), 0);
  EXPECT_GT(packs[1]->last_use(), 0);
}

TEST_F(PackedArguments, ATrainingStepOnOneBatchCompilesOnceWhicheverSideItsDataAreOn) {
  for (const bool data_first : {true, false}) {
    const auto loss = [=](const Tensor& w, const Tensor& data) {
      return sum(tanh(data_first ? matmul(data, w) : matmul(w, data)));
    };
    const auto gradient = jit(grad(loss));
    const auto step =
        jit([&](const Tensor& w, const Tensor& data) { return w - gradient(w, data) / 64; });
    Tensor w = first;
    for (int i = 0; i < 3; ++i) w = step(w, second);
    for (int i = 0; i < 3; ++i) gradient(first, second);
    EXPECT_EQ(new_compilations(), 2);
  }
}

TEST_F(PackedArguments, AFrozenBaseIsPackedWhileItsAdapterTrains) {
  const auto loss = [](const Tensor& adapter, const Tensor& base, const Tensor& data) {
    return sum(two_layers(data, base, adapter));
  };
  const auto step = jit([&](const Tensor& adapter, const Tensor& base, const Tensor& data) {
    return adapter - grad(loss)(adapter, base, data);
  });
  const Floats hidden = times(floats(x), first);
  Floats expected = floats(second);
  for (int i = 0; i < 4; ++i) {
    second = step(std::move(second), first, x);
    for (std::size_t j = 0; j < expected.size(); ++j)
      expected[j] -= hidden[j / side] + hidden[side + j / side];
    EXPECT_EQ(floats(second), expected);
  }
  EXPECT_EQ(new_compilations(), 2);
  EXPECT_TRUE(is_packed(first, [&] { return step(Tensor(second), first, x); }));
}

TEST_F(PackedArguments, AdaptersInTurnComeToShareOnePackOfTheirBase) {
  const Tensor base = whole_numbers(3, side, 4 * side);
  const auto g = jit([](const Tensor& data, const Tensor& adapter, const Tensor& w) {
    return matmul(matmul(data, adapter), w);
  });
  const Floats with_first = floats(g(x, first, base));
  for (int i = 0; i < 12; ++i) {
    EXPECT_EQ(floats(g(x, first, base)), with_first);
    EXPECT_NE(floats(g(x, second, base)), with_first);
  }
  EXPECT_TRUE(is_packed(base, [&] { return g(x, whole_numbers(4), base); }));
  EXPECT_EQ(new_compilations(), 3);
}

TEST_F(PackedArguments, WeightsInALoopArePackedOnce) {
  const auto g = jit([](const Tensor& start, const Tensor& w) {
    using Carry = std::pair<Tensor, Tensor>;
    return while_loop([](const Carry& state) { return state.first < 2; },
                      [&](const Carry& state) {
                        return Carry(state.first + 1, matmul(state.second, w) + 1);
                      },
                      Carry(scalar(0), start))
        .second;
  });
  const auto twice = [&] { return g(x, first); };
  const Floats expected = floats(twice());
  for (int i = 0; i < 2; ++i) EXPECT_EQ(floats(twice()), expected);
  EXPECT_TRUE(is_packed(first, twice));
  EXPECT_EQ(new_compilations(), 2);
}

TEST_F(PackedArguments, TheWeightsOfACalledModelArePackedOnce) {
  const Model model = trace([&](const Tensor& data) { return matmul(data, first); }, x);
  std::map<std::string, Tensor> given = weights(model);
  ASSERT_EQ(given.size(), 1);
  given.begin()->second = second;
  const auto g = jit([&](const Tensor& data, const std::map<std::string, Tensor>& w) {
    return call(model, {data}, w)[0];
  });
  for (int i = 0; i < 3; ++i) EXPECT_EQ(floats(g(x, given)), times(floats(x), second));
  EXPECT_TRUE(is_packed(second, [&] { return g(x, given); }));
}

TEST_F(PackedArguments, ThreadsShareSomeWeightsAndChangeOthers) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      Tensor own = second;
      for (int i = 0; i < 12; ++i) {
        if (i % 4 == thread) own = whole_numbers(i);
        expect_right(first, own);
      }
    });
  }
}

}  // namespace
}  // namespace plait::tensor_test
