// Axes, tensors, trees, and what reads compile, keep and drop.

#include <malloc.h>

#include <array>
#include <sstream>
#include <thread>

#include "tensor/fixture.hpp"

namespace plait::tensor_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

using Tensors = On<Device::reference>;
using Laziness = On<Device::reference>;
using CompiledLaziness = On<Device::cpu>;

constinit const Axis before_main{"early"};

TEST_F(Tensors, AxesOfOneNameAreTheSameAxis) {
  const Axis built(std::string("ear") + "ly");
  EXPECT_EQ(built, before_main);
  EXPECT_NE(built, batch);
}

TEST_F(Tensors, KnowTheirAxes) {
  const Tensor x = rows(3);
  EXPECT_EQ(x.shape(), Shape({batch(3), pixel(2)}));
  EXPECT_EQ((x.extent(batch) * x.extent(pixel) + 1) / 2, 3);
  const Tensor flat = positional(x, {pixel, batch});
  EXPECT_EQ(flat.extent(-1), 3);
  EXPECT_THAT(floats(flat), ElementsAre(1, 1, 1, 2, 2, 2));
  EXPECT_EQ(named(flat, {batch, pixel}).shape(), Shape({batch(2), pixel(3)}));
}

TEST_F(Tensors, ShareNoMemoryWithTheUsersArrays) {
  Array array = Array::from<float>({1, 2}, {2});
  const Tensor x = Tensor::from(array, {pixel});
  *static_cast<float*>(array.data()) = 7;
  *static_cast<float*>(x.to_array().data()) = 8;
  EXPECT_THAT(floats(x), ElementsAre(1, 2));
}

TEST_F(Tensors, MistakesAreNamed) {
  const Tensor x = rows(3);
  const Tensor bytes = Tensor::from<std::uint8_t>({1}, {});
  const std::vector<std::pair<std::function<void()>, std::string>> cases = {
      {[] { Shape({batch(2), 3}); }, "mixes named and positional"},
      {[] { Shape({batch(2), batch(3)}); }, "repeats the axis \"batch\""},
      {[] { Shape({-1}); }, "negative extent"},
      {[] { zeros({batch(2), batch(3)}); }, "lazy_test.cpp:" + std::to_string(__LINE__)},
      {[] { Size(1) / Size(0); }, "divided by zero"},
      {[] { Tensor::from<float>({1, 2}, {batch(3)}); }, "holds 3 elements, but 2 were given"},
      {[] { Tensor::from(Array(), {batch, pixel}); }, "cannot have the 2 names"},
      {[] { floats(Tensor()); }, "never assigned"},
      {[&] { std::ignore = x.item<float>(); }, "expected one element"},
      {[&] { std::ignore = x.to_vector<double>(); }, "holds f32, not f64"},
      {[&] { std::ignore = x.extent(before_main); }, "no axis \"early\" in [batch: 3, pixel: 2]"},
      {[&] { std::ignore = x.extent(0); }, "lazy_test.cpp:"},
      {[&] { named(x, {batch, pixel}); }, "already have names"},
      {[&] { named(positional(x, x.axes()), {batch, batch}); }, "\"batch\" is repeated"},
      {[&] { positional(x, batch); }, "must list all 2 axes"},
      {[&] { positional(x, {batch, batch}); }, "given twice"},
      {[&] { bytes + 0.5; }, "0.5 does not fit the dtype u8"},
      {[&] { bytes + 256; }, "does not fit"},
      {[&] { cast(bytes, DType::u64) + -1; }, "does not fit"},
      {[&] { cast(bytes, DType::i64) + 0x1p63; }, "does not fit"},
      {[&] { cast(bytes, DType::f16) + 1e6; }, "does not fit"},
      {[] { set_tensor_options({.threads = -1}); }, "cannot be negative"},
  };
  for (const auto& [mistake, message] : cases) EXPECT_THAT(error_of(mistake), HasSubstr(message));
}

TEST_F(Tensors, LiteralsKeepEveryBit) {
  EXPECT_EQ(Operand(UINT64_MAX).to_tensor().item<std::uint64_t>(), UINT64_MAX);
  EXPECT_EQ(Operand(INT64_MIN + 1).to_tensor(DType::i64).item<std::int64_t>(), INT64_MIN + 1);
  EXPECT_EQ(Operand(2.0).to_tensor(DType::i8).item<std::int8_t>(), 2);
}

TEST_F(Tensors, PrintTheirTypeAndTheEndsOfLongAxes) {
  std::ostringstream text;
  text << rows(2) << '|' << scalar(0.5F) << '|' << iota(1000) << '|' << rows(0);
  EXPECT_EQ(text.str(),
            "f32[batch: 2, pixel: 2]\n[[1, 2],\n [1, 2]]|f32[] 0.5|"
            "i64[1000] [0, 1, 2, ..., 997, 998, 999]|f32[batch: 0, pixel: 2]\n[]");
}

TEST_F(Tensors, KnowStructuralZerosAndTheirCost) {
  const Tensor x = rows(3);
  EXPECT_TRUE(is_structural_zero(-sum(zeros(x.shape()), batch)));
  EXPECT_TRUE(is_structural_zero(full(x.shape(), 0.0F)));
  EXPECT_FALSE(is_structural_zero(x * 0));
  EXPECT_FALSE(is_structural_zero(exp(zeros({2}))));
  EXPECT_EQ(operation_count(exp(contract(x, pixels({1, 2}), pixel))), 2 * 3 * 2 + 3);
  EXPECT_EQ(operation_count([](const Tensor& v) { return sum(v * v); }, x), 12);
  EXPECT_EQ(new_compilations(), 0);
}

struct Layer {
  Tensor weight;
  std::optional<Tensor> bias;
  float slope = 0;
  PLAIT_FIELDS(weight, bias, slope)
};

TEST_F(Tensors, TreesAreFlattenedWithPathsAndRebuilt) {
  const Tensor one = scalar(1);
  const std::map<std::string, std::tuple<std::vector<Layer>, std::array<Tensor, 1>>> tree = {
      {"net", {{{one, scalar(2), 0.5F}, {one, std::nullopt}}, {scalar(3)}}}};
  EXPECT_THAT(flatten_named(tree), ElementsAre(Key("net.0.0.weight"), Key("net.0.0.bias"),
                                               Key("net.0.1.weight"), Key("net.1.0")));
  const auto doubled = map_tensors(std::plus(), tree, tree);
  const Layer& first = std::get<0>(doubled.at("net")).front();
  EXPECT_EQ(first.bias.value_or(one).item<float>(), 4);
  EXPECT_EQ(first.slope, 0.5F);
  EXPECT_THAT(error_of([&] { unflatten(tree, {one}); }), HasSubstr("holds 4 tensors, but 1"));
  EXPECT_THAT(error_of([&] { map_tensors(std::plus(), first, Layer{one}); }),
              HasSubstr("expected \"bias\", but got nothing more"));
}

TEST_F(Laziness, ALoopCompilesOnceWhateverItsDataLiteralsAndKeys) {
  Tensor w = pixels({1, 2});
  for (int step = 0; step < 5; ++step) {
    const Tensor noise = uniform(random_key(step), w.shape());
    w = w - (0.1 * step) * gradients(sum(softmax(w * noise, pixel) * w), {w})[0];
    floats(w);
  }
  EXPECT_EQ(new_compilations(), 1);
}

TEST_F(Laziness, AlikeProgramsAreToldApart) {
  const Tensor a = pixels({5, 6, 7, 8, 9});
  const Tensor b = pixels({1, 1, 1, 1, 1});
  EXPECT_EQ(sum(a - b).item<float>(), 30);
  EXPECT_EQ(sum(a - a).item<float>(), 0);
  EXPECT_EQ(sum(a + b).item<float>(), 40);
  EXPECT_EQ(sum(slice(a, pixel, 0, 2)).item<float>(), 11);
  EXPECT_EQ(sum(slice(a, pixel, 1, 3)).item<float>(), 13);
}

TEST_F(Laziness, TheCacheForgetsItsOldestPrograms) {
  const auto read = [](int extent) { floats(cos(zeros({extent, 1, 1}))); };
  for (int extent = 1; extent <= 300; ++extent) read(extent);
  new_compilations();
  read(300);
  EXPECT_EQ(new_compilations(), 0);
  read(1);
  EXPECT_EQ(new_compilations(), 1);
}

TEST_F(Laziness, AReadKeepsTheValuesThatTheUserHolds) {
  const Tensor held = pixels({1, 2, 3, 4, 5, 6, 7}) * 2;
  const Tensor other = held - 1;
  const Tensor third = held / 2;
  floats(-held);
  evaluate({other, third});
  EXPECT_EQ(new_compilations(), 2);
  EXPECT_EQ(floats(held)[6] + floats(other)[6] + floats(third)[6], 14 + 13 + 7);
  floats(positional(held, pixel));
  EXPECT_EQ(new_compilations(), 0);
}

TEST_F(Laziness, GradientsWorkAfterTheLossIsRead) {
  const Tensor w = pixels({1, 2});
  const Tensor b = zeros({});
  const Tensor square = w * w;
  const Tensor loss = sum(square + b);
  EXPECT_EQ(loss.item<float>(), 5);
  const std::vector<Tensor> found = gradients(loss, {w, b, square, scalar(1)});
  EXPECT_THAT(floats(found[0]), ElementsAre(2, 4));
  new_compilations();
  EXPECT_EQ(found[1].item<float>(), 2);
  EXPECT_THAT(floats(found[2]), ElementsAre(1, 1));
  EXPECT_EQ(found[3].item<float>(), 0);
  EXPECT_EQ(new_compilations(), 0);
}

TEST_F(Laziness, ADerivativeAcrossDroppedHistoryThrows) {
  std::vector<Tensor> weights(100);
  Tensor total = scalar(0);
  for (Tensor& w : weights) total = total + (w = scalar(1));
  floats(total);
  const Tensor loss = total * total;
  floats(loss);
  for (const Tensor& w : {weights.front(), weights.back()}) {
    EXPECT_THAT(error_of([&] { gradients(loss, {w}); }),
                AllOf(HasSubstr("dropped"), HasSubstr("use grad"), HasSubstr("lazy_test.cpp:")));
  }
  EXPECT_EQ(gradients(loss, {total})[0].item<float>(), 200);
}

TEST_F(Laziness, DroppedHistoryThatLeadsElsewhereDoesNoHarm) {
  const Tensor w = scalar(3);
  const Tensor raw = scalar(8);
  const Tensor x = raw / 4;
  floats(x);
  const Tensor loss = w * x;
  floats(loss);
  EXPECT_EQ(gradients(loss, {w})[0].item<float>(), 2);
}

TEST_F(Laziness, DetachedUpdatesMayAlternate) {
  Tensor a = scalar(1);
  Tensor b = scalar(1);
  const auto descend = [&](Tensor& w) {
    const Tensor loss = a * b;
    floats(loss);
    w = detach(w - 0.5 * gradients(loss, {w})[0]);
  };
  for (int round = 0; round < 3; ++round) {
    descend(a);
    descend(b);
  }
  EXPECT_EQ(a.item<float>(), -0.21875F);
  EXPECT_EQ(b.item<float>(), 0.796875F);
}

TEST_F(Laziness, VariablesThatGetNoGradientMayStayInALoop) {
  const Tensor unused = scalar(1);
  const Tensor frozen = scalar(2);
  const Tensor rounded = scalar(1.5);
  Tensor w = scalar(16);
  for (int step = 0; step < 4; ++step) {
    const Tensor loss = w * w * detach(frozen) * cast(cast(rounded, DType::i32), DType::f32);
    floats(loss);
    w = w - 0.125 * gradients(loss, {w, unused, frozen, rounded})[0];
  }
  EXPECT_EQ(w.item<float>(), 1);
}

TEST_F(Laziness, BuildersNeverMergeTensors) {
  const Tensor a = zeros({});
  const Tensor b = zeros({});
  const Tensor same = cast(a, DType::f32);
  const std::vector<Tensor> found = gradients(2 * a + 3 * b + 5 * same, {a, b, same});
  EXPECT_EQ(found[0].item<float>(), 7);
  EXPECT_EQ(found[1].item<float>(), 3);
  EXPECT_EQ(found[2].item<float>(), 5);
}

TEST_F(Laziness, GradientsHaveGradients) {
  const Tensor x = scalar(2);
  const Tensor w = scalar(5);
  const Tensor square = x * x;
  const Tensor slope = gradients(w * square * x, {x})[0];
  EXPECT_THAT(error_of([&] { gradients(slope, {square}); }), HasSubstr("use grad"));
  const std::vector<Tensor> second = gradients(slope, {x, w});
  EXPECT_EQ(second[0].item<float>(), 60);
  EXPECT_EQ(second[1].item<float>(), 12);
}

TEST_F(Laziness, ALongChainIsBuiltDifferentiatedAndFreed) {
  constexpr int length = 100'000;
  const Tensor x = scalar(1);
  Tensor y = x;
  for (int i = 0; i < length; ++i) y = y + x;
  EXPECT_EQ(gradients(y, {x})[0].item<float>(), length + 1);
}

TEST_F(CompiledLaziness, ThreadsShareTensorsAndOneCompilation) {
  const Tensor shared = rows(11) * 3;
  const auto scale = jit([](const Tensor& x) { return sum(x) * 2; });
  floats(shared);
  new_compilations();
  Floats results(4);
  std::vector<std::jthread> threads;
  for (float& result : results) {
    threads.emplace_back([&] { result = (scale(shared) + sum(shared)).item<float>(); });
  }
  threads.clear();
  EXPECT_THAT(results, testing::Each(297));
  EXPECT_EQ(new_compilations(), 2);
}

/// The bytes by which the heap grows over 10,000 steps, once it has settled.
std::int64_t heap_growth(const std::function<void()>& step) {
  const auto heap = [] {
    return static_cast<std::int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  };
  for (int i = 0; i < 100; ++i) step();
  const std::int64_t before = heap();
  for (int i = 0; i < 10'000; ++i) step();
  return heap() - before;
}

/// Less than one small allocation for every ten steps.
constexpr std::int64_t flat_bytes = 16'000;

TEST_F(CompiledLaziness, MemoryIsFlat) {
  Tensor w = scalar(1);
  const auto step = [&] {
    const Tensor loss = w * w;
    floats(loss);
    w = w - 0.001 * gradients(loss, {w})[0];
  };
  EXPECT_LT(heap_growth(step), flat_bytes);
  EXPECT_LT(w.item<float>(), 1e-6);
}

TEST_F(CompiledLaziness, MemoryIsFlatUnderJit) {
  const auto step = jit([](const Tensor& w, const Tensor& x) { return w + x; });
  Tensor kept = scalar(0);
  Tensor moved = scalar(0);
  EXPECT_LT(heap_growth([&] { kept = step(kept, scalar(1)); }), flat_bytes);
  EXPECT_LT(heap_growth([&] { moved = step(std::move(moved), scalar(1)); }), flat_bytes);
  EXPECT_EQ(kept.item<float>(), 10'100);
  EXPECT_EQ(moved.item<float>(), 10'100);
}

}  // namespace
}  // namespace plait::tensor_test
