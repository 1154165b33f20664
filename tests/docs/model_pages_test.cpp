#include "docs/manual.hpp"
#include "support/gguf_file.hpp"

namespace plait::manual {
namespace {

TEST_F(Manual, Gguf) {
  test::GgufBytes file(1, 1);
  file.key("llama.block_count", 4).number(1).tensor("blk.0.ffn_up.weight", {3, 32}, 2).data(54);
  folder.write("model.gguf", file.bytes);
#include "samples/gguf_1.inc"
  EXPECT_EQ(layers, 1);
  EXPECT_THAT(layer(full({embed(32)}, 1.0F)).to_vector<float>(),
              testing::Pointwise(FloatNear(1e-4), sum(up, embed).to_vector<float>()));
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

TEST_F(Manual, Streaming) {
  const nn::LSTM lstm(key, channel(3), hidden(4));
  const nn::Linear head(key, hidden(4), feature(1));
#include "samples/state_2.inc"
  const Tensor twice =
      broadcast(Tensor::from<float>({sample.begin(), sample.end()}, {channel(3)}), {time(2)});
  const auto [outputs, last] = lstm(twice, time);
  const std::vector<float> whole = head(outputs).to_vector<float>();
  EXPECT_NEAR(score[0], whole[0], 1e-5);
  const Array again = stream.run({Array::view(DType::f32, {1, 3}, sample.data())})[0];
  EXPECT_NEAR(again.to_vector<float>()[0], whole[1], 1e-5);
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

}  // namespace
}  // namespace plait::manual
