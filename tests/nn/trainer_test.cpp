#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <plait/plait.hpp>

#include <cstring>

#include "support/temporary_folder.hpp"

namespace plait {
namespace {

const NamedArrays two_points = {{"x", Array::from<float>({1, 2, 3, 4}, {2, 2})},
                                {"labels", Array::from<std::int64_t>({0, 1}, {2})}};

/// Two layers, with an op between them that has no derivative.
Model layers_around_opaque_op() {
  const graph::CustomOp copy = {
      .name = "copy",
      .types = [](const graph::Types& inputs, const graph::Attributes&) { return inputs; },
      .function =
          [](void* /*context*/, const plait_call* call) {
            std::memcpy(call->outputs[0].data, call->inputs[0].data,
                        call->inputs[0].size * sizeof(float));
            return 0;
          }};
  const Tensor first = Tensor::from<float>({1, 0, 2, 1, 0, -1}, {2, 3});
  const Tensor second = Tensor::from<float>({0.5F, 0, 0, 1, -1, 0.25F}, {3, 2});
  return trace([&](const Tensor& x) { return matmul(copy({matmul(x, first)})[0], second); },
               {.names = {"x"}}, zeros({2, 2}));
}

TEST(Trainer, DifferentiatesNothingBelowTheFirstTrainedWeight) {
  const Model model = layers_around_opaque_op();
  EXPECT_THAT([&] { Trainer(model, two_points); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("has no derivative")));
  Trainer trainer(model, two_points, {.learning_rate = 0.1, .only = "weight1"});
  const double first = trainer.step();
  EXPECT_LT(trainer.step(), first);
}

TEST(Trainer, TakesPathsAndArraysInBraces) {
  const TemporaryFolder folder;
  const std::string path = folder / "data.npz";
  save_npz(path, two_points);
  const Model model = layers_around_opaque_op();
  const TrainOptions options = {.only = "weight1", .validation = {path.c_str()}};
  Trainer trainer(model, {path.c_str(), path.c_str()}, options);
  EXPECT_EQ(Trainer(model, {path, two_points, path}, options).steps_per_epoch(), 3);
  const double loss = trainer.validate().loss;
  EXPECT_NEAR(trainer.step(), loss, 1e-6);
  EXPECT_THROW(trainer.validate([] { return true; }), Stopped);
}

}  // namespace
}  // namespace plait
