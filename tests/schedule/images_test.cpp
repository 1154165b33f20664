// Random pools, convolutions of few channels, resizes and samplings against the interpreter. Their
// images are channels first or last, and large enough for several tiles and blocks.

#include <gtest/gtest.h>

#include "ir/windows.hpp"
#include "ops/images/combine_taps.hpp"
#include "ops/images/resample.hpp"
#include "ops/layers/window.hpp"
#include "support/comparison.hpp"
#include "support/random_graph.hpp"

namespace plait::test {
namespace {

class RandomImages : public testing::TestWithParam<int> {
 protected:
  using Value = ir::Value;

  std::int64_t from(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random_() % (most - least + 1));
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[from(0, std::ssize(choices) - 1)];
  }

  /// Extents of at least `least`, on `axes` axes. The last is the longest.
  Sizes extents(std::int64_t axes, std::int64_t least) {
    Sizes sizes;
    for (std::int64_t i = 1; i < axes; ++i) sizes.push_back(least + from(0, axes == 2 ? 24 : 5));
    sizes.push_back(least +
                    from(0, one_of({6, 40, axes == 3 ? 40 : 330 / static_cast<int>(axes)})));
    return sizes;
  }

  /// With the sizes of two runs, which are fixed for half of the seeds.
  TrialBuilder start(std::int64_t axes, std::int64_t least) {
    const Sizes first = extents(axes, least);
    return from(0, 1) == 0 ? TrialBuilder::fixed(first)
                           : TrialBuilder::symbolic({first, Sizes(axes, least)});
  }

  /// [batch, channels, spatial...], which lies in memory so or channels last.
  Value image(TrialBuilder& t, DType dtype, std::int64_t channels, std::int64_t axes) {
    ir::Shape shape = {from(1, 2)};
    for (std::int64_t i = 0; i < axes; ++i) shape.push_back(t.size(i));
    if (from(0, 3) == 0) {
      return ops::channels_first(t.input(dtype, ir::joined(shape, {channels}), spiked));
    }
    shape.insert(shape.begin() + 1, channels);
    return t.input(dtype, shape, spiked);
  }

  /// Its span is at most `longest`.
  ir::Window window(std::int64_t axes, std::int64_t longest) {
    ir::Window window;
    for (std::int64_t i = 0; i < axes; ++i) {
      const std::int64_t dilation = one_of({1, 1, 1, 2});
      const std::int64_t kernel = from(1, (longest - 1) / dilation + 1);
      window.push_back(
          {kernel, one_of({1, 1, 1, 2, 2, 3, 4, 6}), from(0, kernel), from(0, kernel), dilation});
    }
    return window;
  }

  std::int64_t longest_span(std::int64_t axes) {
    return from(0, 1) == 0 || axes == 3 ? 3 : (axes == 2 ? 10 : 90);
  }

  /// All values are small whole numbers, so the order of a sum changes nothing.
  void expect_agreement(TrialBuilder& t, const Value& y) {
    t.result(from(0, 3) == 0 ? ops::channels_last(y) : y);
    std::vector<Variant> variants = ir::joined({for_host()}, for_other_targets());
    Comparison(t.finish()).expect_agreement(variants[GetParam() % variants.size()]);
  }

 private:
  Random random_{static_cast<std::uint64_t>(GetParam())};
};

TEST_P(RandomImages, ArePooledAsByTheInterpreter) {
  const std::int64_t axes = from(1, 3);
  const std::int64_t span = longest_span(axes);
  TrialBuilder t = start(axes, span);
  const DType dtype = one_of({DType::f32, DType::f32, DType::f16, DType::f64, DType::i8});
  const Value x = ops::channels_last(image(t, dtype, one_of({1, 3, 17}), axes));
  ir::Window op = window(axes, span);
  if (from(0, 5) == 0) op.assign(axes, {span, span});
  const Value y = ir::make(ir::Pool{one_of({BinaryOp::max, BinaryOp::add}), op}, {x});
  expect_agreement(t, ops::channels_first(y));
}

TEST_P(RandomImages, AreFilteredAsByTheInterpreter) {
  const std::int64_t axes = from(1, 3);
  const std::int64_t span = longest_span(axes);
  TrialBuilder t = start(axes, span);
  const DType dtype = one_of({DType::f32, DType::f32, DType::f16, DType::f64});
  const ir::Conv op = {window(axes, span), one_of({1, 1, 3})};
  const std::int64_t depth = one_of({1, 1, 3});
  const std::int64_t features = op.groups * one_of({1, 1, 2, 4});
  ir::Shape kernel;
  for (const ir::WindowAxis& axis : op.window) kernel.push_back(axis.kernel);
  const Value x = ops::channels_last(image(t, dtype, op.groups * depth, axes));
  const Value y = ir::make(op, {x, t.weights(dtype, ir::joined(kernel, {depth, features}))});
  expect_agreement(t, ops::channels_first(y + t.weights(dtype, {features})));
}

TEST_P(RandomImages, GiveTheGradientOfDepthwiseWeights) {
  const std::int64_t axes = from(1, 2);
  TrialBuilder t = start(axes, 3);
  const ir::Conv op = {window(axes, 3), one_of({2, 5, 20})};
  const Value x = ops::channels_last(image(t, DType::f32, op.groups, axes));
  ir::Shape shape = x.shape();
  for (int i = 0; i < axes; ++i) shape[i + 1] = op.window[i].output_extent(shape[i + 1]);
  shape.back() = op.groups * from(1, 2);
  expect_agreement(t, ir::conv_weight_transpose(x, t.input(DType::f32, shape), op));
}

TEST_P(RandomImages, GiveTheGradientOfDepthwiseWeightsOverManyBlocks) {
  const std::int64_t axes = from(1, 3);
  TrialBuilder t = start(axes, 9);
  const ir::Conv op = {window(axes, axes == 3 ? 3 : 7), one_of({3, 16, 40})};
  ir::Shape shape = {from(1, 3)};
  for (std::int64_t i = 0; i < axes; ++i) shape.push_back(t.size(i));
  const Value x = t.input(DType::f32, ir::joined(shape, {op.groups}), integers(-3, 3));
  for (int i = 0; i < axes; ++i) shape[i + 1] = op.window[i].output_extent(shape[i + 1]);
  const Value cotangent = t.input(DType::f32, ir::joined(shape, {op.groups}), integers(-3, 3));
  expect_agreement(t, ir::conv_weight_transpose(x, cotangent, op));
}

TEST_P(RandomImages, AreResampledAsByTheInterpreter) {
  const std::int64_t axes = from(1, 3);
  TrialBuilder t = start(axes, 1);
  const Value x = image(t, one_of({DType::f32, DType::f16}), one_of({1, 3, 9, 20}), axes);
  const bool blends = from(0, 3) > 0;
  std::vector<ops::Resampling> resamplings;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const ir::Shape shape = {blends ? one_of({1, 2, 2, 5}) : 1,
                             from(1, axis + 1 == x.rank() ? 150 : 9)};
    resamplings.push_back({axis, t.input(DType::i64, shape, integers(0, x.shape()[axis] - 1))});
    if (blends) resamplings.back().weights = t.input(DType::f32, shape, integers(0, 2));
  }
  expect_agreement(t, ops::resample(x, resamplings));
}

TEST_P(RandomImages, HaveTheirTapsCombinedAsByTheInterpreter) {
  const std::int64_t axes = from(1, 3);
  TrialBuilder t = start(axes, from(0, 1));
  const DType dtype = one_of({DType::f32, DType::f32, DType::f64});
  const Value x = image(t, dtype, one_of({1, 2, 3, 6, 21, 80}), axes);
  const ir::Shape points = {from(1, 3), from(1, 4), from(0, 1) == 0 ? t.size(axes - 1) : 7};
  std::vector<ops::TapTable> tables;
  for (int axis = 2; axis < x.rank(); ++axis) {
    ir::Shape shape = ir::joined({x.shape()[0], from(1, 3)}, points);
    if (axis > 2) shape[from(2, 4)] = 1;
    const Value positions = t.input(DType::i64, shape, integers(-1, x.shape()[axis]));
    tables.push_back(ops::unweighted(positions, dtype));
    if (from(0, 2) > 0) tables.back().weights = t.input(dtype, shape, integers(1, 3));
    if (from(0, 2) == 0)
      tables.back().counts = t.input(DType::i64, {shape[2]}, integers(0, shape[1]));
  }
  const BinaryOp op = one_of({BinaryOp::add, BinaryOp::max});
  expect_agreement(t, ops::channels_first(ops::combine_taps(op, ops::channels_last(x), tables)));
}

INSTANTIATE_TEST_SUITE_P(Compiled, RandomImages, testing::Range(0, seed_count(300) / 15));

}  // namespace
}  // namespace plait::test
