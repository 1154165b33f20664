// What a user sees of `save` to ONNX and of `with_weights`. tests/python/export checks the numbers
// on ONNX Runtime.

#include "formats/onnx/export/export.hpp"

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <numeric>

#include "driver/model.hpp"
#include "driver/weights/weights.hpp"
#include "formats/onnx/weights/write.hpp"
#include "ir/build.hpp"
#include "support/temporary_folder.hpp"

namespace plait::export_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Floats = std::vector<float>;

struct ToOnnx : testing::Test {
  /// `x @ matrix + bias`, with a dynamic batch.
  static Model layer(std::int64_t width = 2) {
    const auto weight = [](const char* name, const std::vector<std::int64_t>& shape) {
      const ir::OriginScope scope({name});
      Floats values(shape.size() == 2 ? shape[0] * shape[1] : shape[0]);
      std::iota(values.begin(), values.end(), 1.0F);
      return ir::constant(Array::from(values, shape));
    };
    const ir::Value x = ir::parameter("x", {DType::f32, {ir::Symbol::extent("batch"), 2}});
    const ir::Value y = matmul(x, weight("matrix", {2, width})) + weight("bias", {width});
    return driver::make_model({{x}, {y}}, {{"x"}}, {{"y"}});
  }

  static Floats output_of(const Model& model) {
    return compile(model, {.device = Device::reference})
        .run({Array::from<float>({1, 10}, {1, 2})})[0]
        .to_vector<float>();
  }

  [[nodiscard]] Model saved(const char* name, const Model& model) const {
    save(folder / name, model);
    return load(folder / name);
  }

  const TemporaryFolder folder;
  const Tensor bias = Tensor::from<float>({100, 200}, {2});
};

TEST_F(ToOnnx, KeepsTheNamesOfPortsExtentsAndWeights) {
  const Model model = saved("layer.ONNX", layer());
  ASSERT_TRUE(model.state().source);
  EXPECT_EQ(model.inputs().at(0).name, "x");
  EXPECT_EQ(model.outputs().at(0).name, "y");
  EXPECT_EQ(model.outputs()[0].shape.at(0).text, "batch");
  EXPECT_THAT(weights(model), ElementsAre(testing::Key("bias"), testing::Key("matrix")));
  EXPECT_THAT(output_of(model), ElementsAre(32, 44));
}

TEST_F(ToOnnx, TellsApartOutputsThatShareANameOrAValue) {
  const ir::Value x = ir::parameter("x", {DType::f32, {1, 2}});
  const ir::Value y = -x;
  const Model model =
      saved("m.onnx", driver::make_model({{x}, {y, y, x}}, {{"x"}}, {{"x"}, {"y"}, {"z"}}));
  std::vector<std::string> names;
  for (const Port& port : model.outputs()) names.push_back(port.name);
  EXPECT_THAT(names, ElementsAre("x_2", "y", "z"));
  EXPECT_THAT(output_of(model), ElementsAre(-1, -10));
}

TEST_F(ToOnnx, RefusesACustomOpByNameAndLeavesTheOldFile) {
  const ir::Value x = ir::parameter("x", {DType::f32, {2}});
  const ir::Value y = ir::make(ir::Custom{"mystery", {x.type()}}, {x});
  const auto path = folder.write("m.onnx", "old");
  EXPECT_THAT([&] { save(path, driver::make_model({{x}, {y}}, {{"x"}}, {{"y"}})); },
              ThrowsMessage<Error>(HasSubstr("m.onnx: mystery cannot be written as ONNX")));
  EXPECT_EQ(folder.read("m.onnx"), "old");
}

TEST_F(ToOnnx, GivesAModelThatIsTooLargeADataFile) {
  constexpr std::size_t limit = 2000;
  const Model wide = layer(500);
  onnx::export_model(folder / "m.onnx", driver::exact_contents_of(wide), limit);
  EXPECT_LE(file_size(folder / "m.onnx"), limit);
  EXPECT_GE(file_size(folder / "m.onnx.data"), 1500 * sizeof(float));
  const Model model = load(folder / "m.onnx");
  EXPECT_EQ(output_of(model), output_of(wide));

  // New weights for such a model are held in the same form.
  const Array sevens = Array::from(Floats(500, 7), {500});
  const onnx::Source tuned = source_with_weights(*model.state().source, {{"bias", sevens}}, limit);
  EXPECT_LE(tuned.bytes.size(), limit);
  write_with_weights(folder / "tuned.onnx", tuned, {});
  EXPECT_EQ(output_of(load(folder / "tuned.onnx")).at(0), 1 + 10 * 501 + 7);
}

TEST_F(ToOnnx, NewWeightsServeEachKindOfModelAndEachFormat) {
  for (const Model& model : {layer(), saved("m.plait", layer()), saved("m.onnx", layer())}) {
    const Model tuned = with_weights(model, {{"bias", bias}});
    for (const Model& each : {tuned, saved("t.plait", tuned), saved("t.onnx", tuned)}) {
      EXPECT_THAT(output_of(each), ElementsAre(131, 242));
      EXPECT_THAT(weights(each).at("bias").to_vector<float>(), ElementsAre(100, 200));
    }
    EXPECT_THAT(output_of(model), ElementsAre(32, 44));
  }
}

TEST_F(ToOnnx, NewWeightsChangeNothingElseOfAnOnnxFile) {
  const std::filesystem::path path =
      PLAIT_TEST_CASES "/../../examples/fashion_mnist/classifier.onnx";
  std::filesystem::copy_file(path, folder / "original.onnx");
  const Model model = load(path);
  std::map<std::string, Tensor> negated = weights(model);
  for (auto& [name, weight] : negated) weight = -weight;
  const Model tuned = saved("tuned.onnx", with_weights(model, negated));
  EXPECT_FALSE(folder.read("tuned.onnx") == folder.read("original.onnx"));
  save(folder / "back.onnx", with_weights(tuned, weights(model)));
  EXPECT_TRUE(folder.read("back.onnx") == folder.read("original.onnx"));
}

TEST_F(ToOnnx, ATiedMatrixFollowsItsNewLeader) {
  const auto table = [](const char* name, const Floats& values, std::vector<std::int64_t> shape) {
    const ir::OriginScope scope({name});
    return ir::constant(Array::from(values, std::move(shape)));
  };
  const ir::Value ids = ir::parameter("ids", {DType::i64, {1}});
  const ir::Value rows = take(table("embedding", {1, 2, 3, 4, 5, 6}, {3, 2}), ids, 0);
  const ir::Value y = matmul(rows, table("head", {1, 3, 5, 2, 4, 6}, {2, 3}));
  const Model model = saved("m.onnx", driver::make_model({{ids}, {y}}, {{"ids"}}, {{"y"}}));
  ASSERT_THAT(weights(model), ElementsAre(testing::Key("embedding")));
  const Model tuned =
      with_weights(model, {{"embedding", Tensor::from<float>({6, 5, 4, 3, 2, 1}, {3, 2})}});
  EXPECT_THAT(driver::weights_of(tuned).at(1).value.to_vector<float>(),
              ElementsAre(6, 4, 2, 5, 3, 1));
}

TEST_F(ToOnnx, NewWeightsMustFit) {
  const Model model = saved("m.onnx", layer());
  const auto expect_refusal = [](const Model& given, const char* name, const Tensor& value,
                                 const char* message) {
    EXPECT_THAT([&] { return with_weights(given, {{name, value}}); },
                ThrowsMessage<Error>(HasSubstr(message)));
  };
  expect_refusal(model, "offset", bias, "with_weights: the model has no weight \"offset\"");
  expect_refusal(model, "matrix", bias, "weight \"matrix\" is f32[2, 2], but got f32[2]");
  expect_refusal(model, "bias", Tensor::from<double>({1, 2}, {2}), "is f32[2], but got f64[2]");
  expect_refusal(model, "bias", Tensor::from<float>({1, 2}, {Axis{"unit"}(2)}), "positional");

  const ir::OriginScope scope({"order"});
  const Array order = Array::from<std::int64_t>({1, 0}, {2});
  const ir::Value x = ir::parameter("x", {DType::f32, {2}});
  const Model shuffle =
      driver::make_model({{x}, {take(x, ir::constant(order), 0)}}, {{"x"}}, {{"y"}});
  expect_refusal(saved("s.onnx", shuffle), "order", Tensor::from(order), "cannot be replaced");
}

}  // namespace
}  // namespace plait::export_test
