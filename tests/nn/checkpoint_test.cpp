#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <plait/plait.hpp>

#include <cmath>

#include "support/temporary_folder.hpp"

namespace plait {
namespace {

Array wave(const std::vector<std::int64_t>& shape, double step) {
  Array array = Array::allocate(DType::f32, shape);
  auto* elements = static_cast<float*>(array.data());
  for (std::int64_t i = 0; i < array.size(); ++i) {
    elements[i] = static_cast<float>(std::sin(step * static_cast<double>(i * i)) / 2);
  }
  return array;
}

Trainer trainer_of_attention(bool is_clamped, const std::filesystem::path& resume = {}) {
  const Tensor w = Tensor::from(wave({8, 8}, 0.37));
  const auto layer = [&](const Tensor& x) {
    const Tensor y = attention(matmul(x, w), x, x, {.causal = true});
    return is_clamped ? relu(y) : y;
  };
  const Model model = trace(layer, {.names = {"x"}}, Tensor::from(wave({2, 5, 8}, 1)));
  return Trainer(
      model, {{"x", wave({4, 5, 8}, 0.11)}, {"labels", wave({4, 5, 8}, 0.53)}},
      {.loss = TrainOptions::Loss::mse, .learning_rate = 0.05, .batch = 2, .resume = resume});
}

// Release c46421a wrote the file after 3 steps, and spelled attention in other ops.
TEST(Checkpoint, OfATracedModelResumesInALaterBuild) {
  Trainer trainer =
      trainer_of_attention(false, PLAIT_TEST_CASES "/checkpoints/version_1_traced.safetensors");
  EXPECT_NEAR(trainer.step(), 0.19061011, 1e-6);
  EXPECT_NEAR(trainer.step(), 0.21304977, 1e-6);
}

TEST(Checkpoint, OfAnotherTracedModelIsRefusedByTheBuildThatWroteIt) {
  const TemporaryFolder folder;
  trainer_of_attention(false).save_checkpoint(folder / "saved");
  EXPECT_EQ(trainer_of_attention(false, folder / "saved").steps_done(), 0);
  EXPECT_THAT([&] { trainer_of_attention(true, folder / "saved"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("another model")));
}

}  // namespace
}  // namespace plait
