// Each way in which a map or a reduction walks through memory, against the interpreter, at the
// sizes that choose it and with tails on every side.

#include <gtest/gtest.h>

#include "ir/build.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/layers/rotary.hpp"
#include "ops/movement/padding.hpp"
#include "ops/movement/reshaping.hpp"
#include "support/comparison.hpp"

namespace plait::test {
namespace {

class Walks : public testing::TestWithParam<int> {
 protected:
  using Value = ir::Value;

  std::int64_t from(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random_() % (most - least + 1));
  }

  /// Each seed takes the next, so that a few seeds try all.
  template <class T>
  T in_turn(const std::vector<T>& choices) {
    return choices[GetParam() % choices.size()];
  }

  /// With symbols, it also runs at sizes below any square or vector.
  TrialBuilder start(const Sizes& sizes) {
    if (from(0, 2) > 0) return TrialBuilder::fixed(sizes);
    Sizes tiny;
    while (tiny.size() < sizes.size()) tiny.push_back(from(1, 5));
    return TrialBuilder::symbolic({sizes, tiny});
  }

  DType any_size() {
    return in_turn<DType>(
        {DType::f32, DType::u8, DType::f32, DType::f16, DType::f32, DType::i64, DType::boolean});
  }

  std::int64_t side() { return in_turn<std::int64_t>({2, 3, 4, 7, 10, 16, 33, 79, 80, 150, 5}); }

  void expect_agreement(TrialBuilder& t) {
    const std::vector<Variant> variants = ir::joined({for_host()}, for_other_targets());
    Comparison(t.finish()).expect_agreement(variants[from(0, std::ssize(variants) - 1)]);
  }

  Random random_ = Random(GetParam());
};

TEST_P(Walks, TransposeInTiles) {
  TrialBuilder t = start({from(60, 200)});
  const Value x = t.input(any_size(), {2, t.size(0), side()});
  t.result(permute(x, {0, 2, 1}));
  t.result(permute(t.input(x.dtype(), {side(), t.size(0)}), {1, 0}));
  expect_agreement(t);
}

TEST_P(Walks, StageWhatLiesTheOtherWay) {
  TrialBuilder t = start({from(60, 200), from(17, 90)});
  const Value x = t.input(DType::f32, {t.size(0), side()}, spiked);
  const Value y = t.input(DType::f32, {side(), t.size(0)}, spiked);
  const Value sum = permute(x, {1, 0}) + y;
  t.result(sum);
  t.result(permute(cast(sum, DType::f64), {1, 0}) * t.input(DType::f64, {side()}));
  const Value image = t.input(DType::f32, {side(), 3, t.size(1)});
  t.result(pad(permute(image, {1, 2, 0}), {1, 2, 0}, {1, 3, 0}, like(image, 7)));
  expect_agreement(t);
}

TEST_P(Walks, ShufflePixelsAndSmallStrides) {
  TrialBuilder t = start({from(20, 70)});
  const std::int64_t step = from(2, 4);
  const Value x = t.input(any_size(), {1, 2 * step * step, 3, t.size(0)});
  const Value wide = ops::depth_to_space(x, step, ops::BlockOrder::block_then_channel);
  t.result(wide);
  t.result(slice(wide, 3, step - 1, t.size(0), step));
  t.result(flip(x, 3));
  t.result(broadcast_to(unsqueeze(x, {4}), ir::joined(x.shape(), {step})));
  expect_agreement(t);
}

TEST_P(Walks, GiveEachPieceItsOwnLoop) {
  const bool is_long = from(0, 3) == 0;
  TrialBuilder t = start({is_long ? 2 : from(3, 40), is_long ? from(9000, 11000) : from(5, 70)});
  const std::int64_t inside = from(1, 3);
  const auto part = [&](const ir::Expr& length) {
    return t.input(DType::f32, {t.size(0), length, inside});
  };
  const Value x = part(t.size(1));
  const Value whole = ir::concat({part(side()), x, flip(x, 1), part(1)}, 1);
  t.result(ops::relu(whole));
  t.result(pad(x, {1, from(-1, 3), 0}, {0, side(), 0}, like(x, 5)));
  expect_agreement(t);
}

TEST_P(Walks, PadByRepeating) {
  TrialBuilder t = from(0, 1) == 0 ? TrialBuilder::fixed({from(3, 6), from(3, 40)})
                                   : TrialBuilder::symbolic({{5, 37}, {2, 2}});
  const Value x = t.input(DType::f32, {2, t.size(0), 3, t.size(1)});
  const auto repeat =
      in_turn<ops::Repeat>({ops::Repeat::edge, ops::Repeat::wrap, ops::Repeat::reflect});
  t.result(ops::pad_by_repeating(x, {0, from(0, 4), from(0, 1), from(0, 4)}, {0, 1, 0, from(0, 4)},
                                 repeat));
  expect_agreement(t);
}

TEST_P(Walks, RotateNeighbours) {
  TrialBuilder t = start({from(3, 20)});
  const std::int64_t half = side();
  const Value x = t.input(DType::f32, {1, 2, t.size(0), 2 * half + from(0, 1) * 6});
  const Value cosines = t.input(DType::f32, {1, t.size(0), half});
  t.result(ops::rotate_pairs(x, cosines, t.input(DType::f32, cosines.shape()), 2 * half,
                             from(0, 2) > 0));
  expect_agreement(t);
}

TEST_P(Walks, ReduceDownColumns) {
  TrialBuilder t = start({from(33, 70), from(0, 3) == 0 ? from(1030, 1100) : from(20, 150)});
  const Value x = t.input(in_turn<DType>({DType::f32, DType::i32, DType::f64, DType::f16}),
                          {2, t.size(0), t.size(1)}, spiked);
  t.result(reduce(BinaryOp::add, x, {1}));
  t.result(reduce(BinaryOp::max, x, {0, 1}) - reduce(BinaryOp::min, x, {0, 1}));
  t.result(ops::standardize(t.input(DType::f32, {t.size(0), t.size(1)}, reals(-1, 1)), {0}, 1e-5),
           {.of_largest = 1e-5});
  expect_agreement(t);
}

TEST_P(Walks, ReduceRowsOfAnyLength) {
  TrialBuilder t = start({from(70, 150), side()});
  const ir::Expr length = from(0, 1) == 0 ? t.size(1) : side();
  const Value x = t.input(DType::f32, {t.size(0), length}, {Fill::Kind::holed, -60, 60});
  t.result(ops::softmax(x, {1}), {.ulps = 16});
  t.result(ops::log_softmax(x, {1}), {.ulps = 16});
  t.result(reduce(BinaryOp::max, t.input(DType::f32, x.shape(), spiked), {1}));
  expect_agreement(t);
}

INSTANTIATE_TEST_SUITE_P(Compiled, Walks, testing::Range(0, 11));

class LongReductions : public Walks {};

TEST_P(LongReductions, GoInStages) {
  const auto shape = in_turn<ir::Shape>({{270001}, {90000, 3}, {100, 90, 30}});
  TrialBuilder t = TrialBuilder::fixed({});
  const Value x = t.input(DType::f32, shape, integers(-3, 3));
  const ir::AxisList axes = ir::axis_range(0, std::max(x.rank() - 1, 1));
  t.result(reduce(BinaryOp::add, x, axes));
  t.result(x - reduce(BinaryOp::max, x, axes, true));
  expect_agreement(t);
}

INSTANTIATE_TEST_SUITE_P(Compiled, LongReductions, testing::Range(0, 3));

}  // namespace
}  // namespace plait::test
