// Kernels that share a loop, a product or a buffer.

#include <gmock/gmock.h>

#include "ir/build.hpp"
#include "ir/windows.hpp"
#include "ops/layers/activation.hpp"
#include "support/comparison.hpp"

namespace plait::test {
namespace {

using ir::Value;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct Sharing : testing::Test {
  /// With so small a cache, small tensors are worth keeping in it.
  static Variant small_cache() {
    Variant variant = scheduled_for("a small cache", avx2_target());
    variant.options.target.level2_bytes = 16 << 10;
    return variant;
  }

  Value input(ir::Shape shape) { return t.input(DType::f32, std::move(shape)); }
  Value weights(ir::Shape shape) { return t.weights(DType::f32, std::move(shape)); }

  Value conv(const Value& x, int kernel, int features, int stride = 1, int groups = 1) {
    const ir::Window window(2, {kernel, stride, kernel / 2, kernel / 2});
    return ir::make(ir::Conv{window, groups},
                    {x, weights({kernel, kernel, floor_div(x.shape()[3], groups), features})});
  }

  /// Holds the results against the interpreter's, and gives the names of their launches.
  std::vector<std::string> checked_kernels(const std::vector<Value>& results) {
    TrialBuilder copy = t;
    for (const Value& result : results) copy.result(result);
    const Trial trial = copy.finish();
    const Variant variant = small_cache();
    Comparison(trial).expect_agreement(variant);
    const ir::Function prepared = driver::optimized_graph(trial.function, variant.options);
    std::vector<std::string> names;
    for (const auto& site : schedule::schedule(prepared, {variant.options.target}).sites) {
      names.push_back(site.name);
    }
    return names;
  }

  TrialBuilder t = TrialBuilder::symbolic({{2, 13, 11}, {1, 1, 1}, {0, 3, 3}, {1, 4, 0}});
  const Value image = input({t.size(0), t.size(1), t.size(2), 12});
};

TEST_F(Sharing, ADepthwiseConvolutionAndPointwiseOnesShareALoop) {
  for (const int stride : {1, 2}) {
    const Value deep = ops::relu(conv(image, 3, 12, stride, 12));
    EXPECT_THAT(checked_kernels({conv(conv(deep, 1, 20), 1, 9)}),
                ElementsAre("conv+max > conv > conv"));
  }
}

TEST_F(Sharing, AMapAndTheHalvesOfAnMlpShareALoop) {
  const Value scaled = image * input({t.size(0), 1, 1, 12});
  const Value hidden = ops::relu(matmul(scaled, weights({12, 35})));
  EXPECT_THAT(checked_kernels({matmul(hidden, weights({35, 12})) + image}),
              ElementsAre("mul > contract+max > contract+add"));
}

TEST_F(Sharing, LargeWeightsShareALoopOnlyIfThereAreSureToBeManyRows) {
  const auto mlp = [&](const Value& x) {
    return matmul(ops::relu(matmul(x, weights({12, 200}))), weights({200, 5}));
  };
  EXPECT_THAT(checked_kernels({mlp(input({t.size(0), 800, 12}))}),
              ElementsAre("contract+max > contract"));
  EXPECT_THAT(checked_kernels({mlp(image)}), ElementsAre("contract+max", "contract"));
}

TEST_F(Sharing, NoLoopIsSharedIfOtherRowsOrReadersNeedTheValue) {
  const Value hidden = ops::relu(matmul(image, weights({12, 8})));
  const Value next = matmul(hidden, weights({8, 8}));
  const Value turned = matmul(permute(hidden, {0, 2, 1, 3}), weights({8, 8}));
  for (const std::vector<Value>& results :
       {std::vector{next, hidden}, {next + hidden}, {turned}, {conv(hidden, 1, 8, 2)}}) {
    EXPECT_THAT(checked_kernels(results), Not(Contains(HasSubstr(">"))));
  }
}

TEST_F(Sharing, PartsOfAConcatAndOfAPadAreComputedInPlace) {
  const Value joined = ir::concat({ops::relu(conv(image, 1, 20)), conv(image, 1, 9), image}, 3);
  for (const Value& result : {joined, conv(joined, 3, 16)}) {
    const std::vector<std::string> kernels = checked_kernels({result});
    EXPECT_THAT(kernels, Not(Contains(HasSubstr("concat"))));
    EXPECT_THAT(kernels, Not(Contains(HasSubstr("pad"))));
  }
}

TEST_F(Sharing, ALargeImageIsPaddedInBandsThatOverlap) {
  const auto from_planes = [&](const ir::Shape& shape, DType dtype = DType::f32) {
    return move_axis(t.input(dtype, shape), 1, static_cast<int>(shape.size()) - 1);
  };
  const auto is_one_chain = ElementsAre(HasSubstr(" > conv"));
  const Value planes = from_planes({t.size(0), 6, 3 * t.size(1), t.size(2)});
  EXPECT_THAT(checked_kernels({permute(conv(planes, 3, 5, 2), {0, 3, 1, 2})}), is_one_chain);
  EXPECT_THAT(checked_kernels({conv(planes, 5, 10, 1, 2)}), is_one_chain);
  // So few features need no padded copy at all.
  EXPECT_THAT(checked_kernels({conv(planes, 5, 4, 1, 2)}), ElementsAre("window_on_planes+permute"));

  const ir::WindowAxis dilated = {.kernel = 3, .stride = 3, .before = 4, .dilation = 2};
  const Value signal = from_planes({3, 20, 700}, DType::f16);
  EXPECT_THAT(checked_kernels(
                  {ir::make(ir::Conv{{dilated}}, {cast(signal, DType::f32), weights({3, 20, 7})})}),
              is_one_chain);
  const Value volume = from_planes({2, 4, 19, 8, 9});
  EXPECT_THAT(checked_kernels({ir::make(ir::Conv{{dilated, {.kernel = 2}, dilated}},
                                        {volume, weights({3, 2, 3, 4, 8})})}),
              is_one_chain);
  EXPECT_THAT(checked_kernels({conv(from_planes({1, 6, 9, 9}), 3, 5, 2)}),
              ElementsAre("pad", "conv"));
}

TEST_F(Sharing, ConvolutionsOfOneImageShareItsPaddedCopy) {
  EXPECT_THAT(checked_kernels({conv(image, 3, 8), conv(image, 5, 16, 2)}),
              ElementsAre("pad", "conv", "conv"));
}

TEST_F(Sharing, AnExtentFromDataLeavesTheKernelsBeforeItAsTheyAre) {
  const Value joined = ir::concat({ops::relu(conv(image, 1, 20)), conv(image, 1, 9)}, 3);
  const Value hidden = ops::relu(conv(conv(joined, 3, 29, 1, 29), 1, 20));
  const Value scores = conv(hidden, 1, 9);
  const std::vector<std::string> alone = checked_kernels({scores});
  ASSERT_THAT(alone, Contains(HasSubstr(">")));
  ASSERT_THAT(alone, Not(Contains(HasSubstr("concat"))));

  // As NonZero finds its count.
  const Value is_positive = cast(compare(CompareOp::greater, scores, like(scores, 0)), DType::i64);
  const ir::Expr count = t.extent_from(reduce(BinaryOp::add, is_positive, {0, 1, 2, 3}), 9999);
  const std::vector<std::string> followed = checked_kernels({scores, ir::iota(count)});
  EXPECT_EQ(ir::first_of(followed, alone.size()), alone);
}

TEST_F(Sharing, KernelsWaitForTheExtentsThatTheyNeed) {
  const Value sum = reduce(BinaryOp::add, cast(conv(image, 1, 4), DType::i64), {0, 1, 2, 3});
  const ir::Expr count = t.extent_from(binary(BinaryOp::bit_and, sum, like(sum, 63)), 63);
  const Value rows = broadcast_to(input({12}), {count, 12});
  // Neither the first part nor the last result reads anything that follows from the extent.
  const Value joined =
      ir::concat({matmul(input({70, 12}), weights({12, 64})), matmul(rows, weights({12, 64}))}, 0);
  EXPECT_THAT(checked_kernels({permute(joined, {1, 0}), joined, -ir::from_extent(count)}),
              Not(Contains(HasSubstr("concat"))));
}

TEST_F(Sharing, APartWithAnotherUseIsCopied) {
  const Value part = conv(image, 1, 8);
  EXPECT_THAT(checked_kernels({ir::concat({part, part}, 1)}), Contains("concat"));
  const Value inner = ir::concat({conv(image, 1, 8), conv(image, 1, 8)}, 3);
  EXPECT_THAT(checked_kernels({inner, ir::concat({inner, conv(image, 1, 20)}, 3)}),
              Not(Contains("concat")));
}

TEST_F(Sharing, SiblingProductsBecomeOneUnlessTheyHaveEpilogues) {
  const Value x = input({t.size(1), 12});
  const auto sibling = [&](int columns) { return matmul(x, weights({12, columns})); };
  const auto summed = [](const Value& y) { return reduce(BinaryOp::add, y, {1}); };
  EXPECT_THAT(checked_kernels({summed(sibling(16) + weights({16})), summed(sibling(32)),
                               summed(weights({16}) + sibling(16))}),
              ElementsAre("contract+add", "reduce", "reduce", "reduce"));
  EXPECT_THAT(checked_kernels({ops::relu(sibling(16)), sibling(16), summed(sibling(16))}),
              Contains(HasSubstr("contract")).Times(3));
}

TEST_F(Sharing, AWeightGradientTransposesNoImage) {
  for (const int stride : {1, 2}) {
    const ir::Conv op = {ir::Window(2, {.kernel = 3, .stride = stride, .before = 1, .after = 1})};
    const Value cotangent = input(ir::make(op, {image, weights({3, 3, 12, 9})}).shape());
    EXPECT_THAT(checked_kernels({conv_weight_transpose(image, cotangent, op)}), Contains("pad"));
  }
}

}  // namespace
}  // namespace plait::test
