// Compiling frees a model's weights only if no one else has them.

#include <gtest/gtest.h>
#include <plait/plait.hpp>
#include <plait/rewrite.hpp>

#include <cstring>
#include <random>

#include "driver/compile.hpp"
#include "driver/model.hpp"
#include "driver/weights/packer.hpp"
#include "driver/weights/weights.hpp"
#include "ir/build.hpp"
#include "support/samples.hpp"
#include "support/temporary_folder.hpp"

namespace plait {
namespace {

constexpr std::int64_t model_width = 200;

/// Three products, of which the first and the last share a weight.
struct WeightMemory : testing::Test {
  WeightMemory() {
    const auto labelled = [](const char* label, const auto& make) {
      const ir::OriginScope scope({label});
      return make();
    };
    const ir::Value input = ir::parameter("x", {DType::f32, {3, model_width}});
    const ir::Value a = labelled("a", [&] { return ir::constant(first); });
    const ir::Value b = labelled("b", [&] { return ir::constant(matrix(model_width)); });
    ir::Value y = labelled("early", [&] { return ir::matmul(input, a); });
    y = labelled("middle", [&] { return ir::matmul(y, b); });
    y = labelled("late", [&] { return ir::matmul(y, a); });
    const Model model = driver::make_model({{input}, {y}}, {{"x"}}, {{"y"}});
    expected = compile(model, {.device = Device::reference}).run({x})[0];
    save(path, model);
  }

  Array matrix(std::int64_t rows) {
    return test::sample(DType::f32, {rows, model_width}, test::integers(-1, 1), random);
  }
  void expect_right(const Executable& executable) const {
    EXPECT_EQ(test::difference(executable.run({x})[0], expected), "");
  }

  std::mt19937_64 random{1};
  Array x = matrix(3);
  Array first = matrix(model_width);
  Array expected;
  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.plait";
};

TEST_F(WeightMemory, ACopyOfTheModelKeepsItsWeights) {
  const Model kept = load(path);
  Model moved = kept;
  expect_right(compile(std::move(moved)));
  expect_right(compile(kept));
  expect_right(compile(kept, {.device = Device::reference}));
}

TEST_F(WeightMemory, WhatCameFromTheModelKeepsItsValues) {
  Model model = load(path);
  const Array array = driver::weights_of(model).front().value;
  const Tensor lazy = call(model, {Tensor::from(x)})[0];
  const auto jitted = jit([model](const Tensor& input) { return call(model, {input})[0]; });
  expect_right(compile(std::move(model)));
  EXPECT_EQ(test::difference(array, first), "");
  EXPECT_EQ(test::difference(lazy.to_array(), expected), "");
  EXPECT_EQ(test::difference(jitted(Tensor::from(x)).to_array(), expected), "");
}

TEST_F(WeightMemory, OneWeightOutlivesTheRest) {
  Model model = load(path);
  const Tensor a = weights(model).at("a");
  const Array array = driver::weights_of(model).front().value;
  expect_right(compile(std::move(model)));
  EXPECT_EQ(test::difference(a.to_array(), first), "");
  EXPECT_EQ(test::difference(array, first), "");
}

TEST_F(WeightMemory, AFailedCompilationTakesNothing) {
  const Model model = load(path);
  const auto refuse = [](const graph::Function&) -> graph::Function { throw Error("no"); };
  EXPECT_THROW(compile(Model(model), {.passes = {graph::apply_function("refuse", refuse)}}), Error);
  expect_right(compile(model));
}

TEST_F(WeightMemory, EachDeviceTakesATemporary) {
  for (const Device device : {Device::cpu, Device::reference, Device::opencl}) {
    if (!is_installed(device)) continue;
    const Executable executable = compile(load(path), {.device = device});
    expect_right(executable);
  }
}

TEST_F(WeightMemory, PartsOfASplitModelShareAWeight) {
  const Device other = is_installed(Device::opencl) ? Device::opencl : Device::reference;
  Model model = placed(load(path), "middle", {other});
  expect_right(compile(std::move(model)));
}

/// Any bits at all must come back: a NaN's payload, and a subnormal number.
TEST(Unpacking, GivesBackEachBit) {
  std::mt19937_64 random(2);
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i32}) {
    for (const bool is_transposed : {false, true}) {
      Array weight = Array::allocate(dtype, {131, 131});
      for (auto& byte : std::span(static_cast<std::uint8_t*>(weight.data()), weight.bytes())) {
        byte = static_cast<std::uint8_t>(random());
      }
      const ir::Value x = ir::parameter("x", {dtype, {5, 131}});
      const ir::Value w = ir::constant(weight);
      const ir::Value y = ir::matmul(x, is_transposed ? ir::permute(w, {1, 0}) : w);
      const auto [stages, weights] = driver::compile_afresh({{x}, {y}});
      const driver::Packed packed = driver::Packer(stages.prepare, stages.routes).pack(weights, 0);

      ASSERT_EQ(stages.routes.unpackings.size(), 1) << to_string(dtype);
      const optimize::Unpacking& way = stages.routes.unpackings.front();
      const Array rebuilt = optimize::unpack(packed.at(way.packed), way.steps);
      ASSERT_EQ(rebuilt.bytes(), weight.bytes());
      EXPECT_EQ(std::memcmp(rebuilt.data(), weight.data(), weight.bytes()), 0) << to_string(dtype);
    }
  }
}

}  // namespace
}  // namespace plait
