// Tensors of GGUF files, which stay narrow however they reach a program.

#include <cmath>

#include "backend/llvm/backend.hpp"
#include "support/gguf_file.hpp"
#include "support/temporary_folder.hpp"
#include "target/integer_dots.hpp"
#include "tensor/fixture.hpp"
#include "tensor/lazy/history.hpp"

namespace plait::tensor_test {
namespace {

struct NarrowTensors : On<Device::cpu> {
  static constexpr Axis input{"input"}, output{"output"};
  /// At 4 bits, enough bytes to be packed ahead.
  static constexpr int outputs = 1030, inputs = 512;
  static constexpr std::uint32_t f16_type = 1, q4_0_type = 2, q5_0_type = 6, q4_k_type = 12;

  [[nodiscard]] Tensor loaded(std::uint32_t type, unsigned seed = 0) const {
    const std::string file = test::gguf_with("w", {outputs, inputs}, type, seed);
    return named(load_gguf(folder.write("w.gguf", file)).tensors.at("w"), {output, input});
  }
  static Tensor widened(const Tensor& w) { return Tensor::from(w.to_array(), w.axes()); }
  static bool is_wide(const Tensor& w) { return tensor::cell_of(w)->value != nullptr; }
  static Tensor layer(const Tensor& x, const Tensor& w) { return contract(x, w, input); }
  static Tensor activations(int count) {
    Floats values(static_cast<std::size_t>(count) * inputs);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
    return Tensor::from(values, {batch(count), input(inputs)});
  }

  /// The error of the product `y`, as a share of its norm.
  static double error_in(const Tensor& y, const Tensor& x, const Tensor& w) {
    const Floats found = floats(y), left = floats(x), right = floats(w);
    double error = 0, norm = 0;
    for (std::size_t i = 0; i < found.size(); i += 7) {
      double sum = 0;
      for (std::size_t k = 0; k < inputs; ++k) {
        sum += double{left[i / outputs * inputs + k]} * right[i % outputs * inputs + k];
      }
      error += std::pow(found[i] - sum, 2);
      norm += sum * sum;
    }
    return std::sqrt(error / norm);
  }

  TemporaryFolder folder;
};

struct NarrowTensorsOfType : NarrowTensors, testing::WithParamInterface<std::uint32_t> {};

TEST_P(NarrowTensorsOfType, TakeTheQuantizedKernelsWhenLazyCapturedOrArguments) {
  const Tensor w = loaded(GetParam());
  const std::string panels =
      "from_" + std::string(gguf::tensor_type(GetParam()).format) + "_panels";
  const auto by_captured = [&](const Tensor& x) { return layer(x, w); };
  EXPECT_THAT(show(trace(by_captured, activations(2)), Stage::optimized),
              testing::HasSubstr(panels));

  for (const bool fast : {false, true}) {
    set_tensor_options({.fast = fast});
    const auto captured = jit(by_captured, {.dynamic = {batch}});
    const auto passed = jit(layer, {.dynamic = {batch}});
    for (const int count : {9, 1, 3}) {
      const Tensor x = activations(count);
      const Tensor y = captured(x);
      const double error = error_in(y, x, w);
      EXPECT_LT(error, fast ? 2e-2 : 1e-5);
      EXPECT_EQ(floats(passed(x, w)), floats(y));
      if (!fast || integer_dots(backend::host_target()).code_bits < 8) continue;
      // Only the quantized kernel rounds the activations to 8 bits.
      EXPECT_GT(error, 1e-3);
      if (count == 1) {
        EXPECT_EQ(floats(layer(x, w)), floats(y));
      }
    }
  }
  const Tensor tokens = Tensor::from<std::int64_t>({1029, 0, 5}, {batch(3)});
  const auto look_up = [](const Tensor& table, const Tensor& at) {
    return gather(table, at, output);
  };
  EXPECT_EQ(floats(jit(look_up)(w, tokens)), floats(look_up(widened(w), tokens)));
  const auto has_wide_table = [&](const Tensor& table) {
    const Model model = trace([&](const Tensor& at) { return look_up(table, at); }, tokens);
    return show(model, Stage::optimized).find("f32[1030") != std::string::npos;
  };
  EXPECT_FALSE(has_wide_table(w));
  EXPECT_TRUE(has_wide_table(widened(w)));
  EXPECT_FALSE(is_wide(w));
}

INSTANTIATE_TEST_SUITE_P(Gguf, NarrowTensorsOfType, testing::Values(2, 3, 6, 7, 8, 12, 13, 14),
                         [](const auto& type) {
                           return std::string(gguf::tensor_type(type.param).name);
                         });

TEST_F(NarrowTensors, StayNarrowWhenTheyAreMovedJoinedEvaluatedOrRead) {
  for (const std::uint32_t type : {f16_type, q5_0_type}) {
    const Tensor a = loaded(type), b = loaded(type, 1);
    const auto moved = [](const Tensor& x, const Tensor& y) {
      return permute(concat({x, slice(y, output, 6, 70)}, output), {input, output});
    };
    const Tensor both = moved(a, b);
    const Tensor doubled = both * 2;
    evaluate({both, doubled});
    EXPECT_EQ(floats(both), floats(moved(widened(a), widened(b))));
    EXPECT_FALSE(is_wide(a) || is_wide(b) || is_wide(both));
    EXPECT_TRUE(is_wide(doubled));
  }
}

TEST_F(NarrowTensors, JoinedOnesMultiplyAsTheirPiecesDo) {
  set_tensor_options({.fast = true});
  const Tensor a = loaded(q5_0_type), b = loaded(q5_0_type, 1), x = activations(3);
  EXPECT_EQ(floats(jit(layer)(x, concat({a, b}, output))),
            floats(concat({layer(x, a), layer(x, b)}, output)));
}

TEST_F(NarrowTensors, ArgumentsCompileOnceForEachTypeAndArePackedAtOnce) {
  const auto f = jit(layer);
  const Tensor x = activations(2);
  for (const auto& [w, compilations] :
       {std::pair{loaded(q4_0_type), 1}, {loaded(q4_0_type, 1), 0}, {loaded(q4_k_type), 1}}) {
    new_compilations();
    const Tensor y = f(x, w);
    EXPECT_EQ(floats(f(x, w)), floats(y));
    EXPECT_EQ(new_compilations(), compilations);
    EXPECT_LT(error_in(y, x, w), 1e-5);
  }
}

TEST_F(NarrowTensors, MayBeGivenUpHaveADynamicAxisOrBeUsedInALoop) {
  const Tensor x = activations(2), w = loaded(q4_0_type);
  EXPECT_LT(error_in(jit(layer, {.dynamic = {output}})(x, loaded(q4_0_type)), x, w), 1e-5);
  EXPECT_EQ(floats(jit([](const Tensor& v) { return -v; })(loaded(q4_0_type))), floats(-w));

  const auto twice = [](const Tensor& rows, const Tensor& v) {
    using Carried = std::pair<Tensor, Tensor>;
    const auto step = [&](const Carried& c) {
      return Carried{c.first + 1, c.second + layer(rows * c.first, v)};
    };
    const Carried start = {scalar(0), zeros({batch(2), output(outputs)})};
    return while_loop([](const Carried& c) { return c.first < 2; }, step, start).second;
  };
  set_tensor_options({.fast = true});
  EXPECT_EQ(floats(jit(twice)(x, w)), floats(layer(x, w)));
}

TEST_F(NarrowTensors, HaveTheGradientsOfTheirValues) {
  const Tensor x = activations(2), w = loaded(q5_0_type);
  const auto loss = [](const std::pair<Tensor, Tensor>& both) {
    return sum(slice(layer(both.first, both.second), output, 3, 4));
  };
  const auto gradient = jit(grad(loss));
  const auto [dx, dw] = gradient(std::pair{x, w});
  const auto [wide_dx, wide_dw] = gradient(std::pair{x, widened(w)});
  EXPECT_EQ(floats(dx), floats(wide_dx));
  EXPECT_EQ(floats(dw), floats(wide_dw));
  EXPECT_FALSE(is_wide(w));
}

TEST_F(NarrowTensors, AreSavedNarrowInTheLowestVersionThatHasTheirFormat) {
  const Tensor x = activations(2);
  for (const auto& [type, version] : {std::pair{q4_k_type, "3"}, {q5_0_type, "4"}}) {
    const Tensor w = loaded(type);
    save(folder / "m.plait", trace([&](const Tensor& rows) { return layer(rows, w); }, x));
    EXPECT_LT(folder.read("m.plait").size(), outputs * inputs * 3 / 4);
    EXPECT_THAT(folder.read("m.plait").substr(0, 50),
                testing::HasSubstr(std::string(R"(version\":)") + version));
    EXPECT_LT(error_in(call(load(folder / "m.plait"), {x})[0], x, w), 1e-5);
  }
}

}  // namespace
}  // namespace plait::tensor_test
