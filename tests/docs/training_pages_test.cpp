#include "docs/manual.hpp"
#include "driver/model.hpp"
#include "ir/build.hpp"

namespace plait::manual {
namespace {

TEST_F(Manual, Training) {
  std::filesystem::copy_file(PLAIT_TEST_CASES "/../../examples/fashion_mnist/classifier.onnx",
                             "model.onnx");
  save_npz("data.npz", {{"image", Array::from(std::vector<float>(2 * 784, 1), {2, 1, 28, 28})},
                        {"labels", Array::from<std::int64_t>({3, 3}, {2})}});
  testing::internal::CaptureStdout();
#include "samples/training_1.inc"
  EXPECT_EQ(std::ranges::count(testing::internal::GetCapturedStdout(), '\n'), 3);
  EXPECT_EQ(load("tuned.onnx").inputs().size(), 1);
}

TEST_F(Manual, Optimizers) {
#include "samples/optimizers_1.inc"
  EXPECT_GT(value_of(loss), 0);
#include "samples/optimizers_2.inc"
  EXPECT_EQ(all.at("body.weight").to_vector<float>(), net.body.weight.to_vector<float>());
}

struct ManualOnOpenCl : Manual {
  void TearDown() override {
    set_tensor_options({});
    Manual::TearDown();
  }
};

TEST_F(ManualOnOpenCl, Gpus) {
  Tensor w = number(1);
  const Tensor x = number(2);
#include "samples/gpus_1.inc"
  EXPECT_THAT(values, ElementsAre(FloatNear(0.4, 1e-6)));
}

TEST_F(ManualOnOpenCl, Places) {
  const ir::Value input = ir::parameter("x", {DType::f32, {1}});
  const ir::Value encoded = [&] {
    const ir::OriginScope scope({"/encoder/Exp"});
    return unary(UnaryOp::exp, input);
  }();
  provide("model.onnx", driver::make_model({{input}, {-encoded}}, {{"x"}}, {{"y"}}));
  testing::internal::CaptureStdout();
#include "samples/places_1.inc"
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              testing::HasSubstr("opencl:0: send $1 to cpu"));
  EXPECT_THAT(compile(split).run({Array::from<float>({0}, {1})})[0].to_vector<float>(),
              ElementsAre(-1));
  EXPECT_THAT(scores.to_vector<float>(),
              testing::Pointwise(FloatNear(1e-5), net.head(relu(net.body(x))).to_vector<float>()));

  auto state = make_train_state(nn::Adam(), net);
#include "samples/places_2.inc"
  EXPECT_LT(value_of(loss_of(state.parameters, x, y)), value_of(loss_of(net, x, y)));
}

}  // namespace
}  // namespace plait::manual
