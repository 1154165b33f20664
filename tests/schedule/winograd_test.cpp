#include "ir/packed/winograd.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "driver/run/compiled_function.hpp"
#include "ir/build.hpp"
#include "ir/windows.hpp"
#include "ops/layers/activation.hpp"
#include "reference/interpreter.hpp"
#include "support/comparison.hpp"
#include "support/samples.hpp"

namespace plait::test {
namespace {

using Extents = std::vector<std::int64_t>;

struct Winograd : testing::Test {
  static constexpr double allowed_error = 2e-5;

  static ir::Conv padded_by(std::int64_t before, std::int64_t after, std::int64_t stride = 1) {
    const ir::WindowAxis axis = {.kernel = 3, .stride = stride, .before = before, .after = after};
    return {{axis, axis}};
  }

  ir::Value weights(std::int64_t channels, std::int64_t features) {
    return ir::constant(sample(DType::f32, {3, 3, channels, features}, reals(-1, 1), random));
  }

  /// Of the shape [`batch`, `spatial`..., `last`...].
  Array values(const Extents& spatial, const Extents& last,
               std::optional<std::int64_t> batch = std::nullopt) {
    const Extents first = batch ? Extents{*batch} : Extents{};
    return sample(DType::f32, ir::joined(first, ir::joined(spatial, last)), reals(-1, 1), random);
  }

  /// The side of the tiles that the convolution gets; 0 for the direct method.
  static std::int64_t side_chosen(const ir::Function& f, const driver::Options& options = {}) {
    const ir::Function prepared = driver::optimized_graph(f, options);
    for (const ir::NodePtr& node : prepared.nodes()) {
      if (ir::is_winograd_input({node, 0})) return ir::winograd_input_axis({node, 0}).side;
      if (!ir::is_winograd_output({node, 0})) continue;
      const ir::Tiling tiling = ir::WinogradLayer({node, 0}).tiling;
      return std::ranges::max(tiling, {}, &ir::TileAxis::side).side;
    }
    return 0;
  }

  static void expect_close(const Array& actual, const Array& expected) {
    double largest = 0;
    for (std::int64_t i = 0; i < expected.size(); ++i) {
      largest = std::max(largest, std::abs(element(expected, i).to_double()));
    }
    EXPECT_EQ(difference(actual, expected, {.absolute = allowed_error * largest}), "");
  }

  Random random;
};

/// A window of each kind that has a tiling, on an image that its tiles overhang.
struct Layer {
  Extents image;
  Extents kernel;
  std::int64_t dilation = 1;

  [[nodiscard]] ir::Conv op() const {
    ir::Conv conv;
    for (const std::int64_t taps : kernel) {
      conv.window.push_back(
          {.kernel = taps, .before = taps / 2 * dilation, .after = 2, .dilation = dilation});
    }
    return conv;
  }
};

std::vector<Layer> layers() {
  return {{{7, 9}, {3, 3}}, {{13, 11}, {3, 3}, 2},  {{6, 7}, {5, 4}},
          {{6, 9}, {2, 2}}, {{4, 6, 7}, {3, 3, 3}}, {{45}, {3}, 3},
          {{61}, {11}, 2},  {{18, 3}, {7, 1}},      {{5, 13, 7}, {2, 3, 3}, 2}};
}

TEST_F(Winograd, HasBodiesThatMeanTheConvolution) {
  for (const Layer& layer : layers()) {
    SCOPED_TRACE(testing::PrintToString(layer.kernel));
    const Array image = values(layer.image, {3}, 2);
    const ir::Value x = ir::parameter("x", ir::constant(image).type());
    const ir::Value w = ir::constant(values(layer.kernel, {3, 2}));
    const Array expected = reference::interpret({{x}, {ir::make(layer.op(), {x, w})}}, {image})[0];
    const std::vector<ir::Tiling> tilings = winograd_tilings(layer.op());
    ASSERT_FALSE(tilings.empty());
    for (const ir::Tiling& tiling : tilings) {
      for (const bool is_stored : {false, true}) {
        const ir::Value y = winograd_convolution(layer.op(), x, w, tiling, is_stored);
        expect_close(reference::interpret({{x}, {y}}, {image})[0], expected);
      }
    }
  }
}

TEST_F(Winograd, MatchesTheDirectMethodAtAllSizesWithTheSameBitsOnAnyThreads) {
  const ir::Shape shape = {sym::Symbol::extent("n", 1), sym::Symbol::extent("h"),
                           sym::Symbol::extent("w"), 35};
  const ir::Value x = ir::parameter("x", {DType::f32, shape});
  const ir::Value given = ir::parameter("w", {DType::f32, {3, 3, 35, 43}});
  const ir::Value same = ir::make(padded_by(1, 1), {x, weights(35, 35)});
  const ir::Function f({x, given}, {ops::relu(same + x),
                                    permute(ir::make(padded_by(2, 1), {x, given}), {0, 3, 1, 2}),
                                    ir::make(padded_by(-1, 3), {x, weights(35, 64)})});
  ASSERT_EQ(side_chosen(f), 4);
  const driver::CompiledFunction compiled(f);
  for (const Extents& extents :
       {Extents{2, 9, 14, 35}, Extents{1, 1, 1, 35}, Extents{0, 4, 4, 35}, Extents{1, 0, 3, 35}}) {
    const std::vector<Array> arguments = {sample(DType::f32, extents, reals(-1, 1), random),
                                          sample(DType::f32, {3, 3, 35, 43}, reals(-1, 1), random)};
    const std::vector<Array> expected = reference::interpret(f, arguments);
    const std::vector<Array> alone = compiled.run(arguments, 1);
    const std::vector<Array> shared = compiled.run(arguments, 3);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      expect_close(alone[i], expected[i]);
      EXPECT_EQ(difference(shared[i], alone[i]), "");
    }
  }
}

TEST_F(Winograd, TakesALargeImageInBandsWithNoMemoryForItsTiles) {
  const ir::Value x = ir::parameter("x", {DType::f32, {1, 70, 90, 16}});
  const ir::Function f({x}, {ir::make(padded_by(1, 1), {x, weights(16, 19)})});
  ASSERT_EQ(side_chosen(f), 4);
  const std::string loops = to_string(driver::lower(f, {}));
  EXPECT_THAT(loops, testing::ContainsRegex("launch"));
  EXPECT_THAT(loops, testing::Not(testing::ContainsRegex("launch.*launch")));
  const std::vector<Array> image = {values({70, 90}, {16}, 1)};
  expect_close(driver::CompiledFunction(f).run(image, 2)[0], reference::interpret(f, image)[0]);
}

TEST_F(Winograd, GivesTheGradientOfTheWeights) {
  const ir::Shape shape = {sym::Symbol::extent("n"), 9, 14, 35};
  const ir::Value x = ir::parameter("x", {DType::f32, shape});
  const ir::Value cotangent = ir::parameter("g", {DType::f32, {shape[0], 10, 15, 33}});
  const ir::Function f({x, cotangent}, {conv_weight_transpose(x, cotangent, padded_by(2, 1))});
  ASSERT_EQ(side_chosen(f), 4);
  EXPECT_EQ(side_chosen({{x, cotangent},
                         {conv_weight_transpose(x, slice(slice(cotangent, 1, 0, 5), 2, 0, 8),
                                                padded_by(2, 1, 2))}}),
            0);
  const driver::CompiledFunction compiled(f);
  for (const std::int64_t n : {3, 0}) {
    const std::vector<Array> arguments = {
        sample(DType::f32, {n, 9, 14, 35}, reals(-1, 1), random),
        sample(DType::f32, {n, 10, 15, 33}, reals(-1, 1), random)};
    expect_close(compiled.run(arguments, 2)[0], reference::interpret(f, arguments)[0]);
  }
}

/// Each output must be as accurate as its own terms allow, whatever the rest of the image holds.
struct WinogradGuard : Winograd {
  static constexpr std::int64_t channels = 35;
  static constexpr double allowed_share = 2e-5;
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  static constexpr float nan = std::numeric_limits<float>::quiet_NaN();

  static std::span<float> floats_of(Array& x) {
    return {static_cast<float*>(x.data()), static_cast<std::size_t>(x.size())};
  }

  static std::span<float> pixel_of(Array& x, std::int64_t row, std::int64_t column) {
    const std::int64_t depth = x.shape()[3];
    return floats_of(x).subspan((row * x.shape()[2] + column) * depth, depth);
  }

  Array image(std::int64_t extent, std::int64_t depth = channels) {
    return sample(DType::f32, {2, extent, extent, depth}, reals(-1, 1), random);
  }

  /// `f` is a sum of products of its two arguments.
  static void expect_accurate(const ir::Function& f, const driver::CompiledFunction& compiled,
                              std::vector<Array> arguments) {
    const Array actual = compiled.run(arguments, 1)[0];
    EXPECT_EQ(difference(compiled.run(arguments, 3)[0], actual), "");
    const std::vector<float> expected = reference::interpret(f, arguments)[0].to_vector<float>();
    for (Array& x : arguments) {
      x = x.copy();
      for (float& value : floats_of(x)) value = std::abs(value);
    }
    const std::vector<float> scales = reference::interpret(f, arguments)[0].to_vector<float>();
    const std::vector<float> values = actual.to_vector<float>();
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::isfinite(expected[i])) {
        ASSERT_NEAR(values[i], expected[i], allowed_share * scales[i]) << "element " << i;
      } else {
        ASSERT_THAT(values[i], testing::NanSensitiveFloatEq(expected[i])) << "element " << i;
      }
    }
  }
};

TEST_F(WinogradGuard, KeepsEachPixelToItsOwnWindows) {
  for (const auto& [side, height] : {std::pair{2, 2}, {4, 7}}) {
    const ir::Value x =
        ir::parameter("x", {DType::f32, {sym::Symbol::extent("n"), height, 19, 67}});
    const ir::Value w = ir::parameter("w", {DType::f32, {3, 3, 67, 69}});
    const ir::Function f({x, w}, {ir::make(padded_by(1, 1), {x, w})});
    ASSERT_EQ(side_chosen(f), side);
    Array odd = sample(DType::f32, {2, height, 19, 67}, reals(-1, 1), random);
    pixel_of(odd, 0, 0)[66] = nan;
    pixel_of(odd, 1, 18)[0] = -infinity;
    pixel_of(odd, 1, 9)[17] = 1e7F;
    pixel_of(odd, height + 1, 4)[1] = 3e37F;
    const Array kernel = sample(DType::f32, {3, 3, 67, 69}, reals(-1, 1), random);
    for (Variant variant : ir::joined({for_host()}, for_other_targets())) {
      SCOPED_TRACE(variant.name);
      variant.options.precise = false;
      expect_accurate(f, driver::CompiledFunction(f, variant.options), {odd, kernel});
    }
  }
}

TEST_F(WinogradGuard, ServesEveryTiling) {
  for (const Layer& layer : layers()) {
    SCOPED_TRACE(testing::PrintToString(layer.kernel));
    const Array kernel = values(layer.kernel, {57, 67});
    ir::Shape shape = {sym::Symbol::extent("n", 256), sym::Symbol::extent("first", 1024)};
    for (const std::int64_t extent : ir::rest_of(layer.image, 1)) shape.emplace_back(extent);
    const ir::Value x = ir::parameter("x", {DType::f32, ir::joined(shape, {57})});
    const ir::Value w = ir::parameter("w", ir::constant(kernel).type());
    const ir::Function f({x, w}, {ir::make(layer.op(), {x, w})});
    ASSERT_NE(side_chosen(f), 0);

    Array odd = values(layer.image, {57}, 2);
    const std::span<float> floats = floats_of(odd);
    floats[0] = nan;
    floats[floats.size() / 3] = 1e7F;
    floats[floats.size() / 2 - 1] = -infinity;
    std::ranges::fill(floats.last(floats.size() / 4), 0);
    expect_accurate(f, driver::CompiledFunction(f), {odd, kernel});
  }
}

/// Only Winograd's method lets a pixel change the rounding of an output whose window lacks it.
TEST_F(WinogradGuard, LeavesEvenTilesAloneEvenWhereTheyHangOverTheImage) {
  const ir::Symbol extent = sym::Symbol::extent("extent");
  const ir::Value x = ir::parameter("x", {DType::f32, {2, extent, 15, channels}});
  const ir::Function f({x}, {ir::make(padded_by(1, 1), {x, weights(channels, 64)})});
  const ir::Value turned = permute(x, {0, 2, 1, 3});
  const ir::Function g(
      {x}, {permute(ir::make(padded_by(1, 1), {turned, weights(channels, 64)}), {0, 2, 1, 3})});
  for (const ir::Function& layer : {f, g}) {
    ASSERT_EQ(side_chosen(layer), 4);
    const driver::CompiledFunction compiled(layer);
    for (const std::int64_t last : {12, 13, 14, 15}) {
      Array even = sample(DType::f32, {2, last + 1, 15, channels}, reals(-1, 1), random);
      Array before = compiled.run({even})[0];
      pixel_of(even, last, 12)[0] += 1;
      Array after = compiled.run({even})[0];
      EXPECT_FALSE(std::ranges::equal(pixel_of(before, last, 14), pixel_of(after, last, 14)));
    }
  }
}

TEST_F(WinogradGuard, GivesZeroForZerosAndDoesNotOverflow) {
  const ir::Value x = ir::parameter("x", {DType::f32, {2, 23, 23, channels}});
  const ir::Value w = ir::parameter("w", {DType::f32, {3, 3, channels, 64}});
  const ir::Function f({x, w}, {ir::make(padded_by(1, 1), {x, w})});
  ASSERT_EQ(side_chosen(f), 4);
  const driver::CompiledFunction compiled(f);
  Array kernel = sample(DType::f32, {3, 3, channels, 64}, reals(-1, 1), random);
  for (float& value : floats_of(kernel)) value /= 1000;  // So that the huge sums below fit.

  Array holed = image(23);
  for (int i = 0; i < 9; ++i) std::ranges::fill(pixel_of(holed, 5 + i / 3, 9 + i % 3), 0);
  expect_accurate(f, compiled, {holed, kernel});

  Array huge = image(23);
  for (float& value : floats_of(huge)) value *= 1e38F;
  expect_accurate(f, compiled, {huge, kernel});

  floats_of(kernel)[7] = infinity;
  expect_accurate(f, compiled, {holed, kernel});
}

TEST_F(WinogradGuard, KeepsWhatTheLossIgnoresOutOfTheGradient) {
  const ir::Shape shape = {sym::Symbol::extent("n"), 12, 12, channels};
  const ir::Value x = ir::parameter("x", {DType::f32, shape});
  const ir::Value g = ir::parameter("g", {DType::f32, shape});
  const ir::Function f({x, g}, {conv_weight_transpose(x, g, padded_by(1, 1))});
  ASSERT_EQ(side_chosen(f), 4);
  const driver::CompiledFunction compiled(f);
  Array inputs = image(12);
  Array cotangent = image(12);
  for (int i = 0; i < 9; ++i) std::ranges::fill(pixel_of(cotangent, 4 + i / 3, 5 + i % 3), 0);
  std::ranges::fill(pixel_of(inputs, 5, 6), -1e9F);
  expect_accurate(f, compiled, {inputs, cotangent});

  inputs = image(12);
  pixel_of(inputs, 0, 0)[3] = infinity;
  expect_accurate(f, compiled, {inputs, cotangent});
}

TEST_F(Winograd, IsChosenByCostAndNeverWhenPrecise) {
  const auto layer = [&](std::int64_t extent, std::int64_t channels, std::int64_t stride = 1) {
    const ir::Value x = ir::parameter("x", {DType::f32, {1, extent, extent, channels}});
    return ir::Function({x}, {ir::make(padded_by(1, 1, stride), {x, weights(channels, 128)})});
  };
  EXPECT_EQ(side_chosen(layer(28, 128)), 4);
  EXPECT_EQ(side_chosen(layer(7, 256)), 2);
  EXPECT_EQ(side_chosen(layer(2, 128)), 0);
  EXPECT_EQ(side_chosen(layer(28, 3)), 0);
  EXPECT_EQ(side_chosen(layer(28, 128, 2)), 0);
  EXPECT_EQ(side_chosen(layer(28, 128), {.precise = true}), 0);

  const ir::Function small = layer(7, 256);
  const std::vector<Array> image = {sample(DType::f32, {1, 7, 7, 256}, reals(-1, 1), random)};
  expect_close(driver::CompiledFunction(small).run(image)[0],
               reference::interpret(small, image)[0]);
}

}  // namespace
}  // namespace plait::test
