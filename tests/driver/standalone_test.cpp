// Exporting from C++. tests/python/test_standalone.py uses the command's libraries from C.

#include <dlfcn.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <bit>
#include <cstdlib>

#include "support/temporary_folder.hpp"

namespace plait {
namespace {

TEST(Standalone, ATrainingStepGivesTheBitsOfTheOneInThisProcess) {
  const Axis example{"example"};
  const Axis feature{"feature"};
  const auto loss = [&](const Tensor& w, const Tensor& x) {
    const Tensor error = tanh(contract(x, w, {feature})) - 0.5F;
    return mean(error * error, {example});
  };
  const auto step = [&](const Tensor& w, const Tensor& x) {
    const auto [value, gradient] = value_and_grad(loss)(w, x);
    return std::pair(w - 0.1F * gradient, value);
  };
  const Tensor data = uniform(random_key(1), {example(37), feature(20)});
  const Model model = trace(step, {.dynamic = {example}}, zeros({feature(20)}), data);

  const TemporaryFolder folder;
  compile_standalone(model, folder / "new", "step");
  const std::string shared = (folder / "step.so").string();
  const std::string link =
      fmt::format("cc -shared -o '{}' -u step_run -u step_workspace_bytes '{}' -lm", shared,
                  (folder / "new/libstep.a").string());
  ASSERT_EQ(std::system(link.c_str()), 0);
  const std::shared_ptr<void> library(dlopen(shared.c_str(), RTLD_NOW), dlclose);
  using Size = std::size_t (*)(const std::int64_t*);
  using Step =
      int (*)(const std::int64_t*, const float*, const float*, float*, float*, void*, void*);
  const std::int64_t count = 37;
  const std::size_t bytes =
      std::bit_cast<Size>(dlsym(library.get(), "step_workspace_bytes"))(&count);
  const auto run = std::bit_cast<Step>(dlsym(library.get(), "step_run"));
  Array workspace = Array::allocate(DType::u8, {static_cast<std::int64_t>(bytes)});

  const Executable here = compile(model);
  const std::vector<float> x = data.to_vector<float>();
  std::vector<float> weights(20);
  std::vector<float> losses(30);
  for (float& value : losses) {
    const std::vector<Array> expected =
        here.run({Array::from(weights, {20}), Array::from(x, {37, 20})});
    std::vector<float> next(20);
    ASSERT_EQ(run(&count, weights.data(), x.data(), next.data(), &value, workspace.data(), nullptr),
              0);
    EXPECT_EQ(next, expected[0].to_vector<float>());
    EXPECT_EQ(value, expected[1].to_vector<float>().front());
    weights = next;
  }
  EXPECT_LT(losses.back(), losses.front() / 10);
}

TEST(Standalone, ACFunctionAndABadNameAreRefusedBeforeAnythingIsWritten) {
  const graph::CustomOp op = {
      .name = "outside",
      .types = [](const graph::Types& inputs, const graph::Attributes&) { return inputs; },
      .function = [](void*, const plait_call*) { return 0; }};
  const Tensor x = Tensor::from<float>({1}, {});
  const Model model = trace([&](const Tensor& y) { return op({y})[0]; }, x);
  const TemporaryFolder folder;
  for (const auto& [name, cause] : {std::pair{"fine", "outside: a library cannot hold"},
                                    {"", "C identifier"},
                                    {"../x", "C identifier"}}) {
    const std::string given = name;
    EXPECT_THAT([&] { compile_standalone(model, folder / "out", given); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(cause)));
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "out"));
}

}  // namespace
}  // namespace plait
