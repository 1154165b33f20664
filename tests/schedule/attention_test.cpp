#include "ops/attention.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "ir/build.hpp"
#include "ops/attention_mask.hpp"
#include "ops/composites.hpp"
#include "ops/layers/normalization.hpp"
#include "support/comparison.hpp"

namespace plait::test {
namespace {

using ir::Value;

struct TiledAttention : testing::Test {
  static constexpr double infinity = std::numeric_limits<double>::infinity();
  static constexpr Tolerance close = {.absolute = 5e-6};

  static Value scores_of(const Value& queries, const Value& keys) {
    return matmul(queries, move_axis(keys, keys.rank() - 1, keys.rank() - 2));
  }
  static Value weights_of(const Value& scores) { return ops::softmax(scores, {scores.rank() - 1}); }
  static Value zero_for_nan(const Value& x) {
    return select(compare(CompareOp::not_equal, x, x), like(x, 0), x);
  }

  static std::int64_t count_in(const ir::Function& f) {
    return std::ranges::count_if(driver::prepare(f).nodes(), [](const ir::NodePtr& node) {
      return ir::is_tiled_attention({node, 0});
    });
  }

  /// Each result is an attention.
  static void expect_right(Trial trial, std::vector<Variant> variants = {}) {
    EXPECT_EQ(count_in(trial.function), trial.function.results().size());
    const Comparison comparison(std::move(trial));
    variants.push_back(for_host());
    for (const Variant& variant : variants) comparison.expect_agreement(variant);
  }
};

TEST_F(TiledAttention, MatchesTheInterpreterInBothFormsAtAllSizes) {
  // Heads, queries, keys, width and features.
  TrialBuilder t = TrialBuilder::symbolic({{2, 37, 200, 5, 19},
                                           {1, 270, 7, 3, 2},
                                           {2, 1, 600, 20, 40},
                                           {1, 4, 1, 1, 1},
                                           {1, 9, 0, 3, 4},
                                           {1, 2, 0, 3, 4},
                                           {1, 9, 5, 0, 4},
                                           {1, 0, 5, 3, 4},
                                           {0, 9, 5, 3, 4}});
  const auto input = [&](int rows, int columns) {
    return t.input(DType::f32, {t.size(0), t.size(rows), t.size(columns)}, reals(-1, 1));
  };
  const Value queries = input(1, 3);
  const Value keys = input(2, 3);
  t.result(ir::attention(queries, keys, input(2, 4), {.scale = 2, .causal = true}), close);
  expect_right(t.finish(), for_other_targets());
}

TEST_F(TiledAttention, TakesWhatExportersWrite) {
  const std::vector<Sizes> runs = {{21, 100}, {1, 13}};
  for (TrialBuilder t :
       {TrialBuilder::symbolic(runs), TrialBuilder::fixed(runs[0]), TrialBuilder::fixed(runs[1])}) {
    const ir::Expr n = t.size(0);
    const ir::Expr m = t.size(1);
    const auto heads = [&](const ir::Expr& length, int count) {
      return permute(t.input(DType::f32, {2, length, count, 8}, reals(-1, 1)), {0, 2, 1, 3});
    };
    const auto grouped = [&](const Value& x) {
      return reshape(broadcast_to(unsqueeze(x, {2}), {2, 2, 2, m, 8}), {2, 4, m, 8});
    };
    const Value q = heads(n, 4);
    const Value k = grouped(heads(m, 2));
    const Value v = grouped(heads(m, 2));
    const Value half = like(q, 0.5);
    const Value padding = select(t.input(DType::boolean, {2, 1, 1, m}, integers(0, 1)), like(q, 0),
                                 like(q, -infinity));
    t.result(matmul(zero_for_nan(weights_of(scores_of(q * half, k * half) + padding)), v), close);

    const auto merged = [](const Value& x) { return reshape(x, {8, x.shape()[2], x.shape()[3]}); };
    const Value bias = t.input(DType::f32, {1, 4, n, m}, reals(-9, 9));
    const Value biased = reshape(scores_of(merged(q), merged(k)), {2, 4, n, m}) + bias;
    t.result(matmul(merged(weights_of(biased)), merged(v)), close);

    const Value capped = unary(UnaryOp::tanh, scores_of(q, k) / like(q, 3)) * like(q, 3);
    const Value terms = unary(UnaryOp::exp, capped - reduce(BinaryOp::max, capped, {3}, true));
    const Value shared = t.input(DType::f32, {m, 3}, reals(-1, 1));
    t.result(matmul(terms / reduce(BinaryOp::add, terms, {3}, true), shared), close);

    const auto narrow = [](const Value& x) { return cast(x, DType::f16); };
    t.result(matmul(weights_of(scores_of(narrow(q), narrow(k))), narrow(v)), {.absolute = 2e-3});
    expect_right(t.finish());
  }
}

TEST_F(TiledAttention, KeepsNanAndInfinityWithAndWithoutTheGuard) {
  TrialBuilder t = TrialBuilder::symbolic({{40, 3}, {3, 3}, {40, 100}, {2, 100}});
  const Value q = t.input(DType::f32, {20, t.size(0), 2}, reals(-1, 1));
  const Value k = t.input(DType::f32, {20, t.size(1), 2}, reals(-1, 1));
  const Value v = t.input(DType::f32, {20, t.size(1), 3}, spiked);
  const ir::Shape shape = {20, t.size(0), t.size(1)};
  // Some queries see no key, and some see none in the first block.
  const Value seen = compare(CompareOp::less_equal,
                             t.input(DType::i32, {20, t.size(0), 1}, integers(0, t.size(1))),
                             ir::positions(shape, 2, DType::i32));
  const Value bias = t.input(DType::f32, shape, spiked);
  const auto weights = [&](double scale) {
    return weights_of(select(seen, scores_of(q * like(q, scale), k) + bias, like(q, -infinity)));
  };
  t.result(matmul(weights(2), v), close);
  t.result(matmul(zero_for_nan(weights(3)), v), close);
  expect_right(t.finish());
}

TEST_F(TiledAttention, CleansUnusedKeysAndValuesWhereItReadsThem) {
  TrialBuilder t = TrialBuilder::symbolic({{40, 9}, {1, 9}, {3, 100}});
  const Value q = t.input(DType::f32, {20, 2, t.size(0), 2}, reals(-1, 1));
  const Value k = t.input(DType::f32, {20, 1, t.size(1), 2}, reals(-1, 1));
  const Value v = t.input(DType::f32, {20, 1, t.size(1), 3}, spiked);
  const Value seen = t.input(DType::boolean, {20, 1, 1, t.size(1)}, integers(0, 1));
  const Value spoiled = select(move_axis(seen, 3, 2), k, like(k, infinity));
  t.result(ir::attention(q, spoiled, v, {.causal = true, .mask = seen}), close);
  const Trial trial = t.finish();
  const ir::Function prepared = driver::prepare(trial.function);
  for (const ir::NodePtr& node : prepared.nodes()) {
    EXPECT_FALSE(ir::as_finite_unless(*node).has_value());
  }
  expect_right(trial, for_other_targets());
}

TEST_F(TiledAttention, TakesNoOtherChoiceForACleaning) {
  const Value x = ir::parameter("x", {DType::f32, {9}});
  const Value is_used = ir::parameter("is_used", {DType::boolean, {9}});
  const Value cleaned = ir::finite_unless(is_used, x);
  const Value& is_finite = cleaned.operand(0);
  const Value is_small = compare(CompareOp::less, is_finite.operand(0), like(x, 5));
  EXPECT_TRUE(ir::as_finite_unless(*cleaned.node).has_value());
  EXPECT_FALSE(ir::as_finite_unless(*select(is_finite, x, like(x, 1)).node).has_value());
  EXPECT_FALSE(ir::as_finite_unless(*select(is_finite, -x, like(x, 0)).node).has_value());
  EXPECT_FALSE(ir::as_finite_unless(*select(is_small, x, like(x, 0)).node).has_value());
}

TEST_F(TiledAttention, LeavesNearMissesAlone) {
  const Value x = ir::parameter("x", {DType::f32, {2, 9, 9}});
  const Value scores = scores_of(x, x);
  const Value weights = weights_of(scores);
  const auto count = [&](std::vector<Value> results) {
    return count_in({{x}, std::move(results)});
  };
  EXPECT_EQ(count({matmul(weights, x)}), 1);
  EXPECT_EQ(count({matmul(weights, x), weights}), 0);
  EXPECT_EQ(count({matmul(weights, x), scores}), 0);
  EXPECT_EQ(count({matmul(ops::softmax(scores, {1}), x)}), 0);
  EXPECT_EQ(count({matmul(permute(weights, {0, 2, 1}), x)}), 0);
  EXPECT_EQ(count({matmul(weights * x, x)}), 0);
  EXPECT_EQ(count({matmul(weights_of(x), x)}), 0);
  EXPECT_EQ(count({matmul(weights, weights)}), 0);
  const Value wide = cast(x, DType::f64);
  EXPECT_EQ(count({matmul(weights_of(scores_of(wide, wide)), wide)}), 0);
}

TEST_F(TiledAttention, NeedsMemoryThatIsLinearInTheLength) {
  const ir::Expr n = ir::Symbol::extent("n");
  const Value x = ir::parameter("x", {DType::f32, {2, n, 8}});
  const Value present = ir::parameter("present", {DType::boolean, {n}});
  const driver::CompiledFunction compiled(
      {{x, present}, {ir::attention(x, x, x, {.causal = true, .mask = present})}});
  Random random;
  const auto workspace = [&](std::int64_t length) {
    return compiled
        .profile({sample(DType::f32, {2, length, 8}, {}, random),
                  sample(DType::boolean, {length}, integers(0, 1), random)})
        .workspace_bytes;
  };
  EXPECT_LE(workspace(2000), 2 * workspace(1000));
}

}  // namespace
}  // namespace plait::test
