// Runs the manual's C++ samples as they are written. Each test supplies what its page leaves out.

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <cmath>
#include <fstream>
#include <iostream>

#include "driver/model.hpp"
#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/build.hpp"
#include "ops/layers/activation.hpp"
#include "support/gguf_file.hpp"
#include "support/temporary_folder.hpp"

// A sample names its results for the reader, and may reuse a name from the text around it.
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"

// This sample is about the global scope.
using plait::Axis, plait::Tensor;
#include "samples/ops_5.inc"

namespace plait::onnx::manual {
#include "samples/onnx_2.inc"
}

namespace plait::manual {
namespace {

using testing::ElementsAre;
using testing::FloatNear;

constexpr Axis batch{"batch"}, channel{"channel"}, column{"column"}, day{"day"}, digit{"digit"},
    embed{"embed"}, feature{"feature"}, height{"height"}, hidden{"hidden"}, memory{"memory"},
    pixel{"pixel"}, row{"row"}, time{"time"}, width{"width"};

#include "samples/nn_1.inc"
#include "samples/tensors_2.inc"

struct Net {
  nn::Linear body, head;
  nn::BatchNorm norm;
  PLAIT_FIELDS(body, head, norm)
};

int scale(void*, const plait_call* call) {
  const double factor = *static_cast<const double*>(plait_find_attribute(call, "factor")->data);
  const auto* x = static_cast<const float*>(call->inputs[0].data);
  std::transform(x, x + call->inputs[0].size, static_cast<float*>(call->outputs[0].data),
                 [&](float value) { return static_cast<float>(value * factor); });
  return 0;
}

/// Each test runs in an empty folder.
struct Manual : testing::Test {
  void SetUp() override { std::filesystem::current_path(folder / ""); }
  void TearDown() override { std::filesystem::current_path(start); }

  static Tensor number(float value) { return Tensor::from<float>({value}, {}); }
  static float value_of(const Tensor& scalar) { return scalar.to_vector<float>().front(); }
  [[nodiscard]] Tensor noise(const Shape& shape) const { return normal(key, shape); }

  /// A .plait file under any name: ONNX cannot hold every op, and `load` goes by the contents.
  static void provide(const char* name, const Model& model) {
    save("provided.plait", model);
    std::filesystem::rename("provided.plait", name);
  }

  static Tensor loss_of(const Net& given, const Tensor& images, const Tensor& classes) {
    return mean(sparse_cross_entropy(given.head(relu(given.body(images))), classes, digit),
                {batch});
  }

  std::filesystem::path start = std::filesystem::current_path();
  TemporaryFolder folder;
  Tensor key = random_key(1);
  Net net = {{key, pixel(6), hidden(5)}, {key, hidden(5), digit(3)}, nn::BatchNorm(hidden(5))};
  Tensor x = noise({batch(4), pixel(6)});
  Tensor y = Tensor::from<std::int64_t>({0, 1, 2, 1}, {batch(4)});
  std::vector<std::pair<Tensor, Tensor>> batches = {{x, y}, {x, y}};
};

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

TEST_F(Manual, Gguf) {
  test::GgufBytes file(1, 1);
  file.key("llama.block_count", 4).number(1).tensor("blk.0.ffn_up.weight", {3, 32}, 2).data(54);
  folder.write("model.gguf", file.bytes);
#include "samples/gguf_1.inc"
  EXPECT_EQ(layers, 1);
  EXPECT_THAT(layer(full({embed(32)}, 1.0F)).to_vector<float>(),
              testing::Pointwise(FloatNear(1e-4), sum(up, embed).to_vector<float>()));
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
    const Tensor x = noise({batch(2), time(3), embed(128)});
    const Tensor next = noise({batch(2), embed(128)});
#include "samples/nn_2.inc"
    EXPECT_EQ(outputs.to_vector<float>().size(), 2 * 3 * 256);
  }
  const nn::Adam adam;
#include "samples/nn_3.inc"
  const auto [trained, before] = step(make_train_state(adam, net), x, y);
  EXPECT_LT(value_of(step(trained, x, y).second), value_of(before));
}

TEST_F(Manual, Models) {
  provide("model.onnx", trace([](const Tensor& image) { return sum(image, {2, 3}); },
                              full({1, 3, 224, 224}, 1.0F)));
  const std::vector<float> image_memory(3 * 224 * 224, 1);
  const float* pixels = image_memory.data();
  {
#include "samples/onnx_1.inc"
    EXPECT_THAT(logits, testing::Each(224 * 224));
#include "samples/embedding_1.inc"
    EXPECT_EQ(scores, logits);
#include "samples/embedding_2.inc"
    EXPECT_EQ(outputs.size(), 1);
  }
  const auto predict = [&](const Tensor& images) { return net.body(images); };
#include "samples/plait-file_1.inc"
  EXPECT_EQ(model.inputs().front().shape.front().text, "batch");

  const auto train_step = [](const Net& given, const Tensor& images, const Tensor& classes) {
    return value_and_grad(loss_of)(given, images, classes);
  };
  const Net state = net;
#include "samples/standalone_1.inc"
  EXPECT_TRUE(std::filesystem::exists("out/libstep.a"));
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

TEST_F(Manual, State) {
  using Named = std::map<std::string, Tensor>;
  const auto decode = [](const Tensor& ids, const Tensor& mask, const Tensor& positions,
                         const Named& past) {
    const Tensor all = concat({past.at("key"), broadcast(ids * mask + positions, {time(1)})}, time);
    return Named{{"logits", sum(all, {time})}, {"present.key", all}};
  };
  const Tensor one = number(1);
  provide(
      "gpt2.onnx",
      trace(decode, {.dynamic = {time}, .names = {"ids", "mask", "positions", "past_key_values"}},
            one, one, one, Named{{"key", full({time(2)}, 1.0F)}}));
  const Array ids = Array::from<float>({1}, {}), mask = ids.copy(), positions = ids.copy();
#include "samples/state_1.inc"
  EXPECT_THAT(logits.to_vector<float>(), ElementsAre(2));
  EXPECT_THAT(other.run({ids, mask, positions})[0].to_vector<float>(), ElementsAre(4));
}

TEST_F(Manual, ToOnnx) {
  const auto predict = [&](const Tensor& images) {
    return softmax(net.head(relu(net.body(images))), digit);
  };
#include "samples/to-onnx_1.inc"
  std::filesystem::rename("traced.onnx", "model.onnx");
#include "samples/to-onnx_2.inc"
  EXPECT_EQ(model.inputs().at(0).name, "pixels");
  ASSERT_FALSE(tuned.empty());
  for (const auto& [name, weight] : weights(load("tuned.onnx"))) {
    EXPECT_EQ(weight.to_vector<float>(), tuned.at(name).to_vector<float>());
  }
}

TEST_F(Manual, Training) {
  std::filesystem::copy_file(PLAIT_TEST_CASES "/../../examples/fashion_mnist/classifier.onnx",
                             "model.onnx");
  save_npz("data.npz", {{"image", Array::from(std::vector<float>(2 * 784, 1), {2, 1, 28, 28})},
                        {"labels", Array::from<std::int64_t>({3, 3}, {2})}});
  testing::internal::CaptureStdout();
#include "samples/training_1.inc"
  EXPECT_EQ(std::ranges::count(testing::internal::GetCapturedStdout(), '\n'), 3);
  EXPECT_EQ(load("tuned.onnx").inputs().size(), 1);
#include "samples/training_2.inc"
  EXPECT_GT(value_of(loss), 0);
#include "samples/training_3.inc"
  EXPECT_EQ(all.at("body.weight").to_vector<float>(), net.body.weight.to_vector<float>());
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
