// What the CUDA back end asks of the driver. These run against tests/mock_cuda, which counts.

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <cstdlib>

#include "backend/cuda/api.hpp"
#include "tensor/fixture.hpp"

namespace plait::tensor_test {
namespace {

constexpr Axis feature{"feature"};
constexpr int width = 256;

class MockedCuda : public On<Device::cuda> {
 protected:
  /// Since the last time.
  std::int64_t counted(const char* name) {
    std::int64_t (*const count)(const char*) = backend::cuda::driver().library["mock_cuda_count"];
    const std::int64_t now = count(name);
    return now - std::exchange(seen_[name], now);
  }

  static Tensor weights() {
    return Tensor::from(Floats(width * width, 1), {pixel(width), feature(width)});
  }

  /// Every output is the number of rows.
  static Executable layers(CompileOptions options = {}) {
    const Tensor w = weights();
    const auto f = [&](const Tensor& x) {
      const Tensor y = contract(x, w, {pixel});
      return sum(y / max(y, {feature}), {batch});
    };
    options.device = Device::cuda;
    return compile(trace(f, {.dynamic = {batch}}, zeros({batch(128), pixel(width)})), options);
  }

  static void expect_right(const Executable& model, std::int64_t rows) {
    const Array x = Array::from(Floats(rows * width, 1), {rows, width});
    EXPECT_THAT(model.run({x})[0].to_vector<float>(), testing::Each(rows));
  }

 private:
  std::map<std::string, std::int64_t> seen_;
};

TEST_F(MockedCuda, ACallAtASizeSeenBeforeIsOneGraphAndAllocatesNothing) {
  const Executable model = layers();
  for (const int rows : {70, 5, 70, 5}) expect_right(model, rows);
  for (const char* name : {"kernel launches", "graph launches", "allocations"}) counted(name);
  for (const int rows : {70, 5, 70}) expect_right(model, rows);
  EXPECT_EQ(counted("graph launches"), 3);
  EXPECT_EQ(counted("kernel launches"), 0);
  EXPECT_EQ(counted("allocations"), 0);
}

TEST_F(MockedCuda, NoGraphIsReplayedAfterMemoryHasGoneBackToTheDriver) {
  const Executable model = layers();
  for (int call = 0; call < 3; ++call) expect_right(model, 70);
  std::ignore = layers();
  counted("graphs");
  counted("graph launches");
  for (int call = 0; call < 3; ++call) expect_right(model, 70);
  EXPECT_EQ(counted("graphs"), 1);
  EXPECT_GE(counted("graph launches"), 2);
}

TEST_F(MockedCuda, ACaptureThatFailsAtAnyStepLeavesPlainLaunches) {
  for (const char* step : {"1", "2", "3", "4"}) {
    setenv("MOCK_CUDA_FAILING_CAPTURE_STEP", step, 1);
    const Executable model = layers();
    counted("graph launches");
    for (int call = 0; call < 4; ++call) expect_right(model, 70);
    EXPECT_EQ(counted("graph launches"), 0);
  }
  unsetenv("MOCK_CUDA_FAILING_CAPTURE_STEP");
}

TEST_F(MockedCuda, OnlyInputsAndOutputsTravel) {
  const Executable model = layers();
  counted("bytes up");
  counted("bytes down");
  expect_right(model, 3);
  EXPECT_EQ(counted("bytes up"), 3 * width * sizeof(float));
  EXPECT_EQ(counted("bytes down"), width * sizeof(float));
}

TEST_F(MockedCuda, TrainingStateStaysOnTheDevice) {
  const Tensor w = weights() / width;
  const Model model = trace([&](const Tensor& x) { return contract(x, w, {pixel}); },
                            {.dynamic = {batch}}, zeros({batch(2), pixel(width)}));
  const Array examples = Array::from(Floats(2 * width, 1), {2, width});
  Trainer trainer(
      model,
      {{model.inputs()[0].name, examples}, {"labels", Array::from<std::int64_t>({3, 3}, {2})}},
      {.compile = {.device = Device::cuda}});
  const double first = trainer.step();
  counted("bytes up");
  counted("bytes down");
  EXPECT_LT(trainer.step(), first);
  EXPECT_LT(counted("bytes up"), examples.bytes() + 64);
  EXPECT_LT(counted("bytes down"), 64);
}

TEST_F(MockedCuda, TF32IsUsedOnlyOnRequest) {
  for (const auto& [options, expected] : {std::pair{CompileOptions{}, 0},
                                          {{.tf32 = true}, 1},
                                          {{.fast = true}, 1},
                                          {{.precise = true, .tf32 = true}, 0}}) {
    counted("TF32 products");
    counted("f32 products");
    expect_right(layers(options), 20);
    EXPECT_EQ(counted("TF32 products"), expected);
    EXPECT_EQ(counted("f32 products"), 1 - expected);
  }
}

}  // namespace
}  // namespace plait::tensor_test
