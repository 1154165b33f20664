// The kernels of attention's backward op. random_attention_test.cpp covers its settings.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "ir/build.hpp"
#include "ir/remarks.hpp"
#include "ops/attention.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/math/distributions.hpp"
#include "ops/random.hpp"
#include "support/comparison.hpp"
#include "support/gpu.hpp"
#include "transform/autodiff/differentiate.hpp"

namespace plait::test {
namespace {

using ir::Value;

struct AttentionGradient : testing::Test {
  static constexpr double infinity = std::numeric_limits<double>::infinity();
  static constexpr Tolerance close = {.absolute = 5e-6, .of_largest = 5e-6};

  static Value weights_of(const Value& q, const Value& k, const Value& bias) {
    const Value scores = matmul(q, move_axis(k, k.rank() - 1, k.rank() - 2)) + bias;
    return ops::softmax(scores, {scores.rank() - 1});
  }
  static Value written_out(const Value& q, const Value& k, const Value& v, const Value& bias) {
    return matmul(weights_of(q, k, bias), v);
  }
  static Value dropped(const Value& weights, const Value& rate) {
    return ops::dropout(ir::constant(ops::random_key(7)), weights, rate).values;
  }
  static Value causal_bias(const ir::Expr& length, double hidden) {
    const Value is_seen =
        compare(CompareOp::less_equal, ir::iota(length), unsqueeze(ir::iota(length), {1}));
    return select(is_seen, ir::scalar(DType::f32, 0), ir::scalar(DType::f32, hidden));
  }
  static std::vector<Value> gradients(const Value& y, const std::vector<Value>& inputs,
                                      const Value& cotangent) {
    return ir::rest_of(transform::pull_back({{}, {y}}, inputs, {0}, {cotangent}).results(), 1);
  }
  static void add_gradients(TrialBuilder& t, const Value& y, const std::vector<Value>& inputs) {
    const Value cotangent = t.input(y.dtype(), y.shape(), reals(-1, 1));
    for (const Value& gradient : gradients(y, inputs, cotangent)) t.result(gradient, close);
  }
  /// Null if it has been decomposed.
  static ir::NodePtr backward_op_of(const ir::Function& f, const driver::Options& options = {}) {
    const ir::Function optimized = driver::optimized_graph(f, options);
    for (const ir::NodePtr& node : optimized.nodes()) {
      if (node->as<ir::AttentionBackward>() != nullptr) return node;
    }
    return nullptr;
  }
};

/// The parameter says whether it runs on a GPU.
struct BackwardKernel : AttentionGradient, testing::WithParamInterface<bool> {
  static Variant variant() { return GetParam() ? for_gpu() : for_host(); }
  static void expect_right(Trial trial) {
    EXPECT_NE(backward_op_of(trial.function, variant().options), nullptr);
    Comparison(std::move(trial)).expect_agreement(variant());
  }
};
INSTANTIATE_TEST_SUITE_P(Cpu, BackwardKernel, testing::Values(false));
INSTANTIATE_TEST_SUITE_P(Gpu, BackwardKernel, testing::Values(true));

TEST_P(BackwardKernel, MatchesTheInterpreterAtAllSizes) {
  // Heads, queries, keys, width and features.
  TrialBuilder t = TrialBuilder::symbolic({{2, 37, 200, 5, 19},
                                           {1, 530, 100, 3, 2},
                                           {17, 300, 7, 2, 2},
                                           {1, 3, 9, 150, 40},
                                           {1, 4, 1, 1, 1},
                                           {1, 9, 0, 3, 4},
                                           {1, 9, 5, 0, 4},
                                           {1, 9, 5, 3, 0},
                                           {1, 0, 5, 3, 4},
                                           {0, 9, 5, 3, 4}});
  const auto input = [&](int rows, int columns) {
    return t.input(DType::f32, {t.size(0), t.size(rows), t.size(columns)}, reals(-1, 1));
  };
  const std::vector<Value> x = {input(1, 3), input(2, 3), input(2, 4)};
  add_gradients(t, ops::attention(x[0], x[1], x[2], {.scale = 0.5, .causal = true}), x);
  expect_right(t.finish());
}

TEST_P(BackwardKernel, KeepsTheNanOfPaddingFromTheGradientsAndTakesThatOfTheLogSumExp) {
  TrialBuilder t = TrialBuilder::fixed({});
  const Value q = t.input(DType::f32, {9, 2, 40, 2}, reals(-1, 1));
  const Value k = t.input(DType::f32, {9, 1, 5, 2}, reals(-1, 1));
  const Value v = t.input(DType::f32, {9, 1, 5, 3}, reals(-1, 1));
  const Value seen = t.input(DType::boolean, {9, 1, 1, 5}, integers(0, 1));
  const auto spoiled = [&](const Value& x, double number) {
    return x + select(move_axis(seen, 3, 2), like(x, 0), like(x, number));
  };
  const ops::GroupedAttention attention(q, spoiled(k, infinity), spoiled(v, std::nan("")),
                                        {.mask = seen, .causal_offset = -1});
  const ir::NodePtr node = attention.result().operand(0).node;
  add_gradients(t, Value{node, 0} + unsqueeze(Value{node, 1}, {4}), {q, k, v});
  expect_right(t.finish());
}

TEST_P(BackwardKernel, SkipsNoNanBehindAMaskThatIsWrittenOut) {
  TrialBuilder t = TrialBuilder::fixed({});
  const auto input = [&] { return t.input(DType::f32, {3, 130, 2}, reals(-1, 1)); };
  const std::vector<Value> x = {input(), input(), input()};
  const auto spoiled = [](const Value& y, int head, int row) {
    const Value place = reshape(ir::iota(3 * 130), {3, 130, 1});
    const Value is_chosen = compare(CompareOp::equal, place, ir::from_extent(head * 130 + row));
    return y + select(is_chosen, like(y, std::nan("")), like(y, 0));
  };
  // The first query and the last key meet all others, if only with weights of zero.
  const Value y = written_out(x[0], spoiled(x[1], 0, 129), x[2], causal_bias(130, -infinity));
  for (const Value& gradient : gradients(y, x, spoiled(input(), 1, 0))) t.result(gradient, close);
  expect_right(t.finish());
}

TEST_P(BackwardKernel, DrawsTheDropoutOfTheForwardPassAgain) {
  TrialBuilder t = TrialBuilder::symbolic({{110}, {3}});
  const auto input = [&] { return t.input(DType::f32, {2, t.size(0), 4}, reals(-1, 1)); };
  const std::vector<Value> x = {input(), input(), input()};
  // The first query has no key but under a penalty.
  const Value is_first = compare(CompareOp::equal, ir::iota(t.size(0)), ir::from_extent(0));
  const Value bias = select(is_first, like(x[0], -3e38), causal_bias(t.size(0), -3e38));
  const Value rate = t.input(DType::f32, {}, reals(0, 1)) * like(bias, 0.5);
  const Value y = matmul(dropped(weights_of(x[0], x[1], bias), rate), x[2]);
  t.result(y, close);
  add_gradients(t, y, x);
  expect_right(t.finish());
}

TEST_F(AttentionGradient, IsCloseUnderFastAtAllSizesWithEveryDotProduct) {
  for (const bool knows_width : {true, false}) {
    // Queries, keys and perhaps the width.
    TrialBuilder t = TrialBuilder::symbolic(
        {{37, 101, 17}, {290, 20, 2}, {2, 9, 33}, {9, 0, 3}, {0, 5, 3}, {9, 5, 0}});
    const auto input = [&](int rows) {
      return t.input(DType::f32, {t.size(rows), knows_width ? 17 : t.size(2)}, reals(-1, 1));
    };
    const std::vector<Value> x = {input(0), input(1), input(1)};
    const Value y = ops::attention(x[0], x[1], x[2], {.scale = 0.5, .causal = true});
    for (const Value& gradient : gradients(y, x, input(0)))
      t.result(gradient, {.of_largest = 5e-4});
    const Comparison comparison(t.finish());
    std::vector<Variant> variants = for_every_dot_product();
    if (!knows_width) variants.erase(variants.begin() + 1, variants.end());
    for (const Variant& variant : variants) comparison.expect_agreement(variant);
  }
}

TEST_F(AttentionGradient, WeighsAllKeysForAQueryWhoseEveryKeyHasAPenalty) {
  TrialBuilder t = TrialBuilder::fixed({});
  const auto input = [&] { return t.input(DType::f32, {4, 110, 4}, reals(-1, 1)); };
  const std::vector<Value> x = {input(), input(), input()};
  const Value first = t.input(DType::i64, {4, 1, 1}, integers(1, 105));
  const Value bias = select(compare(CompareOp::less, ir::iota(110), first), like(x[0], -3e38),
                            causal_bias(110, -3e38));
  add_gradients(t, written_out(x[0], x[1], x[2], bias), x);
  Comparison(t.finish()).expect_agreement(for_host());
}

TEST_F(AttentionGradient, OfDropoutAgreesWithForwardMode) {
  for (const bool trains_rate : {false, true}) {
    const Value x = ir::parameter("x", {DType::f32, {2, 9, 4}});
    const Value rate = ir::parameter("rate", {DType::f32, {}});
    const Value y = matmul(dropped(weights_of(x, x, like(x, 0)), rate), x);
    const Value& input = trains_rate ? rate : x;
    const auto total = [](const Value& z) {
      return reduce(BinaryOp::add, z, ir::axis_range(0, z.rank()));
    };
    // Both are the slope of the sum of y * y / 2, along the input itself.
    const Value forward =
        total(transform::push_forward({{}, {y}}, {input}, {input}).results().back() * y);
    const ir::Function f({x, rate}, {forward, total(gradients(y, {input}, y).front() * input)});
    EXPECT_EQ(backward_op_of(f) == nullptr, trains_rate);
    Random random;
    const std::vector<Array> slopes = driver::CompiledFunction(f).run(
        {sample(DType::f32, {2, 9, 4}, reals(-1, 1), random), Array::from(std::vector{0.25F}, {})});
    EXPECT_EQ(difference(slopes[1], slopes[0], close), "");
  }
}

TEST_F(AttentionGradient, TakesDropoutInEachSpellingButNoOtherFactor) {
  const Value x = ir::parameter("x", {DType::f32, {2, 9, 9}});
  const Value is_kept = ir::parameter("is_kept", {DType::boolean, {2, 9, 9}});
  const Value weights = weights_of(x, x, like(x, 0));
  const auto is_fused = [&](const Value& changed) {
    const Value y = cast(matmul(changed, cast(x, changed.dtype())), DType::f32);
    return backward_op_of({{x, is_kept}, gradients(y, {x}, x)}) != nullptr;
  };
  EXPECT_TRUE(is_fused(select(is_kept, weights * like(x, 2), like(x, 0))));
  EXPECT_TRUE(is_fused(dropped(cast(weights, DType::f16), like(x, 0.1))));
  EXPECT_FALSE(is_fused(select(is_kept, weights * like(x, 2), like(x, 1))));
  EXPECT_FALSE(is_fused(weights * select(is_kept, x, like(x, 0))));
  EXPECT_FALSE(is_fused(
      select(compare(CompareOp::less, like(x, 0.1), weights), weights * like(x, 2), like(x, 0))));
}

TEST_F(AttentionGradient, IsExactlyZeroForTheScoreOfASingleKey) {
  TrialBuilder t = TrialBuilder::fixed({});
  const Value q = t.input(DType::f32, {2, 40, 24}, reals(-1, 1));
  const Value kv = t.input(DType::f32, {2, 1, 24}, reals(-1, 1));
  t.result(gradients(ops::attention(q, kv, kv), {q}, q).front());
  Comparison(t.finish()).expect_agreement(for_host());
}

TEST_F(AttentionGradient, GroupsRepeatedHeadsUnlessEachNeedsItsOwn) {
  for (const bool is_for_each : {false, true}) {
    TrialBuilder t = TrialBuilder::fixed({});
    const Value q = t.input(DType::f32, {6, 20, 4}, reals(-1, 1));
    const Value kv = t.input(DType::f32, {2, 20, 4}, reals(-1, 1));
    const Value k = reshape(broadcast_to(unsqueeze(kv, {1}), {2, 3, 20, 4}), {6, 20, 4});
    const Value y = ops::attention(q, k * like(k, 0.5), k, {.mask = causal_bias(20, -infinity)});
    add_gradients(t, y, {q, is_for_each ? k : kv});
    const Trial trial = t.finish();
    EXPECT_EQ(backward_op_of(trial.function)->types()[1].shape.front(), is_for_each ? 6 : 2);
    Comparison(trial).expect_agreement(for_host());
  }
}

TEST_F(AttentionGradient, IsDecomposedWithARemarkForATrainedBias) {
  TrialBuilder t = TrialBuilder::fixed({});
  const Value x = t.input(DType::f32, {2, 9, 4}, reals(-1, 1));
  const Value bias = t.input(DType::f32, {9, 9}, reals(-1, 1));
  add_gradients(t, written_out(x, x, x, bias), {x, bias});
  const Trial trial = t.finish();
  const ir::RemarkScope scope;
  EXPECT_EQ(backward_op_of(trial.function), nullptr);
  EXPECT_THAT(scope.lines(), testing::Contains(testing::HasSubstr("the gradient of its bias")));
  Comparison(trial).expect_agreement(for_host());
}

TEST_F(AttentionGradient, ComputesAMaskThatComesThroughABarrier) {
  TrialBuilder t = TrialBuilder::fixed({});
  const Value x = t.input(DType::f32, {2, 70, 4}, reals(-1, 1));
  add_gradients(t, written_out(x, x, x, ir::make(ir::Barrier{}, {causal_bias(70, -3e38)})), {x});
  const Trial trial = t.finish();
  EXPECT_EQ(attention_of(*backward_op_of(trial.function))->causal_offset, 0);
  Comparison(trial).expect_agreement(for_host());
}

TEST_F(AttentionGradient, SkipsByHintsInMemoryThatIsLinearInTheLengthEvenWithDropout) {
  const ir::Expr n = ir::Symbol::extent("n");
  const Value x = ir::parameter("x", {DType::f32, {2, n, 8}});
  const Value y = matmul(dropped(weights_of(x, x, causal_bias(n, -3e38)), like(x, 0.1)), x);
  const ir::Function f({x}, gradients(y, {x}, x));
  EXPECT_EQ(attention_of(*backward_op_of(f))->causal_offset, 0);
  const driver::CompiledFunction compiled(f);
  const auto workspace = [&](std::int64_t length) {
    return compiled.needs({Array::allocate(DType::f32, {2, length, 8})}, 2).workspace_bytes;
  };
  EXPECT_LE(workspace(8192), 2 * workspace(4096));
}

}  // namespace
}  // namespace plait::test
