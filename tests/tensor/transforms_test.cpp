// jit, the derivatives, vmap, and models called on tensors.

#include "driver/model.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/random.hpp"
#include "support/temporary_folder.hpp"
#include "tensor/fixture.hpp"
#include "tensor/lazy/history.hpp"

namespace plait::tensor_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Key;
using testing::Pointwise;

using Jit = On<Device::cpu>;
using Tracing = On<Device::reference>;
using ModelCall = On<Device::reference>;

const auto cube = [](const Tensor& x) { return x * x * x; };
const void* address_of(const Tensor& x) { return tensor::cell_of(x)->value->data(); }

struct State {
  Tensor weight;
  std::map<std::string, Tensor> counts;
  float rate = 1;
  PLAIT_FIELDS(weight, counts, rate)
};

State fresh_state() { return {pixels({1, 2}), {{"steps", Tensor::from<int>({0}, {})}}}; }

std::pair<State, Tensor> descend(State state, const Tensor& x) {
  const auto loss = [](const State& s, const Tensor& input) { return sum(s.weight * input); };
  const auto [value, gradient] = value_and_grad(loss)(state, x);
  state.weight = state.weight - state.rate * gradient.weight;
  state.counts["steps"] = state.counts["steps"] + 1;
  return {state, value};
}

TEST_F(Jit, OneCompilationServesEveryExtentOfADynamicAxis) {
  const auto f = jit(
      [](const Tensor& x) {
        const Size count = x.extent(batch);
        EXPECT_TRUE(count.is_dynamic());
        return std::tuple(sum(x, batch) / (count + 1), full({pixel(2 * count)}, 1.0F));
      },
      {.dynamic = {batch}});
  for (const int count : {3, 1, 0, 7}) {
    const auto [share, ones] = f(rows(count));
    const auto n = static_cast<float>(count);
    EXPECT_THAT(floats(share), ElementsAre(n / (n + 1), 2 * n / (n + 1)));
    EXPECT_EQ(ones.shape(), Shape({pixel(2 * count)}));
  }
  EXPECT_EQ(new_compilations(), 1);
}

TEST_F(Jit, AnExpiringStateIsUpdatedInPlace) {
  const auto step = jit(descend);
  State state = fresh_state();
  const void* address = address_of(state.weight);
  Tensor loss;
  for (int i = 0; i < 3; ++i) {
    auto next = step(std::move(state), rows(1));
    state = std::move(next.first);
    loss = next.second;
  }
  EXPECT_EQ(address_of(state.weight), address);
  EXPECT_THAT(floats(state.weight), ElementsAre(-2, -4));
  EXPECT_EQ(state.counts["steps"].item<int>(), 3);
  EXPECT_EQ(loss.item<float>(), -5);
  EXPECT_EQ(new_compilations(), 1);
}

TEST_F(Jit, WhatIsHeldElsewhereIsNeverOverwritten) {
  const auto twice = jit([](const Tensor& x) { return x * 2; });
  const std::vector<std::function<std::function<Tensor()>(const Tensor&)>> holders = {
      [](const Tensor& x) { return [x] { return x; }; },
      [](const Tensor& x) { return [lazy = x + 0] { return lazy; }; },
      [](const Tensor& x) {
        Tensor alias = positional(x, pixel);
        evaluate({alias});
        evaluate({alias + 0});
        return [kept = std::move(alias)] { return kept; };
      },
      [](const Tensor& x) {
        const auto captured = std::make_shared<Tensor>(x);
        const auto frozen = jit([captured] { return *captured + 0; });
        frozen();
        *captured = {};
        return frozen;
      },
  };
  for (const auto& hold : holders) {
    Tensor x = pixels({1, 2});
    const std::function<Tensor()> held = hold(x);
    EXPECT_THAT(floats(twice(std::move(x))), ElementsAre(2, 4));
    EXPECT_THAT(floats(held()), ElementsAre(1, 2));
  }
}

TEST_F(Jit, SwappedAndRepeatedStateStaysRight) {
  using Three = std::tuple<Tensor, Tensor, Tensor>;
  const auto rotate = jit([](const Three& state) {
    const auto& [a, b, c] = state;
    return Three(b, a + c, b);
  });
  Three state = {scalar(1), scalar(2), scalar(3)};
  for (int i = 0; i < 3; ++i) state = rotate(std::move(state));
  EXPECT_EQ(std::get<0>(state).item<float>(), 4);
  EXPECT_EQ(std::get<1>(state).item<float>(), 8);
  EXPECT_EQ(std::get<2>(state).item<float>(), 4);
}

TEST_F(Jit, AFailedCallLeavesTheStateWhole) {
  const auto step = jit([](const Tensor& w, const Tensor& i) { return w + gather(w, i, pixel); });
  Tensor w = pixels({1, 2});
  EXPECT_THAT(error_of([&] { w = step(std::move(w), Tensor::from<int>({5}, {})); }),
              HasSubstr("gather"));
  EXPECT_THAT(floats(w), ElementsAre(1, 2));
}

TEST_F(Jit, ABadClassIsBlamedOnTheLoss) {
  const auto f = jit(
      [](const Tensor& x, const Tensor& target) { return sparse_cross_entropy(x, target, pixel); });
  EXPECT_THAT(error_of([&] { f(pixels({1, 2}), Tensor::from<std::int64_t>({2}, {})); }),
              HasSubstr("sparse_cross_entropy"));
}

TEST_F(Tracing, JitTracesOnceForEachSignature) {
  int traces = 0;
  const auto f = jit([&](const Tensor& x, float factor) { return ++traces, x * factor; });
  const Tensor x = pixels({1, 2});
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(floats(f(x, 2.0F)), ElementsAre(2, 4));
    EXPECT_THAT(floats(f(x, 3.0F)), ElementsAre(3, 6));
    EXPECT_EQ(f(cast(x, DType::f64), 2.0F).dtype(), DType::f64);
    EXPECT_EQ(f(rename(x, pixel, batch), 2.0F).shape(), Shape({batch(2)}));
    EXPECT_EQ(f(pixels({1}), 2.0F).item<float>(), 2);
    EXPECT_THAT(floats(grad([&](const Tensor& v) { return sum(f(v, 2.0F)); })(x)),
                ElementsAre(2, 2));
  }
  EXPECT_EQ(traces, 5);
}

TEST_F(Tracing, JitForgetsTheSignatureThatWasUsedLongestAgo) {
  int traces = 0;
  const auto f = jit([&](const Tensor& x, int offset) { return ++traces, x + offset; });
  const auto traces_for = [&](int offset) {
    EXPECT_EQ(f(scalar(1), offset).item<float>(), offset + 1);
    return std::exchange(traces, 0);
  };
  for (int offset = 0; offset < 256; ++offset) traces_for(offset);
  EXPECT_EQ(traces_for(0), 0);
  EXPECT_EQ(traces_for(256), 1);
  EXPECT_EQ(traces_for(0), 0);
  EXPECT_EQ(traces_for(1), 1);
}

/// `factor` is left out, where it takes the room of padding if it is small.
template <class Factor>
struct Forgetful {
  bool is_on = true;
  Factor factor;
  Tensor weight = scalar(1);
  PLAIT_FIELDS(is_on, weight)
};

template <class Factor>
class ForgetfulClass {
 public:
  explicit ForgetfulClass(Factor given) : factor(std::move(given)) {}

  Tensor weight = scalar(1);
  bool is_on = true;
  Factor factor;
  PLAIT_FIELDS(weight, is_on)
};

struct ForgetfulHeir : State {
  float factor = 0;
};

/// `set(tree, number)` changes a member that is left out, and `factor_of(tree)` gives it back.
void expect_jit_to_follow(const auto& tree, const auto& set, const auto& factor_of) {
  const auto f = jit([&](const auto& trees) { return trees[0].weight * factor_of(trees[0]); });
  std::vector trees = {tree};
  const std::int64_t compilations = compilation_count();
  for (const float factor : {2.0F, 3.0F, 3.0F, 2.0F}) {
    set(trees[0], factor);
    EXPECT_EQ(floats(f(trees)).front(), factor);
  }
  EXPECT_EQ(compilation_count() - compilations, 2);
}

TEST_F(Tracing, JitSeesAMemberThatIsLeftOutOfTheFields) {
  const auto set = [](auto& tree, float factor) { tree.factor = factor; };
  const auto get = [](const auto& tree) { return tree.factor; };
  expect_jit_to_follow(Forgetful<float>{.factor = 0}, set, get);
  expect_jit_to_follow(Forgetful<double>{.factor = 0}, set, get);
  expect_jit_to_follow(ForgetfulClass<float>(0), set, get);
  expect_jit_to_follow(ForgetfulHeir{fresh_state()}, set, get);
  expect_jit_to_follow(
      Forgetful<Tensor>{.factor = {}}, [](auto& tree, float x) { tree.factor = scalar(x); }, get);
  // The member's own bytes stay the same.
  expect_jit_to_follow(
      ForgetfulClass<Floats>({0}), [](auto& tree, float x) { tree.factor[0] = x; },
      [](const auto& tree) { return tree.factor[0]; });
}

/// It has padding within and at its end.
class Padded {
 public:
  explicit Padded(Tensor weight) : weight_(std::move(weight)) {}
  [[nodiscard]] Tensor scaled() const { return weight_ * heads_; }

 private:
  int heads_ = 2;
  Tensor weight_;
  bool is_on_ = true;

 public:
  PLAIT_FIELDS(heads_, weight_, is_on_)
};

struct PaddedSettings {
  bool is_on = true;
  double rate = 1;
  PLAIT_FIELDS(is_on, rate)
};

TEST_F(Tracing, JitTakesNoPaddingForAMember) {
  int traces = 0;
  const auto f = jit([&](const Padded& x, const PaddedSettings&) { return ++traces, x.scaled(); });
  for (const unsigned char litter : {0x00, 0x5A, 0xFF}) {
    using Both = std::pair<Padded, PaddedSettings>;
    std::vector<unsigned char> room(sizeof(Both), litter);
    Both* both = std::construct_at(reinterpret_cast<Both*>(room.data()), Padded(scalar(3)),
                                   PaddedSettings());
    EXPECT_EQ(f(both->first, both->second).item<float>(), 6);
    std::destroy_at(both);
  }
  EXPECT_EQ(traces, 1);
}

TEST_F(Tracing, JitFindsNothingLeftOutOfTheLayers) {
  const auto layers = std::tuple(
      nn::Conv(), nn::Embedding(), nn::LayerNorm(), nn::RMSNorm(), nn::BatchNorm(), nn::Dropout(),
      nn::MultiHeadAttention(), nn::RNN(), nn::GRU(), nn::LSTM(),
      nn::SequenceOptions<nn::LSTM::State>(), nn::TrainState<nn::Linear>(), PoolOptions());
  EXPECT_EQ(detail::Leaves().add(layers).unlisted(), "");
}

TEST_F(Tracing, JitFreezesWhatItCaptures) {
  Tensor w = scalar(1) + 1;
  const Tensor x = scalar(3);
  const auto f = jit([&](const Tensor& v) { return w * v; });
  EXPECT_EQ(gradients(f(x * x), {x})[0].item<float>(), 12);
  EXPECT_THAT(error_of([&] { gradients(f(x), {w}); }), HasSubstr("use grad"));
  w = scalar(100);
  EXPECT_EQ(f(x).item<float>(), 6);
}

TEST_F(Tracing, WhatIsBuiltIntoAFunctionHasNoSilentZeroGradient) {
  const Tensor x = pixels({1, 2});
  const Tensor w = scalar(2);
  Tensor made;
  const auto makes = jit([&](const Tensor& v) { return sum(v * (made = full({}, 2.0F))); });
  const Tensor loss = makes(x);
  EXPECT_THAT(error_of([&] { gradients(loss, {made}); }), HasSubstr("use grad"));
  const auto f = jit([&](const Tensor& v) { return sum(w * v); });
  for (const Tensor& y : {jit([&](const Tensor& v) { return f(v); })(x), sum(grad(f)(x)),
                          vjp(f, x).first, jvp(f, x, x).second, sum(vmap(f, batch)(rows(2)))}) {
    EXPECT_THAT(error_of([&] { gradients(y, {w}); }), HasSubstr("use grad"));
  }
}

TEST_F(Tracing, AResultThatAnotherIsComputedFromHasNoSilentZeroGradient) {
  const auto f = [](const Tensor& x) {
    const Tensor y = x * 2;
    return std::vector{sum(y * y), y, x * 3};
  };
  const Tensor x = rows(2);
  for (const std::vector<Tensor>& results :
       {jit(f)(x), jit(f)(rows(2)), value_and_grad(f)(x).first, vmap(f, batch)(x)}) {
    const Tensor loss = sum(results[0]) + sum(results[2]);
    EXPECT_THAT(error_of([&] { gradients(loss, {results[1]}); }), HasSubstr("use grad"));
    floats(loss);
    EXPECT_THAT(error_of([&] { gradients(loss, {results[1]}); }), HasSubstr("use grad"));
    EXPECT_THAT(floats(gradients(loss, {results[2]})[0]), ElementsAre(1, 1, 1, 1));
  }
}

TEST_F(Tracing, MistakesAreNamed) {
  const Tensor x = rows(2);
  Tensor escaped;
  Size escaped_size;
  const auto leak = [&](const Tensor& v) {
    escaped_size = v.extent(batch);
    EXPECT_EQ(to_string(v), "f32[batch: batch, pixel: 2] (traced)");
    return escaped = v + 1;
  };
  jit(leak, {.dynamic = {batch}})(x);
  const auto reads = [](const Tensor& v) { return scalar(sum(v).item<float>()); };
  const auto reads_size = [](const Tensor& v) { return scalar(floats(zeros(v.shape()))[0]); };
  const auto flat = [](const Tensor& v) { return positional(v, pixel); };
  const std::vector<std::pair<std::function<void()>, std::string>> cases = {
      {[&] { jit(reads)(x); }, "a tensor that jit is tracing has no value"},
      {[&] { grad(reads)(x); }, "a tensor that grad is tracing"},
      {[&] { vmap(reads, batch)(x); }, "a tensor that vmap is tracing"},
      {[&] { jit(reads_size, {.dynamic = {batch}})(x); }, "jit is tracing"},
      {[&] { floats(escaped); }, "escaped from the jit"},
      {[&] { -escaped; }, "escaped from the jit"},
      {[&] { jit([&] { return escaped; })(); }, "escaped from the jit"},
      {[&] { zeros({escaped_size}); }, "size batch has escaped"},
      {[&] { std::ignore = escaped_size.value(); }, "is dynamic"},
      {[&] { grad(cube)(x); }, "must be a float scalar, but is f32[batch: 2, pixel: 2]"},
      {[&] { jvp(cube, x, rows(3)); }, "cannot be f32[batch: 3, pixel: 2]"},
      {[&] { vjp(cube, x).second(scalar(1)); }, "the cotangent of f32[batch: 2, pixel: 2]"},
      {[&] { vmap(cube, batch)(scalar(1)); }, "no argument has the axis \"batch\""},
      {[&] { vmap(flat, batch)(x); }, "it is positional"},
      {[&] { vmap([&](const Tensor& v) { return v + x; }, batch)(x); }, "it has it already"},
      {[&] { vmap(std::plus(), batch)(x, rows(3)); }, "\"batch\" is 2 in"},
      {[&] { jit(std::plus(), {.dynamic = {batch}})(x, rows(3)); }, "\"batch\" is 2 in"},
  };
  for (const auto& [mistake, message] : cases) EXPECT_THAT(error_of(mistake), HasSubstr(message));
}

TEST_F(Tracing, ComposeInAnyOrder) {
  const Tensor x = Tensor::from<float>({1, 2, 3}, {batch(3)});
  const auto forward = [](const auto& f) {
    return [f](const Tensor& v) { return jvp(f, v, full(v.shape(), 1.0F)).second; };
  };
  const auto backward = [](const auto& f) {
    return [f](const Tensor& v) { return vjp(f, v).second(full(v.shape(), 1.0F)); };
  };
  const JitOptions dynamic = {.dynamic = {batch}};
  const std::vector<std::function<Tensor(const Tensor&)>> second_derivatives = {
      vmap(grad(grad(cube)), batch),
      jit(vmap(grad(jit(grad(cube))), batch), dynamic),
      forward(jit(backward(vmap(cube, batch)), dynamic)),
      jit(backward(jit(forward(cube), dynamic)), dynamic),
      jit(backward(jit([](const Tensor& v) { return gradients(sum(cube(v)), {v})[0]; })), dynamic),
  };
  for (const auto& f : second_derivatives) {
    EXPECT_THAT(floats(f(x)), ElementsAre(6, 12, 18));
    EXPECT_THAT(floats(f(slice(x, batch, 0, 2))), ElementsAre(6, 12));
  }
}

TEST_F(Tracing, CapturedTensorsKeepTheirOwnDerivatives) {
  const auto outer = [](const Tensor& x) {
    return x * grad([&](const Tensor& y) { return x * x * y + x; })(x);
  };
  EXPECT_EQ(grad(outer)(scalar(2)).item<float>(), 12);
  const auto through_jit = [](const Tensor& x) {
    return jit([&](const Tensor& y) { return x * y; })(scalar(5));
  };
  EXPECT_EQ(grad(through_jit)(scalar(2)).item<float>(), 5);
  const Tensor w = scalar(3);
  const Tensor slope = grad([&](const Tensor& y) { return w * w * y; })(w);
  EXPECT_EQ(gradients(slope, {w})[0].item<float>(), 6);
}

TEST_F(Tracing, AGradientHasItsInputsAxesInOrder) {
  const Tensor x = rows(3);
  const Tensor turned = permute(x, {pixel, batch});
  const Tensor gradient = grad([&](const Tensor& v) { return sum(x * v); })(turned);
  EXPECT_EQ(gradient.shape(), turned.shape());
  EXPECT_THAT(floats(gradient), ElementsAre(1, 1, 1, 2, 2, 2));
  EXPECT_THAT(floats(jvp(cube, x, turned).second), ElementsAre(3, 24, 3, 24, 3, 24));
}

TEST_F(Tracing, AuxiliaryResultsComeAlong) {
  const auto f = [](const State& s) { return std::pair(sum(s.weight * s.weight), -s.weight); };
  const auto [results, gradient] = value_and_grad(f)(fresh_state());
  EXPECT_EQ(results.first.item<float>(), 5);
  EXPECT_THAT(floats(results.second), ElementsAre(-1, -2));
  EXPECT_THAT(floats(gradient.weight), ElementsAre(2, 4));
  EXPECT_EQ(gradient.counts.at("steps").item<int>(), 0);
}

TEST_F(Tracing, NoWorkIsBuiltForZeros) {
  const Tensor x = rows(2);
  EXPECT_TRUE(is_structural_zero(jvp(cube, x, zeros(x.shape())).second));
  EXPECT_EQ(operation_count(vjp(cube, x).second(zeros(x.shape()))), 0);
  EXPECT_TRUE(is_structural_zero(grad([](const Tensor& v) { return sum(detach(v)); })(x)));
}

TEST_F(Tracing, VmapPassesWholeTheArgumentsThatLackItsAxis) {
  const auto f = [](const Tensor& w, const Tensor& x) { return std::pair(sum(w * x), w); };
  const Tensor x = Tensor::from<float>({1, 2, 3, 4, 5, 6}, {pixel(2), batch(3)});
  const auto [products, copies] = vmap(f, batch)(pixels({1, 10}), x);
  EXPECT_THAT(floats(products), ElementsAre(41, 52, 63));
  EXPECT_EQ(copies.shape(), Shape({batch(3), pixel(2)}));
}

TEST_F(Tracing, CustomRulesReplaceTheDerivativeOfTheArgumentAlone) {
  const Tensor x = scalar(2);
  const Tensor w = scalar(5);
  const auto scaled = [&](const Tensor& v) { return w * v; };
  const auto rule = [](const Tensor& v, const Tensor& y, const Tensor& d) { return d * (v + y); };
  const auto both_modes = custom_jvp(scaled, rule);
  const auto reverse = custom_vjp(scaled, rule);
  EXPECT_EQ(both_modes(x).item<float>(), 10);
  EXPECT_EQ(jvp(both_modes, x, scalar(1)).second.item<float>(), 12);
  EXPECT_EQ(grad(grad(both_modes))(x).item<float>(), 13);
  for (const Tensor& y : {both_modes(x), reverse(x)}) {
    const std::vector<Tensor> found = gradients(y, {x, w});
    EXPECT_EQ(found[0].item<float>(), 12);
    EXPECT_EQ(found[1].item<float>(), 2);
  }
  const auto total = [&](const Tensor& v) { return sum(vmap(reverse, batch)(v)); };
  EXPECT_THAT(floats(jit(grad(total), {.dynamic = {batch}})(rows(1))), ElementsAre(6, 12));
}

TEST_F(Tracing, CustomRulesGiveMixedDerivativesWithWhatTheyCapture) {
  const Tensor x = scalar(2);
  const Tensor c = scalar(3);
  const auto f = [&](const Tensor& v) { return v * v * c * c; };
  const auto rule = [](const Tensor& v, const Tensor& y, const Tensor& d) { return d * y * 2 / v; };
  for (const Tensor& y : {custom_jvp(f, rule)(x), custom_vjp(f, rule)(x)}) {
    const std::vector<Tensor> first = gradients(y, {x, c});
    EXPECT_EQ(gradients(first[0], {c})[0].item<float>(), 24);
    EXPECT_EQ(gradients(first[1], {x})[0].item<float>(), 24);
  }
}

TEST_F(Tracing, ACustomRuleHidesASingularityOfItsFunction) {
  const auto root = custom_jvp([](const Tensor& v) { return sqrt(v * 2); },
                               [](const Tensor&, const Tensor&, const Tensor& d) { return d; });
  EXPECT_EQ(jvp(root, scalar(0), scalar(1)).second.item<float>(), 1);
  EXPECT_EQ(grad(root)(scalar(0)).item<float>(), 1);
}

Model sample_model(const std::string& name) {
  return load(std::filesystem::path(PLAIT_TEST_CASES) / "models" / name / "model.onnx");
}

Tensor images(int count) { return normal(random_key(1), {count, 1, 4, 4}); }

TEST_F(ModelCall, AgreesWithTheExecutableAtEveryBatchSize) {
  const Model model = sample_model("initializers_as_inputs_opset8");
  const Executable executable = compile(model, {.device = Device::reference});
  const std::vector<Axis> axes = {batch, Axis("channel"), Axis("row"), pixel};
  const auto f = jit([&](const Tensor& x) { return call(model, {positional(x, axes)})[0]; },
                     {.dynamic = {batch}});
  for (const int count : {2, 3}) {
    const Tensor x = images(count);
    const Floats expected = executable.run({x.to_array()})[0].to_vector<float>();
    EXPECT_EQ(floats(call(model, {x})[0]), expected);
    new_compilations();
    EXPECT_EQ(floats(call(model, {x}, weights(model))[0]), expected);
    EXPECT_EQ(floats(f(named(x, axes))), expected);
    EXPECT_EQ(new_compilations(), count == 2 ? 2 : 1);
  }
}

TEST_F(ModelCall, IsDifferentiatedWithRespectToItsWeights) {
  const Model model = sample_model("conv_bn_shared_weights");
  const Tensor x = full({1, 3, 5, 5}, 0.5F);
  const auto stored = weights(model);
  EXPECT_THAT(stored, testing::Contains(Key("v1")));
  const auto loss = [&](const auto& given) { return sum(call(model, {x}, given)[2]); };
  const auto gradient = jit(grad(loss))(stored);
  // Each weight of the last convolution meets the input at four positions.
  EXPECT_THAT(floats(gradient.at("v1")), testing::Each(2));
  EXPECT_THAT(floats(gradient.at("v2")), testing::Each(0));
}

TEST_F(ModelCall, MistakesAreNamed) {
  const Model model = sample_model("initializers_as_inputs_opset8");
  const Tensor x = images(1);
  EXPECT_THAT(error_of([&] { call(model, {}); }), HasSubstr("takes 1 inputs, but got 0"));
  EXPECT_THAT(error_of([&] { call(model, {rows(1)}); }), HasSubstr("use positional()"));
  EXPECT_THAT(error_of([&] { call(model, {x}, {{"v", x}}); }), HasSubstr("no weight \"v\""));
  EXPECT_THAT(error_of([&] { call(model, {x}, {{"b", zeros({3})}}); }),
              HasSubstr("\"b\": expected f32[2], but got f32[3]"));
  EXPECT_THAT(error_of([&] { call(model, {zeros({1, 1, 4, 5})}); }),
              AllOf(HasSubstr("transforms_test.cpp:"), HasSubstr("but got f32[1, 1, 4, 5]")));
}

TEST_F(ModelCall, ReplacesAWeightThatDecidesAShape) {
  const Model model = sample_model("pad_zero_into_maxpool");
  const Tensor no_pads = zeros({8}, DType::i64);
  EXPECT_EQ(floats(call(model, {full({1, 2, 5, 6}, -1.0F)}, {{"v1", no_pads}})[0]), Floats(8, -1));
}

// The model gives `x · (transpose(codes) - zero_points)`, that plus `shift`, and half of two 4-bit
// `nibbles`. Its `codes` are 1 to 4, its `zero_points` are 0, and its `shift` is 1.
TEST_F(ModelCall, ReplacesIntegersThatTheImporterReads) {
  const Model model = load(std::filesystem::path(PLAIT_TEST_CASES) / "call/integer_weights.onnx");
  const auto result = [&](int output, const std::string& name, const Tensor& value) {
    const Tensor x = Tensor::from<std::uint8_t>({1, 10}, {1, 2});
    return floats(cast(call(model, {x}, {{name, value}})[output], DType::f32));
  };
  EXPECT_EQ(result(0, "zero_points", Tensor::from<std::int8_t>({1, 2}, {2})), (Floats{10, 21}));
  EXPECT_EQ(result(0, "codes", Tensor::from<std::int8_t>({4, 3, 2, 1}, {2, 2})), (Floats{34, 12}));
  EXPECT_EQ(result(1, "shift", Tensor::from<std::int32_t>({5}, {})), (Floats{26, 48}));
  EXPECT_EQ(result(2, "nibbles", Tensor::from<std::uint8_t>({0x64}, {1})), (Floats{2, 3}));
}

Model through_a_file(const Model& model) {
  const TemporaryFolder folder;
  save(folder / "model.plait", model);
  return load(folder / "model.plait");
}

TEST_F(ModelCall, FollowsTheBodyOfACompositeThatWasEditedInItsFile) {
  using Body = std::function<ir::Value(const ir::Value&)>;
  const auto body_of = [](const ir::Value& x) {
    return inline_call(*x.as<ir::Composite>()->body, x.node->operands()).front();
  };
  const Body capped = [](const ir::Value& x) {
    return binary(BinaryOp::min, binary(BinaryOp::max, x, like(x, 0)), like(x, 6));
  };
  const std::vector<std::pair<std::string, Body>> edits = {
      {"relu", capped},
      {"relu", [](const ir::Value& x) { return binary(BinaryOp::max, x, like(x, 3)); }},
      {"detach", [](const ir::Value& x) { return x + x; }},
      {"gelu", [&](const ir::Value& x) { return body_of(ops::gelu_tanh(x)); }},
      {"softmax", [&](const ir::Value& x) { return body_of(ops::softmax(x, {0})); }},
      {"standardize", capped},
      {"guarded_mul", capped}};
  const ir::Value x = ir::parameter("x", {DType::f32, {2, 2}});
  const auto gradient_of = [&](const ir::Value& y) {
    const Model model = through_a_file(driver::make_model({{x}, {y}}, {{"x"}}, {{"y"}}));
    const auto loss = [&](const Tensor& v) { return sum(v * call(model, {v})[0]); };
    return floats(grad(loss)(Tensor::from<float>({-1, 2, 0.5, 7}, {2, 2})));
  };
  for (const auto& [kind, body] : edits) {
    const auto trace = [&](const auto& operands) { return std::vector{body(operands[0])}; };
    EXPECT_EQ(gradient_of(ir::composite(kind, {x}, trace, {1})[0]), gradient_of(body(x))) << kind;
  }
}

TEST_F(ModelCall, KeepsTheNamesOfCompositesThatAreAsPlaitBuiltThem) {
  const auto loss = [](const Tensor& x) {
    const Tensor y = layer_norm(gelu(relu(x)) * sigmoid(detach(x)), pixel, 1e-3);
    return sum(softmax(y, pixel) / log_softmax(y, pixel));
  };
  const auto classify = [&](const Tensor& x) {
    return std::pair(vmap(value_and_grad(loss), batch)(x),
                     sparse_cross_entropy(x, zeros({batch(x.extent(batch))}, DType::i64), pixel));
  };
  const auto normalize = [](const Tensor& x) { return layer_norm(x, batch); };
  for (const Model& model :
       {trace(classify, {.dynamic = {batch}}, rows(3)),
        substitute(trace(normalize, {.dynamic = {batch}}, rows(3)), {{"batch", 5}})}) {
    for (const graph::Node& node : graph::Function(through_a_file(model)).nodes()) {
      EXPECT_FALSE(node.is_custom()) << node.op();
    }
  }
}

/// `x` times uniform numbers, as the importer would draw them.
Model noisy_model(bool has_seed) {
  const ir::Value x = ir::parameter("x", {DType::f32, {4}});
  const ir::Value key = ops::key_for_this_call(ir::constant(ops::random_key(1)), has_seed);
  return driver::make_model({{x}, {x * ops::uniform(key, x.type())}}, {{"x"}}, {{"y"}});
}

TEST_F(ModelCall, DrawsAnewWithoutAKeyAndCompilesNothingForThat) {
  for (const bool has_seed : {false, true}) {
    const Model model = noisy_model(has_seed);
    const Tensor ones = full({4}, 1.0F);
    const auto twice = [&](const Tensor& x) {
      return std::vector{call(model, {x})[0], call(model, {x})[0]};
    };
    const auto jitted = jit(twice);
    const auto nested = jit([&](const Tensor& x) { return ir::joined(jitted(x), jitted(x)); });
    const Model traced = trace(twice, ones);
    std::set<Floats> draws;
    for (int round = 0; round < 2; ++round) {
      new_compilations();
      for (const auto& results : {twice(ones), jitted(ones), nested(ones), call(traced, {ones})}) {
        for (const Tensor& y : results) EXPECT_TRUE(draws.insert(floats(y)).second);
      }
    }
    EXPECT_EQ(new_compilations(), 0);
  }
}

TEST_F(ModelCall, GivesAGradientTheNumbersOfItsValue) {
  const Model model = noisy_model(false);
  const auto f = [&](const Tensor& x) { return call(model, {x})[0]; };
  const Tensor ones = full({4}, 1.0F);
  for (const Tensor& y : {f(ones), jit(f)(ones)}) {
    EXPECT_EQ(floats(gradients(sum(y), {ones})[0]), floats(y));
  }
}

TEST_F(ModelCall, FollowsAKeyAndNeedsOneWhereItWouldRepeatItself) {
  const Model model = noisy_model(false);
  const auto keyed = [&](const Tensor& key) {
    return sum(call(model, {full({4}, 1.0F)}, {}, key)[0]);
  };
  const Tensor keys = derive_key(random_key(1), iota(batch(2)));
  const Floats lanes = floats(vmap(keyed, batch)(keys));
  EXPECT_NE(lanes[0], lanes[1]);
  EXPECT_EQ(jit(keyed)(gather(keys, 1, batch)).item<float>(), lanes[1]);
  EXPECT_THAT(error_of([&] { keyed(scalar(1)); }), HasSubstr("call: the key must be a u64"));

  const auto unkeyed = [&](const Tensor& x) { return sum(call(model, {full({4}, x)})[0]); };
  EXPECT_THAT(error_of([&] { vmap(unkeyed, pixel)(pixels({1, 2})); }),
              HasSubstr("would repeat within this vmap"));
  const auto is_large = [](const Tensor& x) { return x > 9; };
  EXPECT_THAT(error_of([&] { while_loop(is_large, jit(unkeyed), scalar(1)); }),
              HasSubstr("would repeat within this while_loop"));
}

/// The first `count` elements of `x`.
Model prefix_model() {
  const ir::Value x = ir::parameter("x", {DType::f32, {ir::Symbol::extent("n")}});
  const ir::Value count = ir::parameter("count", {DType::i64, {}});
  const ir::Symbol length = ir::Symbol::extent("length");
  const ir::Function f({x, count}, {ir::slice(x, 0, 0, length)},
                       {.binders = {ir::make_node(ir::ToExtent{length}, {count})}});
  return Model(std::make_shared<const Model::State>(
      Model::State{f, std::vector<Port>(2), std::vector<Port>(1)}));
}

TEST_F(ModelCall, CarriesItsBindersAndChecksAlong) {
  const Model model = prefix_model();
  const Tensor x = Tensor::from<float>({1, 2, 3}, {3});
  const auto count = [](std::int64_t n) { return Tensor::from<std::int64_t>({n}, {}); };
  const Tensor prefix = call(model, {x, count(2)})[0];
  EXPECT_EQ(prefix.shape(), Shape({2}));
  EXPECT_THAT(floats(gradients(sum(prefix * prefix), {x})[0]), ElementsAre(2, 4, 0));

  const auto two_means = [&](const Tensor& v, const Tensor& n) {
    return mean(call(model, {v, n})[0]) + mean(call(model, {v, n + 1})[0]);
  };
  const auto gradient = jit(grad(two_means));
  EXPECT_THAT(floats(gradient(x, count(1))), Pointwise(FloatNear(1e-6F), Floats{1.5, 0.5, 0}));
  EXPECT_THAT(error_of([&] { gradient(x, count(3)); }), HasSubstr("more than"));
  floats(grad(two_means)(x, count(1)));
  new_compilations();
  floats(grad(two_means)(x, count(2)));
  EXPECT_EQ(new_compilations(), 0);
}

}  // namespace
}  // namespace plait::tensor_test
