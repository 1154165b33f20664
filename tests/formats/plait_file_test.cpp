// tests/python/test_plait_file.py has the commands, and the format's own reader.

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <algorithm>

#include "driver/compile.hpp"
#include "driver/model.hpp"
#include "driver/weights/weights.hpp"
#include "formats/plait_file/graph.hpp"
#include "formats/safetensors.hpp"
#include "ir/control/control.hpp"
#include "ops/layers/activation.hpp"
#include "reference/interpreter.hpp"
#include "support/op_cases/op_cases.hpp"
#include "support/random_graph.hpp"
#include "support/temporary_folder.hpp"
#include "sym/parse.hpp"

namespace plait {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Values = std::vector<ir::Value>;

const std::filesystem::path version_1 = PLAIT_TEST_CASES "/plait/version_1.plait";

std::vector<std::string> bits_of(const std::vector<Array>& arrays) {
  std::vector<std::string> texts;
  for (const Array& array : arrays) {
    std::string& text = texts.emplace_back(to_string(array.dtype()));
    for (const std::int64_t extent : array.shape()) text += " " + std::to_string(extent);
    if (array.size() > 0) text.append(static_cast<const char*>(array.data()), array.bytes());
  }
  return texts;
}

Model model_of(const ir::Function& f) {
  return driver::make_model(f, driver::PortNames(f.parameters().size(), {"x"}),
                            driver::PortNames(f.results().size(), {"y"}));
}

ir::Value labelled_constant(const std::string& label, const Array& value) {
  const ir::OriginScope scope({label});
  return ir::constant(value);
}

/// Encodes and decodes `f`, and expects that nothing has changed.
ir::Function recoded(const ir::Function& f) {
  const plait_file::Encoded encoded = encode(driver::contents_of(model_of(f)));
  const plait_file::Contents decoded =
      plait_file::decode(plait_file::open_graph(encoded.graph), encoded.tensors);
  EXPECT_EQ(to_string(decoded.function), to_string(f));
  EXPECT_EQ(to_json(decoded), encoded.graph);
  return decoded.function;
}

struct PlaitFile : ::testing::Test {
  /// Saves and loads `model`, and expects that saving it over its own file changes no byte.
  Model reloaded(const Model& model) {
    save(folder / "model", model);
    const std::string bytes = folder.read("model");
    Model loaded = load(folder / "model");
    save(folder / "model", loaded);
    EXPECT_TRUE(folder.read("model") == bytes);
    return loaded;
  }

  TemporaryFolder folder;
};

TEST_F(PlaitFile, KeepsEveryOpCase) {
  for (const test::OpCase& op : test::op_cases()) {
    SCOPED_TRACE(op.name);
    const test::Trial trial = op.symbolic(op.dtypes.front());
    const ir::Function loaded = recoded(trial.function);
    recoded(op.fixed(op.dtypes.back(), op.runs.front()).function);
    // A C function is not saved, so what remains of its op cannot run.
    const std::string json = show(model_of(loaded), Stage::graph, Format::json);
    if (json.find(R"("op":"custom")") != std::string::npos) continue;
    const std::vector<Array> arguments = trial.arguments(trial.runs.front());
    EXPECT_EQ(bits_of(reference::interpret(loaded, arguments)),
              bits_of(reference::interpret(trial.function, arguments)));
  }
}

TEST_F(PlaitFile, KeepsRandomGraphsAndTheirLoops) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const ir::Function f = test::random_graph(seed, test::CFunctions::none).function;
    EXPECT_EQ(to_string(driver::lower(recoded(f))), to_string(driver::lower(f))) << seed;
  }
}

TEST_F(PlaitFile, GivesTheSameBitsForATrainingStep) {
  const Axis batch{"batch"};
  const Axis pixel{"pixel"};
  const Axis digit{"digit"};
  const auto loss = [&](const Tensor& w, const Tensor& x, const Tensor& y) {
    return mean(sparse_cross_entropy(gelu(contract(x, w, {pixel})), y, digit), {batch});
  };
  const auto step = [&](const Tensor& w, const Tensor& x, const Tensor& y) {
    return w - 0.1F * grad(loss)(w, x, y);
  };
  const Model model = trace(step, {.dynamic = {batch}}, zeros({digit(3), pixel(40)}),
                            zeros({batch(2), pixel(40)}), Tensor::from<int>({0, 1}, {batch(2)}));
  const Model loaded = reloaded(model);
  EXPECT_THAT(loaded.inputs()[1].axes, ::testing::ElementsAre("batch", "pixel"));
  EXPECT_EQ(show(loaded, Stage::graph, Format::json), show(model, Stage::graph, Format::json));

  test::Random random;
  const std::vector<Array> arguments = {sample(DType::f32, {3, 40}, test::reals(-1, 1), random),
                                        sample(DType::f32, {5, 40}, test::reals(-1, 1), random),
                                        Array::from<int>({0, 1, 2, 1, 0}, {5})};
  EXPECT_EQ(bits_of(compile(loaded).run(arguments)), bits_of(compile(model).run(arguments)));
}

TEST_F(PlaitFile, KeepsConstantsOfAnyDtypeBitsAndName) {
  const std::vector<std::string> names = {"w", "w", "\xff\xfe", "__metadata__", "padding", "\"\n"};
  test::Random random;
  Values constants;
  std::vector<Array> arrays = {Array::from<std::uint32_t>({0x7fc12345, 0xff800001}, {2})};
  arrays.push_back(Array::view(DType::f32, {2}, arrays.front().data()));
  for (const DType dtype : all_dtypes) {
    for (const std::int64_t size : {0, 3, 1031}) {
      arrays.push_back(sample(dtype, {size}, test::special, random));
    }
  }
  constants.reserve(arrays.size());
  for (const Array& array : arrays) {
    constants.push_back(labelled_constant(names[constants.size() % names.size()], array));
  }
  const ir::Function loaded = reloaded(model_of({{}, constants})).state().function();
  EXPECT_EQ(bits_of(reference::interpret(loaded, {})), bits_of(arrays));
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Array& array = loaded.results()[i].as<ir::Constant>()->value;
    const std::size_t unit = array.bytes() < 64 ? byte_size(array.dtype()) : 64;
    EXPECT_TRUE(array.size() == 0 || reinterpret_cast<std::uintptr_t>(array.data()) % unit == 0);
    EXPECT_EQ(loaded.results()[i].node->origin().label, names[i % names.size()]);
  }
}

TEST_F(PlaitFile, KeepsSymbolsApartWhateverTheirNames) {
  ir::Shape shape;
  for (const char* name : {"n", "n", "n_2", "min", "a + b", "", "7", "\xff"}) {
    shape.emplace_back(ir::Symbol::bounded(name, {std::ssize(shape), 99}, 10 + std::ssize(shape)));
  }
  std::ranges::reverse(shape);
  const ir::Value x = ir::parameter("x", {DType::f32, shape});
  const ir::Function f({x}, {ir::from_extent(shape[0] * shape[7] - min(shape[6], 2 * shape[4]))});
  const std::vector<ir::Symbol> symbols = recoded(f).parameter_symbols();
  ASSERT_EQ(symbols.size(), shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    EXPECT_EQ(symbols[i].likely(), likely(shape[i]));
    EXPECT_EQ(symbols[i].bounds().lowest, shape[i].bounds().lowest);
  }
}

TEST_F(PlaitFile, StoresEqualBodiesAndSharedWeightsOnce) {
  const Array weight = Array::from(std::vector<float>(1000, 2), {1000});
  const ir::Value x = ir::parameter("x", {DType::f32, {1000}});
  ir::Value y = x;
  for (int layer = 0; layer < 20; ++layer) {
    const ir::OriginScope scope({"layer" + std::to_string(layer), {"net.cpp", layer}});
    y = ops::gelu(y) * labelled_constant("w", weight);
  }
  const ir::Function loaded = reloaded(model_of({{x}, {y}})).state().function();
  const Safetensors file = read_safetensors(folder / "model");
  EXPECT_EQ(plait_file::open_graph(file.metadata.at("plait"))["functions"].items().size(), 2);
  EXPECT_LT(file.arrays.size(), 6);
  const ir::Function& body = *loaded.results()[0].operand(0).as<ir::Composite>()->body;
  EXPECT_EQ(message_prefix(body.results()[0].node->origin()), "net.cpp:19: node \"layer19\": ");
}

TEST_F(PlaitFile, LetsAWeightWithinALoopBeTrained) {
  const ir::Value x = ir::parameter("x", {DType::f32, {1}});
  const auto step = [](const Values& carried, ir::Effects& /*effects*/) -> Values {
    return {carried[0] * labelled_constant("w", Array::from<float>({2}, {1}))};
  };
  ir::Effects effects;
  const Values y = ir::scan({x}, {.length = 3}, step, effects);
  const Model model = reloaded(model_of({{x}, y, effects}));
  EXPECT_EQ(weights(model).at("w").to_vector<float>(), std::vector<float>{2});
  const Tensor ten = positional(full({Axis("i")(1)}, 10.0F), {Axis("i")});
  EXPECT_EQ(call(model, {ten}, {{"w", ten}})[0].to_vector<float>(), std::vector<float>{10000});
}

TEST_F(PlaitFile, HasTheWeightsThatTrainingWouldChange) {
  const Model model = load(PLAIT_TEST_CASES "/checkpoints/transformer_merged.plait");
  const std::map<std::string, Tensor> learned = weights(model);
  std::vector<std::string> names;
  names.reserve(learned.size());
  for (const auto& [name, value] : learned) names.push_back(name);
  EXPECT_THAT(names, testing::UnorderedElementsAre(
                         "embed.weight", "onnx::MatMul_1", "attention.position", "norm1.weight",
                         "norm1.bias", "/norm2/Norm.weight", "/norm2/Norm.bias",
                         "/norm3/Norm.weight", "/norm3/Norm.bias"));

  const Tensor ids = full({1, 4}, 1, DType::i64);
  const auto logits = [&](const std::map<std::string, Tensor>& given) {
    return call(model, {ids}, given)[0].to_vector<float>();
  };
  // The head follows the embedding, and the last norm is not the first.
  EXPECT_THAT(logits({{"embed.weight", zeros({5, 6})}, {"/norm3/Norm.bias", full({6}, 1.0F)}}),
              testing::Each(0));
  EXPECT_THAT(logits({{"/norm3/Norm.weight", zeros({6})}}), testing::Each(0));
  EXPECT_THAT(logits({{"norm1.weight", zeros({6})}}), testing::Each(testing::Ne(0)));
}

TEST_F(PlaitFile, LoadsACFunctionAsOpaque) {
  const ir::Value x = ir::parameter("x", {DType::f32, {1}});
  const auto native = std::make_shared<const ir::Native>([](const auto&, auto&) {});
  const Model model =
      reloaded(model_of({{x}, {ir::make(ir::Custom{"mine", {x.type()}, native}, {x})}}));
  EXPECT_THAT([&] { compile(model); }, ThrowsMessage<Error>(HasSubstr("mine is opaque")));
}

TEST_F(PlaitFile, RunsVersion1) {
  const Model model = load(version_1);
  for (const Model& same : {model, reloaded(model)}) {
    const Executable program = compile(same);
    const std::vector<Array> outputs =
        program.run(program.arrange(load_npz(version_1.parent_path() / "version_1_inputs.npz")));
    const NamedArrays stored = load_npz(version_1.parent_path() / "version_1_outputs.npz");
    const std::map<std::string, Array> expected(stored.begin(), stored.end());
    ASSERT_EQ(outputs.size(), expected.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_EQ(test::difference(outputs[i], expected.at(same.outputs()[i].name), {8, 1e-5}), "");
    }
    EXPECT_EQ(same.metadata().properties.at("classes"), "cat,dog");
    EXPECT_EQ(weights(same).size(), 1);
  }
}

TEST_F(PlaitFile, RunsVersion2) {
  const Model model = load(version_1.parent_path() / "version_2.plait");
  for (const Model& same : {model, reloaded(model)}) {
    EXPECT_THAT(show(same, Stage::graph),
                AllOf(HasSubstr(" on reference\n"), HasSubstr(" on cpu of rank 0\n")));
    EXPECT_THAT(compile(same).run({Array::from<float>({4, 9}, {2})})[0].to_vector<float>(),
                testing::ElementsAre(-2, -3));
  }
}

TEST_F(PlaitFile, RefusesAFileThatIsCutAnywhere) {
  reloaded(load(version_1));
  const std::string bytes = folder.read("model");
  for (std::size_t size = 0; size < bytes.size(); size += size < 16 ? 1 : 211) {
    const std::filesystem::path path = folder.write("cut.plait", bytes.substr(0, size));
    EXPECT_THAT([&] { load(path); },
                ThrowsMessage<Error>(
                    AllOf(HasSubstr("cut.plait: "), HasSubstr(size > 8 ? "truncated" : "bytes"))));
  }
}

TEST_F(PlaitFile, KeepsTheChecksOfTypeRulesWhateverItSays) {
  const ir::Value a = ir::parameter("a", {DType::f32, {ir::Symbol::extent("n")}});
  const ir::Value b = ir::parameter("b", {DType::f32, {ir::Symbol::extent("m")}});
  const Model model = model_of({{a, b}, {ir::make(ir::Binary{BinaryOp::add}, {a, b})}});
  EXPECT_THAT(show(model, Stage::graph, Format::json), HasSubstr(R"("checks":[])"));
  const std::vector<Array> unequal = {Array::from<float>({1, 2}, {2}),
                                      Array::from<float>({1}, {1})};
  EXPECT_THAT([&] { return compile(reloaded(model)).run(unequal); },
              ThrowsMessage<Error>(HasSubstr("m = 1 is not n = 2")));
}

TEST(ExpressionText, ParsesToTheFormThatWasPrinted) {
  const sym::Symbol a = sym::Symbol::extent("a");
  const sym::Symbol b = sym::Symbol::bounded("b");
  const auto named = [&](std::string_view name) { return name == "a" ? a : b; };
  std::vector<sym::Expr> pool = {a, b, 2, -3, 7};
  test::Random random;
  using Operation = sym::Expr (*)(const sym::Expr&, const sym::Expr&);
  const std::vector<Operation> operations = {
      sym::operator+, sym::operator-, sym::operator*, sym::floor_div, sym::mod, sym::min, sym::max};
  for (int i = 0; i < 1000; ++i) {
    const auto any = [&](const auto& items) { return items[random() % items.size()]; };
    const sym::Expr expr = any(operations)(any(pool), any(pool));
    const std::string text = to_string(expr);
    ASSERT_TRUE(sym::parse(text, named) == expr) << text;
    if (text.size() < 40 && !expr.constant() && std::abs(expr.offset()) < 100) pool.push_back(expr);
  }
  const sym::Expr lowest = a + std::numeric_limits<std::int64_t>::min();
  EXPECT_TRUE(sym::parse(to_string(lowest), named) == lowest);
}

}  // namespace
}  // namespace plait
