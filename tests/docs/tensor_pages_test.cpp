#include "docs/manual.hpp"

// This sample is about the global scope.
using plait::Axis, plait::Tensor;
#include "samples/ops_5.inc"

namespace plait::manual {
namespace {

#include "samples/nn_1.inc"
#include "samples/tensors_2.inc"

int scale(void*, const plait_call* call) {
  const double factor = *static_cast<const double*>(plait_find_attribute(call, "factor")->data);
  const auto* x = static_cast<const float*>(call->inputs[0].data);
  std::transform(x, x + call->inputs[0].size, static_cast<float*>(call->outputs[0].data),
                 [&](float value) { return static_cast<float>(value * factor); });
  return 0;
}

TEST_F(Manual, Control) {
  const Tensor norm = number(4), g = number(2), a = number(9), rate = number(0.5F);
  const Tensor prices = Tensor::from<float>({2, 4}, {day(2)});
#include "samples/control_1.inc"
  EXPECT_EQ(value_of(clipped), 0.5F);
  EXPECT_FLOAT_EQ(value_of(root), 3);
  EXPECT_THAT(averages.to_vector<float>(), ElementsAre(2, 3));

  const Tensor key = full({embed(64)}, 1.0F);
  const Tensor i = Tensor::from<std::int64_t>({1}, {});
  Tensor table = Tensor::from<float>({5, 6, 7}, {time(3)});
#include "samples/control_2.inc"
  EXPECT_EQ(keys.to_vector<float>().size(), 64);
  EXPECT_THAT(table.to_vector<float>(), ElementsAre(5, 5, 7));
}

TEST_F(Manual, CustomOps) {
  const Tensor x = number(1);
#include "samples/custom-ops_1.inc"
  EXPECT_NEAR(value_of(y), 1 / (1 + std::exp(-1.7)), 1e-6);
#include "samples/custom-ops_2.inc"
  provide("model.onnx", trace([&](const Tensor& z) { return op({z}, {{"factor", 3.0}})[0]; }, x));
#include "samples/custom-ops_3.inc"
  EXPECT_EQ(value_of(call(model, {x})[0]), 3);
}

TEST_F(Manual, Graphs) {
  {
    const auto loss = [&](const Net& given, const Tensor& images) {
      return mean(given.body(images), {batch, hidden});
    };
#include "samples/graphs_1.inc"
    testing::internal::CaptureStdout();
#include "samples/graphs_2.inc"
    EXPECT_THAT(testing::internal::GetCapturedStdout(), testing::HasSubstr("contract f32[batch"));
  }
  const Tensor x = full({row(8), column(8), channel(2)}, 1.0F);
  const Tensor w = full({row(3), column(3), channel(2), feature(4)}, 1.0F);
#include "samples/graphs_3.inc"
  EXPECT_EQ(model.inputs().size(), 4);
  EXPECT_EQ(fixed.outputs().front().shape[1].size, 4);
}

TEST_F(Manual, Layers) {
  EXPECT_EQ(Mlp(key)(full({pixel(784)}, 1.0F)).to_vector<float>().size(), 10);
  EXPECT_EQ(flatten_named(Block{x}).front().first, "weight");
  {
    const Tensor signal = noise({batch(2), time(5), channel(4)});
#include "samples/nn_2.inc"
    EXPECT_EQ(to_string(features.shape()), "[batch: 2, time: 5, embed: 128]");
    EXPECT_THAT(
        causal(slice(signal, time, 0, 2)).to_vector<float>(),
        testing::Pointwise(FloatNear(1e-5), slice(causal(signal), time, 0, 2).to_vector<float>()));
  }
  {
    const Tensor x = noise({batch(2), time(3), embed(128)});
    const Tensor next = noise({batch(2), embed(128)});
#include "samples/nn_3.inc"
    EXPECT_EQ(outputs.to_vector<float>().size(), 2 * 3 * 256);
  }
  const nn::Adam adam;
#include "samples/nn_4.inc"
  const auto [trained, before] = step(make_train_state(adam, net), x, y);
  EXPECT_LT(value_of(step(trained, x, y).second), value_of(before));
}

TEST_F(Manual, Ops) {
  Tensor x = full({batch(1), channel(2), height(6), width(6)}, 1.0F);
  const int past = 5;
  const Tensor weights = full({feature(3), channel(2), height(3), width(3)}, 1.0F);
  const Tensor images = full({1, 2, 6, 6}, 1.0F), filters = full({3, 2, 3, 3}, 1.0F);
  const Tensor query = full({time(3), width(4)}, 1.0F), key = full({memory(5), width(4)}, 1.0F),
               value = -key;
  const Tensor visible = full({memory(5)}, 1.0F) > 0, q = full({3, 4}, 1.0F),
               k = full({5, 4}, 1.0F), v = -k;
  const auto samples = [&] {
#include "samples/ops_1.inc"
#include "samples/ops_2.inc"
#include "samples/ops_3.inc"
#include "samples/ops_4.inc"
  };
  EXPECT_NO_THROW(samples());
  EXPECT_NEAR(value_of(sum(x)), 12, 1e-5);
  EXPECT_THAT(running_total(ones({time_axis(2)})).to_vector<float>(), ElementsAre(1, 2));
}

TEST_F(Manual, Rewriting) {
  using namespace plait::graph;
  const Model model = trace([](const Tensor& z) { return log(exp(z)); }, number(1));
#include "samples/rewriting_1.inc"
  EXPECT_EQ(value_of(call(simpler, {number(1000)})[0]), 1000);
  EXPECT_THAT(executable.run({Array::from<float>({1000}, {})})[0].to_vector<float>(),
              ElementsAre(1000));
}

TEST_F(Manual, Transforms) {
  const Tensor w = noise({pixel(6)});
  {
    const auto train_step = [](const Tensor& count, const Tensor& images, const Tensor&) {
      return std::pair(count + 1, mean(images, {batch, pixel}));
    };
    Tensor state = number(0), loss;
#include "samples/transforms_1.inc"
    EXPECT_EQ(value_of(state), 2);
  }
#include "samples/transforms_2.inc"
  EXPECT_EQ(value_of(results.first), value_of(loss_of(net, x, y)));
#include "samples/transforms_3.inc"
  EXPECT_THAT(value_of(grad(softplus)(number(200))), FloatNear(1, 1e-6));
  EXPECT_EQ(value_of(grad([&](const Tensor& z) { return 5 * clip_gradient(z); })(number(1))), 1);
  {
#include "samples/transforms_4.inc"
    EXPECT_EQ(gradient.shape(), w.shape());
  }
  {
    const auto loss = [](const Tensor& v, const Tensor& image) {
      return contract(v, image, {pixel});
    };
#include "samples/transforms_5.inc"
    EXPECT_EQ(for_each_example.to_vector<float>(), x.to_vector<float>());
  }
  const Tensor matrix = noise({6, 3}), images = positional(x, {batch, pixel}),
               labels = positional(y, {batch});
  provide("classifier.onnx", trace([&](const Tensor& z) { return matmul(z, matrix); }, images));
  {
#include "samples/transforms_6.inc"
    EXPECT_EQ(gradient.size(), 1);
  }
}

}  // namespace
}  // namespace plait::manual
