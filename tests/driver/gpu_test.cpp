// Whole programs on a GPU: their memory, their state and their errors.

#include "support/gpu.hpp"

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <future>
#include <numeric>
#include <thread>

#include "backend/gpus.hpp"
#include "driver/run/runner.hpp"
#include "ir/build.hpp"
#include "tensor/fixture.hpp"
#include "tensor/lazy/history.hpp"

namespace plait::tensor_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class GpuPrograms : public testing::Test {
 protected:
  void SetUp() override { set_tensor_options(options_); }
  void TearDown() override { set_tensor_options({}); }

  /// 0 if the GPU has no copy of it.
  static runtime::GpuAddress address_of(const Array& x) {
    const auto copy =
        Mirror::copy_on(&backend::open_gpu(test::gpu_device(), 0), x, [] { return nullptr; });
    return copy ? static_cast<const runtime::GpuMemory&>(*copy).address() : 0;
  }

  [[nodiscard]] Executable doubling() const {
    return compile(trace([](const Tensor& x) { return x * 2; }, {.dynamic = {pixel}}, pixels({1})),
                   options_);
  }

  CompileOptions options_ = {.device = test::gpu_device(), .cache = false};
};

TEST_F(GpuPrograms, ADeviceThatIsMissingIsAnError) {
  options_.device_index = 99;
  EXPECT_THAT(error_of([&] { return doubling(); }),
              HasSubstr("there is no device " + std::string(to_string(options_.device)) + ":99"));
  EXPECT_THAT(error_of([&] { set_tensor_options(options_); }), HasSubstr(":99"));
  EXPECT_THAT(error_of([] { set_tensor_options({.device_index = 1}); }),
              HasSubstr("only GPUs have indices"));
}

TEST_F(GpuPrograms, ADtypeThatTheDeviceLacksIsAnError) {
  driver::Options options = test::for_gpu().options;
  options.target.gpu->has_f64 = false;
  const auto sum_in = [&](DType dtype) {
    const ir::Value x = ir::parameter("x", {dtype, {ir::Symbol::extent("n")}});
    return driver::CompiledFunction(
        {{x}, {reduce(BinaryOp::add, cumulate(BinaryOp::add, x, 0), {0})}}, options);
  };
  EXPECT_THAT(error_of([&] { return sum_in(DType::f64); }), HasSubstr("has no f64"));
  EXPECT_THAT(sum_in(DType::f32).run({Array::from<float>({1, 2}, {2})})[0].to_vector<float>(),
              ElementsAre(4));
}

TEST_F(GpuPrograms, TooLittleMemoryIsAnErrorAndTheNextCallWorks) {
  const ir::Value x = ir::parameter("x", {DType::u8, {ir::Symbol::extent("n"), 0}});
  const driver::CompiledFunction count({{x}, {ir::iota(x.shape()[0])}}, test::for_gpu().options);
  const auto up_to = [&](std::int64_t n) {
    return count.run({Array::allocate(DType::u8, {n, 0})})[0];
  };
  EXPECT_THAT(error_of([&] { return up_to(std::int64_t{1} << 36); }),
              HasSubstr("out of memory: " + std::string(to_string(options_.device)) + ":0"));
  EXPECT_THAT(up_to(3).to_vector<std::int64_t>(), ElementsAre(0, 1, 2));
}

TEST_F(GpuPrograms, ACallKeepsToItsOptions) {
  const Executable model = doubling();
  const std::vector<Array> inputs = {Array::from<float>({1, 2, 3}, {3})};
  EXPECT_FALSE(Mirror::has_mirror(model.run(inputs)[0]));
  EXPECT_EQ(model.needs(inputs).workspace_bytes, 0);
  EXPECT_EQ(model.profile(inputs).kernels.size(), 1);

  Floats room(3);
  EXPECT_EQ(model.run(inputs, {.outputs = {std::as_writable_bytes(std::span(room))}})[0].data(),
            room.data());
  EXPECT_THAT(room, ElementsAre(2, 4, 6));
  EXPECT_THAT(error_of([&] { return model.run(inputs, {.memory_limit = 11}); }),
              HasSubstr("its limit is 11"));
  EXPECT_THROW(std::ignore = model.run(inputs, {.should_stop = [] { return true; }}), Stopped);
}

TEST_F(GpuPrograms, ManyThreadsMayCallOneProgram) {
  const Executable model = doubling();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 1; thread <= 4; ++thread) {
    threads.emplace_back([&model, thread] {
      const Floats values(1000 * thread, static_cast<float>(thread));
      for (int call = 0; call < 50; ++call) {
        EXPECT_THAT(model.run({Array::from(values, {std::ssize(values)})})[0].to_vector<float>(),
                    testing::Each(2 * thread));
      }
    });
  }
}

TEST_F(GpuPrograms, DestroyingAProgramDoesNotWaitForAnotherOnesCall) {
  std::optional<Executable> other = doubling();
  std::future<void> destroyed;
  const auto should_stop = [&] {
    if (other) destroyed = std::async(std::launch::async, [&] { other.reset(); });
    return destroyed.wait_for(std::chrono::minutes(1)) != std::future_status::ready;
  };
  EXPECT_THAT(doubling()
                  .run({Array::from<float>({1}, {1})}, {.should_stop = should_stop})[0]
                  .to_vector<float>(),
              ElementsAre(2));
  EXPECT_FALSE(other);
}

TEST_F(GpuPrograms, StateIsUpdatedWhereItIs) {
  const auto step = jit([](const Tensor& w, const Tensor& x) { return w + x; });
  const Tensor x = pixels({1, 2});
  Tensor w = step(pixels({0, 0}), x);
  const auto place_of = [](const Tensor& tensor) {
    return address_of(*tensor::cell_of(tensor)->value);
  };
  const runtime::GpuAddress first = place_of(w);
  EXPECT_NE(first, 0);
  EXPECT_NE(place_of(x), 0);
  for (const float steps : {2, 3, 4}) {
    w = step(std::move(w), x);
    EXPECT_EQ(place_of(w), first);
    EXPECT_THAT(floats(w), ElementsAre(steps, 2 * steps));
  }
}

TEST_F(GpuPrograms, StateFollowsAChangeOfDevice) {
  const auto step = jit([](const Tensor& w) { return w + 1; });
  Tensor w = pixels({0});
  for (const Device device :
       {options_.device, Device::cpu, options_.device, Device::reference, options_.device}) {
    set_tensor_options({.device = device});
    w = step(std::move(w));
  }
  EXPECT_THAT(floats(w), ElementsAre(5));
}

TEST_F(GpuPrograms, AFailedCallLeavesTheStateWhole) {
  const ir::Value state = ir::parameter("state", {DType::f32, {300}});
  const ir::Value indices = ir::parameter("indices", {DType::i64, {300}});
  const ir::Value total = reduce(BinaryOp::add, take(state, indices, 0), {0});
  const driver::RunnerPtr step =
      driver::make_runner({{state, indices}, {state + total}}, options_, {{0, 0}});
  std::vector<std::int64_t> places(300, 0);
  Array held = Array::from(Floats(300, 1), {300});
  const auto run = [&] { held = step->run({held, Array::from(places, {300})}, 1, {}, nullptr)[0]; };
  run();
  places[123] = 300;
  EXPECT_THAT(error_of(run),
              HasSubstr("gather: index 300 is out of range for an axis of extent 300"));
  EXPECT_THAT(held.to_vector<float>(), testing::Each(301));
  places[123] = 0;
  run();
  EXPECT_THAT(held.to_vector<float>(), testing::Each(301 * 301));
}

TEST_F(GpuPrograms, AFailedCallLeavesTheStateWholeThatALargeProductReplaces) {
  const ir::Value state = ir::parameter("state", {DType::f32, {256, 256}});
  const ir::Value table = ir::parameter("table", state.type());
  const ir::Value indices = ir::parameter("indices", {DType::i64, {256}});
  const driver::RunnerPtr step = driver::make_runner(
      {{state, table, indices}, {matmul(take(table, indices, 0), table)}}, options_, {{0, 0}});
  const auto filled = [](float value) { return Array::from(Floats(256 * 256, value), {256, 256}); };
  Array held = filled(0);
  const auto run = [&](float value, std::int64_t place) {
    held = step->run({held, filled(value), Array::from(std::vector(256, place), {256})}, 1, {},
                     nullptr)[0];
  };
  run(1, 0);
  EXPECT_THAT(error_of([&] { run(2, 256); }), HasSubstr("out of range"));
  EXPECT_THAT(held.to_vector<float>(), testing::Each(256));
}

TEST_F(GpuPrograms, LargeArraysTravelWhole) {
  runtime::Gpu& gpu = backend::open_gpu(test::gpu_device(), 0);
  for (const std::int64_t count : {1 << 18, 1 << 19, (3 << 19) + 77}) {
    std::vector<std::int32_t> sent(count);
    std::iota(sent.begin(), sent.end(), count);
    std::vector<std::int32_t> received(count);
    gpu.copy_of(Array::from(sent, {count}))->download(received.data(), count * sizeof(sent[0]));
    EXPECT_TRUE(received == sent);
  }
}

TEST_F(GpuPrograms, ALargeBlockGoesBackOnceCallsDoWithoutIt) {
  const Executable model = doubling();
  runtime::Gpu& gpu = backend::open_gpu(test::gpu_device(), 0);
  std::ignore = gpu.allocate(20 << 20);
  EXPECT_GE(gpu.idle_bytes(), 20 << 20);
  for (int call = 0; call < 128; ++call) std::ignore = model.run({Array::from(Floats{1}, {1})});
  EXPECT_LT(gpu.idle_bytes(), 20 << 20);
}

TEST_F(GpuPrograms, TensorsTrainAsOnTheCpu) {
  const Axis hidden("hidden");
  const auto losses = [&](Device device) {
    set_tensor_options({.device = device});
    const Tensor x = named(sin(reshape(iota(600, DType::f32), {30, 20})), {batch, pixel});
    const auto loss = [&](const Tensor& w) {
      return mean(tanh(contract(x, w, {pixel})), {batch, hidden});
    };
    const auto step = jit([&](const Tensor& w) {
      const auto [value, gradient] = value_and_grad(loss)(w);
      return std::pair(w - gradient * 50, value);
    });
    Tensor w = full({pixel(20), hidden(12)}, 0.1F);
    Floats values;
    for (int i = 0; i < 5; ++i) {
      const auto [next, value] = step(std::move(w));
      w = next;
      values.push_back(value.item<float>());
    }
    return values;
  };
  const Floats expected = losses(Device::cpu);
  EXPECT_LT(expected.back(), expected.front());
  EXPECT_THAT(losses(options_.device), testing::Pointwise(testing::FloatNear(1e-5), expected));
}

}  // namespace
}  // namespace plait::tensor_test
