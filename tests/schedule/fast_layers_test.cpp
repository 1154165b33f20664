// Whole layers under `fast`: which products take i16, and which kernels round their operands.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/decomposable/dequantize.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "ir/windows.hpp"
#include "schedule/schedule.hpp"
#include "support/comparison.hpp"

namespace plait::test {
namespace {

using enum DType;
using ir::Expr;
using ir::Shape;
using ir::Value;
using testing::Each;
using testing::ElementsAre;
using testing::EndsWith;

struct FastLayers : testing::Test {
  Value input(const Shape& shape) { return t.input(f32, shape, reals(-1, 1)); }
  Value weights(const Shape& shape) { return t.weights(f32, shape, reals(-1, 1)); }
  Value linear(const Value& x, std::int64_t features) {
    return matmul(x, weights({x.shape().back(), features}));
  }
  Value conv(const Value& x, const ir::Window& window, std::int64_t features,
             std::int64_t groups = 1) {
    Shape shape;
    for (const ir::WindowAxis& axis : window) shape.push_back(axis.kernel);
    return ir::make(
        ir::Conv{window, groups},
        {x, weights(ir::joined(shape, {floor_div(x.shape().back(), groups), features}))});
  }
  static Value relu(const Value& x) { return binary(BinaryOp::max, x, like(x, 0)); }
  static Value normalized(const Value& x) {
    const Value centred = x - mean(x, {x.rank() - 1}, true);
    return centred / unary(UnaryOp::sqrt, mean(centred * centred, {x.rank() - 1}, true));
  }
  /// `x^T @ dy`, over all the axes but the last.
  static Value weight_gradient(const Value& x, const Value& dy) {
    const ir::AxisList rows = ir::axis_range(0, x.rank() - 1);
    return ir::make(ir::Contract{{}, {}, rows, rows}, {x, dy});
  }
  void result(const Value& y) { t.result(y, {.of_largest = 1e-3}); }

  /// Holds the two widths of x86 against the interpreter.
  ir::Function agreed() {
    const Trial trial = t.finish();
    const Comparison comparison(trial);
    for (Variant& variant : for_every_dot_product()) {
      if (variant.name != "AVX-512 VNNI" && variant.name != "AVX2") continue;
      variant.options.target.level2_bytes = options.target.level2_bytes;
      comparison.expect_agreement(variant);
    }
    return trial.function;
  }

  /// The size of each product's blocks; 0 for f32.
  [[nodiscard]] std::vector<std::int64_t> blocks_in(const ir::Function& f) const {
    std::vector<std::int64_t> sizes;
    add_blocks(driver::optimized_graph(f, options), sizes);
    return sizes;
  }
  static void add_blocks(const ir::Function& f, std::vector<std::int64_t>& sizes) {
    for (const ir::NodePtr& node : f.nodes()) {
      if (is_product(*node)) {
        const Value& left = node->operands().front();
        sizes.push_back(is_from_rounded_blocks(left) ? block_size_of(left) : 0);
      } else if (is_control_flow(node->op())) {
        for (const auto& [name, region] : regions_of(node->op())) add_blocks(*region, sizes);
      }
    }
  }

  [[nodiscard]] std::vector<std::string> kernels_of(const ir::Function& f) const {
    std::vector<std::string> names;
    for (const auto& site :
         schedule::schedule(driver::optimized_graph(f, options), {options.target}).sites) {
      names.push_back(site.name);
    }
    return names;
  }

  static constexpr std::int64_t in_f32 = 0;
  driver::Options options = {.target = avx512_target(), .fast = true};
  TrialBuilder t = TrialBuilder::symbolic({{13}, {1}, {0}});
};

TEST_F(FastLayers, ProductsAndNormsRoundTheirOwnResults) {
  const Value x = normalized(input({t.size(0), 256}));
  const Value hidden = relu(linear(relu(linear(x, 576)), 160));
  result(linear(hidden, 256) + x);
  EXPECT_THAT(kernels_of(agreed()),
              ElementsAre(EndsWith("sqrt+div+round_blocks"), "contract+max+round_blocks",
                          "contract+max+round_blocks", "contract+add"));
}

TEST_F(FastLayers, AnOperandIsRoundedOnceForAllItsReaders) {
  const Value x = input({t.size(0), 1, 3, 128});
  result(conv(x, {{}, {}}, 96));
  result(conv(x, {{}, {.stride = 2}}, 128));
  EXPECT_THAT(kernels_of(agreed()), ElementsAre("round_blocks", "conv", "conv"));
}

TEST_F(FastLayers, BlocksThatNoTaskHoldsWholeAreRoundedApart) {
  const Value y = linear(input({t.size(0), 2, 128}), 128);
  result(linear(reshape(permute(y, {0, 2, 1}), {t.size(0), 256}), 2000));
  // A norm down the columns has its rows across the blocks.
  const Value x = input({128, 128});
  result(linear(x / reduce(BinaryOp::add, x * x, {0}, true), 400));
  EXPECT_THAT(blocks_in(agreed()), Each(128));
}

TEST_F(FastLayers, AnyKIsCutIntoBlocks) {
  for (const std::int64_t k : {33, 192, 300, 576, 1031}) result(linear(input({t.size(0), k}), 300));
  EXPECT_THAT(blocks_in(agreed()), ElementsAre(40, 96, 104, 96, 80));
}

TEST_F(FastLayers, ConvolutionsHaveABlockForTheChannelsOfEachPixel) {
  const ir::WindowAxis strided = {.kernel = 3, .stride = 2, .before = 1, .after = 2};
  const ir::WindowAxis dilated = {.kernel = 5, .before = 4, .after = 4, .dilation = 2};
  result(conv(input({t.size(0), 9, 9, 256}), {strided, strided}, 70));
  result(conv(relu(conv(input({1, t.size(0), 96}), {dilated}, 128, 2)), {dilated}, 64));
  result(conv(input({t.size(0), 9, 100}), {strided}, 128, 2));
  EXPECT_THAT(blocks_in(agreed()), ElementsAre(128, 48, 128, 56));
}

TEST_F(FastLayers, WinogradsKernelRoundsItsOwnPoints) {
  const ir::WindowAxis same = {.kernel = 3, .before = 1, .after = 1};
  result(conv(input({1, 18, 17, 64}), {same, same}, 64));
  result(conv(input({1, 12, 16, 75}), {same, same}, 128));
  const ir::Function f = agreed();
  EXPECT_THAT(kernels_of(f), ElementsAre("winograd_output", "winograd_output"));
  EXPECT_THAT(blocks_in(f), ElementsAre(64, 80));
}

TEST_F(FastLayers, OtherWindowsGetWinogradsMethodOrI16ButNotBoth) {
  const ir::WindowAxis same = {.kernel = 3, .before = 1, .after = 1};
  result(conv(input({1, 8, 16, 16, 64}), {same, same, same}, 64));
  result(conv(input({1, 2000, 128}), {same}, 128));
  const ir::Function f = t.finish().function;
  EXPECT_EQ(std::ranges::count(kernels_of(f), "winograd_output"), 1);
  EXPECT_THAT(blocks_in(f), ElementsAre(in_f32, 128));
}

TEST_F(FastLayers, ABandOfCodesAndScalesIsPassedAlongAChain) {
  options.target.level2_bytes = 128 << 10;
  result(linear(relu(linear(input({701, 64}), 128)), 64));
  EXPECT_THAT(kernels_of(agreed()),
              ElementsAre("round_blocks > contract+max+round_blocks > contract"));
}

TEST_F(FastLayers, ARightOperandOfTheCallIsRoundedOnlyForManyRows) {
  options.target.level2_bytes = 1 << 20;
  result(matmul(input({2, 400, 130}), input({2, 130, 150})));
  result(matmul(input({16, 512}), input({512, 150})));
  const Expr k = t.size(0) * 20 + 1;
  result(matmul(input({400, k}), input({k, 150})));
  EXPECT_THAT(blocks_in(agreed()), ElementsAre(136, in_f32, 128));
}

TEST_F(FastLayers, AllThreeProductsOfALayerAreRounded) {
  const Value x = input({t.size(0), 19, 150});
  const Value dy = input({t.size(0), 19, 200});
  const Value w = input({150, 200});
  result(matmul(x, w));
  result(matmul(dy, permute(w, {1, 0})));
  result(weight_gradient(x, dy));
  EXPECT_THAT(blocks_in(agreed()), ElementsAre(152, 200, 128));
}

TEST_F(FastLayers, GradientsOfWeightsShareTheirRoundedInput) {
  const Value x = input({256, 128});
  result(weight_gradient(x, input({256, 128})));
  result(weight_gradient(x, input({256, 192})));
  EXPECT_THAT(kernels_of(agreed()),
              testing::UnorderedElementsAre("round_columns", "round_panels", "round_panels",
                                            "contract", "contract"));
}

TEST_F(FastLayers, StoredWeightsMeetALeftOperandThatLiesInColumns) {
  result(linear(permute(input({2, 100, 70}), {0, 2, 1}), 130));
  EXPECT_THAT(kernels_of(agreed()), ElementsAre("round_columns", "contract"));
}

TEST_F(FastLayers, TheGradientOfAConvolutionsWeightsHasBlocksOfPixels) {
  const auto add_gradient = [&](const Shape& image, const ir::Window& window) {
    const Value x = input(image);
    const Shape outputs = conv(x, window, 144).shape();
    result(conv_weight_transpose(x, input(outputs), ir::Conv{window}));
  };
  const ir::WindowAxis strided = {.kernel = 3, .stride = 2, .before = 1, .after = 1};
  add_gradient({t.size(0), 9, 8, 48}, {strided, strided});
  add_gradient({t.size(0), 7, 7, 136}, {{}, {.stride = 2}});
  add_gradient({3, 70, 45}, {{.kernel = 4, .before = 2, .dilation = 3}});
  const std::vector<std::string> kernels = kernels_of(agreed());
  EXPECT_EQ(std::ranges::count(kernels, "round_columns"), 3);
}

TEST_F(FastLayers, AConvolutionsWeightsAreRoundedInTheCall) {
  const ir::WindowAxis strided = {.kernel = 3, .stride = 2, .before = 1, .after = 1};
  const Value x = input({2, 16, 16, 100});
  result(ir::make(ir::Conv{{strided, strided}, 2}, {x, input({3, 3, 50, 150})}));
  result(
      ir::make(ir::Conv{{strided, strided}}, {x, permute(input({70, 100, 3, 3}), {2, 3, 1, 0})}));
  EXPECT_THAT(blocks_in(agreed()), ElementsAre(56, 104));
}

TEST_F(FastLayers, AStackOfSmallMatricesStaysInF32) {
  result(matmul(input({6, 128, 128}), input({6, 128, 128})));
  result(matmul(input({128, 128}), input({128, 768})));
  EXPECT_THAT(blocks_in(t.finish().function), ElementsAre(in_f32, 128));
}

TEST_F(FastLayers, ATrainingStepRoundsQuantizedWeightsToI16InTheCall) {
  const Value w =
      ir::make(ir::Dequantize{"u4", 128, 1, 32}, {t.weights(u8, {192, 64}), weights({192, 4})});
  const Value x = input({130, 128});
  const Value dy = input({130, 192});
  result(matmul(x, permute(w, {1, 0})));
  result(matmul(dy, w));
  result(weight_gradient(x, dy));
  EXPECT_EQ(std::ranges::count(kernels_of(agreed()), "round_panels"), 3);
}

TEST_F(FastLayers, WeightsOf16BitFloatsAreRoundedToo) {
  result(matmul(input({t.size(0), 128}), cast(t.weights(f16, {128, 96}, reals(-1, 1)), f32)));
  result(matmul(t.input(f64, {t.size(0), 128}), t.weights(f64, {128, 96})));
  EXPECT_THAT(blocks_in(agreed()), ElementsAre(128, in_f32));
}

TEST_F(FastLayers, NothingIsRoundedByDefault) {
  result(linear(input({t.size(0), 256}), 256));
  options.fast = false;
  EXPECT_THAT(blocks_in(t.finish().function), ElementsAre(in_f32));
}

TEST_F(FastLayers, ProductsThatWouldGainNothingStayInF32) {
  const ir::WindowAxis stem = {.kernel = 7, .stride = 2};
  result(conv(input({t.size(0), 15, 15, 3}), {stem, stem}, 64));
  result(linear(input({t.size(0), 512}), 16));
  result(linear(input({t.size(0), 8}), 2048));
  EXPECT_THAT(blocks_in(t.finish().function), Each(in_f32));
}

TEST_F(FastLayers, ANegligibleProductStaysInF32) {
  result(linear(linear(linear(input({t.size(0), 128}), 128), 4096), 512));
  EXPECT_THAT(blocks_in(t.finish().function), ElementsAre(in_f32, 128, 128));
}

TEST_F(FastLayers, TheLatentRowsOfAGeneratorStayInF32) {
  // Rows pass through a wide layer, and become `factor` times as many.
  const auto blocks_for = [&](std::int64_t factor, bool were_as_many) {
    const Value given = ir::parameter("", {f32, {were_as_many ? factor : 1, 4, 128}});
    const Value few = were_as_many ? mean(linear(given, 128), {0}, true) : given;
    const Value latent = linear(relu(linear(few, 1024)), 128);
    return blocks_in({{given}, {linear(relu(latent * weights({factor, 1, 128})), 128)}});
  };
  EXPECT_THAT(blocks_for(128, false), ElementsAre(in_f32, in_f32, 128));
  EXPECT_THAT(blocks_for(16, false), Each(128));
  // As in a U-Net.
  EXPECT_THAT(blocks_for(128, true), Each(128));
}

TEST_F(FastLayers, WhatIsRoundedToTheLengthOfAResultStaysInF32) {
  const auto length_from = [&](const Value& x) {
    return t.extent_from(cast(reduce(BinaryOp::add, x, {0, 1}), i64), 1000);
  };
  // Without the tanh each product would stay in f32 anyway, as one that is truncated.
  const auto scores = [&] { return unary(UnaryOp::tanh, linear(input({t.size(0), 128}), 128)); };
  result(linear(input({t.size(0), 128}), 128));
  t.result(ir::iota(length_from(unary(UnaryOp::ceil, scores()))));
  // A count does not shift what follows, and nor does a bound that no result has.
  t.result(
      ir::iota(length_from(cast(compare(CompareOp::less, scores(), ir::scalar(f32, 0)), i64))));
  t.result(reduce(BinaryOp::add, ir::iota(length_from(scores())), {0}));
  EXPECT_THAT(blocks_in(t.finish().function), testing::UnorderedElementsAre(in_f32, 128, 128, 128));
}

TEST_F(FastLayers, NoActivationOnTheWayToALengthIsApproximated) {
  const Value x = input({t.size(0), 300});
  const Value sigmoid = like(x, 1) / (like(x, 1) + unary(UnaryOp::exp, -x));
  const Value length = cast(reduce(BinaryOp::add, sigmoid, {0, 1}), i64);
  t.result(sigmoid);
  t.result(ir::iota(t.extent_from(length, 10'000)));
  const Trial trial = t.finish();
  const std::vector<Array> arguments = trial.arguments(trial.runs.front());
  const auto sigmoids = [&](const ir::Function& f, bool fast) {
    return driver::CompiledFunction(f, {.fast = fast}).run(arguments).front();
  };
  const Array exact = sigmoids(trial.function, false);
  EXPECT_EQ(difference(sigmoids(trial.function, true), exact), "");
  EXPECT_NE(difference(sigmoids({trial.function.parameters(), {sigmoid}}, true), exact), "");
}

TEST_F(FastLayers, ManyWinogradLayersGetShorterBlocks) {
  const auto chain_of = [&](int layers, bool trains_a_head = false) {
    const ir::WindowAxis same = {.kernel = 3, .before = 1, .after = 1};
    const Value image = ir::parameter("", {f32, {1, 32, 32, 128}});
    Value x = image;
    for (int i = 0; i < layers; ++i) x = conv(x, {same, same}, 128);
    const Value dy = ir::parameter("", x.type());
    return blocks_in({{image, dy}, {trains_a_head ? weight_gradient(x, dy) : x}});
  };
  EXPECT_THAT(chain_of(8), Each(128));
  EXPECT_THAT(chain_of(9), Each(64));
  EXPECT_THAT(chain_of(9, /*trains_a_head=*/true), Each(testing::Ge(128)));
  const std::vector<std::int64_t> sizes = chain_of(34);
  EXPECT_EQ(std::ranges::count(sizes, 32), 32);
  EXPECT_EQ(std::ranges::count(sizes, in_f32), 2);
}

}  // namespace
}  // namespace plait::test
