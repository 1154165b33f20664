#include "ops/attention.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <plait/error.hpp>

#include <algorithm>
#include <limits>

#include "ir/build.hpp"
#include "ir/remarks.hpp"
#include "ops/layers/normalization.hpp"
#include "support/comparison.hpp"
#include "support/gpu.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/vmap/vmap.hpp"

namespace plait::test {
namespace {

using ir::Value;

struct FlashAttention : testing::Test {
  static constexpr double infinity = std::numeric_limits<double>::infinity();
  static constexpr Tolerance close = {.absolute = 5e-6};

  static Value scores_of(const Value& queries, const Value& keys) {
    return matmul(queries, move_axis(keys, keys.rank() - 1, keys.rank() - 2));
  }
  static Value weights_of(const Value& scores) { return ops::softmax(scores, {scores.rank() - 1}); }
  static Value zero_for_nan(const Value& x) {
    return select(compare(CompareOp::not_equal, x, x), like(x, 0), x);
  }

  template <class Op = ir::Attention>
  static std::vector<ir::NodePtr> attentions_in(const ir::Function& f) {
    std::vector<ir::NodePtr> nodes = f.nodes();
    std::erase_if(nodes, [](const ir::NodePtr& node) { return node->as<Op>() == nullptr; });
    return nodes;
  }
  static std::size_t count_in(const ir::Function& f) {
    return attentions_in(driver::optimized_graph(f)).size();
  }

  /// `key - query`, for each of the scores.
  static Value distances(const Value& scores) {
    const ir::Shape matrix = ir::rest_of(scores.shape(), scores.rank() - 2);
    return ir::positions(matrix, 1, DType::i64) - ir::positions(matrix, 0, DType::i64);
  }
  static Value is_at_most(const Value& x, const ir::Expr& limit) {
    return compare(CompareOp::less_equal, x, ir::from_extent(limit));
  }
  static Value bias_unless(const Value& is_seen, double hidden) {
    return select(is_seen, ir::scalar(DType::f32, 0), ir::scalar(DType::f32, hidden));
  }

  /// Each result is an attention.
  static void expect_right(Trial trial, std::vector<Variant> variants = {}) {
    EXPECT_EQ(count_in(trial.function), trial.function.results().size());
    const Comparison comparison(std::move(trial));
    variants.push_back(for_host());
    for (const Variant& variant : variants) comparison.expect_agreement(variant);
  }
};

/// The parameter says whether it runs on a GPU.
struct AttentionKernel : FlashAttention, testing::WithParamInterface<bool> {
  static void expect_right(Trial trial, std::vector<Variant> variants = {}) {
    if (!GetParam()) return FlashAttention::expect_right(std::move(trial), std::move(variants));
    EXPECT_EQ(attentions_in(driver::optimized_graph(trial.function, for_gpu().options)).size(),
              trial.function.results().size());
    Comparison(std::move(trial)).expect_agreement(variants.empty() ? for_gpu() : for_small_gpu());
  }
};
INSTANTIATE_TEST_SUITE_P(Cpu, AttentionKernel, testing::Values(false));
INSTANTIATE_TEST_SUITE_P(Gpu, AttentionKernel, testing::Values(true));

TEST_P(AttentionKernel, MatchesTheInterpreterInBothFormsAtAllSizes) {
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
  t.result(ops::attention(queries, keys, input(2, 4), {.scale = 2, .causal = true}), close);
  expect_right(t.finish(), for_other_targets());
}

TEST_F(FlashAttention, TakesWhatExportersWrite) {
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

TEST_P(AttentionKernel, KeepsNanAndInfinityWithAndWithoutTheGuard) {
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

TEST_P(AttentionKernel, KeepsHiddenKeysAndValuesFromTheQueries) {
  TrialBuilder t = TrialBuilder::symbolic({{40, 9}, {1, 9}, {3, 100}});
  const Value q = t.input(DType::f32, {20, 2, t.size(0), 2}, reals(-1, 1));
  const Value k = t.input(DType::f32, {20, 1, t.size(1), 2}, reals(-1, 1));
  const Value v = t.input(DType::f32, {20, 1, t.size(1), 3}, spiked);
  const Value seen = t.input(DType::boolean, {20, 1, 1, t.size(1)}, integers(0, 1));
  const Value spoiled = select(move_axis(seen, 3, 2), k, like(k, infinity));
  t.result(ops::attention(q, spoiled, v, {.causal = true, .mask = seen}), close);
  expect_right(t.finish(), for_other_targets());
}

TEST_P(AttentionKernel, GivesTheLogSumExpWithOrWithoutTheResult) {
  TrialBuilder t = TrialBuilder::symbolic({{40, 110, 3}, {2, 9, 3}, {12, 5, 0}});
  const auto attention = [&](double scale) {
    const auto input = [&](int heads, int length, const ir::Expr& width) {
      return t.input(DType::f32, {heads, t.size(length), width}, reals(-1, 1));
    };
    const Value q = input(4, 0, 5);
    const Value k = input(2, 1, 5);
    const ops::AttentionSettings settings = {.scale = scale, .causal_offset = -1};
    return ops::GroupedAttention(q, k, input(2, 1, t.size(2)), settings).result().operand(0).node;
  };
  const ir::NodePtr both = attention(1);
  t.result(Value{both, 0} + unsqueeze(unary(UnaryOp::tanh, Value{both, 1}), {3}), close);
  t.result({attention(2), 1}, close);
  expect_right(t.finish());
}

TEST_F(FlashAttention, ComputesOnlyTheQueriesOfASlice) {
  TrialBuilder t = TrialBuilder::symbolic({{30}, {3}});
  const Value x = t.input(DType::f32, {4, t.size(0), 5}, reals(-1, 1));
  const Value kv = t.input(DType::f32, {2, t.size(0), 5}, reals(-1, 1));
  const Value bias = t.input(DType::f32, {t.size(0), t.size(0)}, reals(-1, 1));
  const Value all =
      ops::GroupedAttention(x, kv, kv, {.mask = bias, .causal_offset = 0, .window_offset = -7})
          .result();
  t.result(slice(all, 1, t.size(0) - 2, 1), close);
  const Trial trial = t.finish();
  EXPECT_EQ(attentions_in(driver::optimized_graph(trial.function)).at(0)->types()[1].shape.back(),
            1);
  expect_right(trial);
}

TEST_F(FlashAttention, FindsGroupsAndOffsetsInWhatIsWrittenOut) {
  const ir::Expr n = ir::Symbol::extent("n");
  const ir::Expr past = ir::Symbol::extent("past");
  const Value sizes = ir::parameter("sizes", {DType::f32, {past}});
  const Value q = ir::parameter("q", {DType::f32, {6, n, 8}});
  const Value kv = ir::parameter("kv", {DType::f32, {2, n + past, 8}});
  const Value given = ir::parameter("given", {DType::f32, {n + past}});
  const Value k = reshape(broadcast_to(unsqueeze(kv, {1}), {2, 3, n + past, 8}), {6, n + past, 8});
  const Value scores = scores_of(q, k);
  const auto raised = [&](const Value& masked) {
    const ir::Function f({sizes, q, kv, given}, {matmul(weights_of(masked), k)});
    const ir::NodePtr node = attentions_in(driver::optimized_graph(f)).at(0);
    EXPECT_EQ(node->types()[1].shape, (ir::Shape{2, 3, n}));
    return *node->as<ir::Attention>();
  };
  const Value is_causal = is_at_most(distances(scores), past);
  const Value is_recent = unary(UnaryOp::bit_not, is_at_most(distances(scores), past - 5));
  const Value is_token = compare(CompareOp::less, like(given, 0), given);
  const auto both = [](const Value& a, const Value& b) { return binary(BinaryOp::bit_and, a, b); };

  EXPECT_EQ(raised(select(is_causal, scores, like(q, -infinity))).causal_offset, past);
  EXPECT_EQ(raised(scores + bias_unless(both(is_causal, is_token), -3e38)).causal_offset, past);
  const ir::Attention band = raised(scores + bias_unless(both(is_causal, is_recent), -infinity));
  EXPECT_EQ(band.causal_offset, past);
  EXPECT_EQ(band.window_offset, past - 4);

  // A mild penalty, an exception to the mask, a term that may be NaN, and a change of sign.
  for (const Value& near_miss :
       {scores + bias_unless(is_causal, -100),
        scores + bias_unless(binary(BinaryOp::bit_or, is_causal, is_token), -infinity),
        scores + bias_unless(is_causal, -infinity) + given,
        scores - bias_unless(is_causal, -infinity)}) {
    const ir::Attention op = raised(near_miss);
    EXPECT_FALSE(op.causal_offset || op.window_offset);
  }
}

TEST_F(FlashAttention, MovesAFactorOfTheProductsIntoTheScale) {
  const Value x = ir::parameter("x", {DType::f32, {2, 9, 4}});
  const Value scores = scores_of(x, x);
  const auto scale_in = [&](const Value& changed) {
    const ir::Function f = driver::optimized_graph({{x}, {matmul(weights_of(changed), x)}});
    return ir::uniform_value(ir::AttentionOperands::of(*attentions_in(f).at(0)).scale)->to_double();
  };
  EXPECT_EQ(scale_in(unary(UnaryOp::tanh, scores / like(x, 8))), 0.125);
  EXPECT_EQ(scale_in(like(x, 0.25) * scores), 0.25);
  // The first could make the queries overflow, and the second is no factor.
  EXPECT_EQ(scale_in(scores * like(x, 4)), 1);
  EXPECT_EQ(scale_in(like(x, 8) / scores), 1);
}

TEST_F(FlashAttention, DecodesGroupsOfAnySizePastHugeValuesBehindAFiniteMask) {
  for (const int group : {1, 7, 13}) {
    TrialBuilder t = TrialBuilder::symbolic({{1, 200}, {2, 131}});
    const Value q = t.input(DType::f32, {group, t.size(0), 6}, reals(-1, 1));
    const Value k = t.input(DType::f32, {1, t.size(1), 6}, reals(-1, 1));
    const Value is_padding = is_at_most(ir::iota(t.size(1)), 70);
    const Value v = select(unsqueeze(is_padding, {1}), like(q, 3e38),
                           t.input(DType::f32, {1, t.size(1), 70}, reals(-1, 1)));
    const Value mask = bias_unless(unary(UnaryOp::bit_not, is_padding), -3e38);
    t.result(ops::GroupedAttention(q, k, v, {.mask = mask}).result(), close);
    expect_right(t.finish(), for_other_targets());
  }
}

TEST_F(FlashAttention, IsKeptByVmapAndGetsItsBackwardOpFromReverseMode) {
  const Value x = ir::parameter("x", {DType::f32, {2, 9, 4}});
  const Value direct = ops::attention(x, x, x, {.causal = true});
  const Value written_out = matmul(weights_of(scores_of(x, x)), x);
  for (const Value& y : {direct, written_out}) {
    EXPECT_EQ(count_in(transform::vmap({{x}, {y}}, {0}, 3)), 1);
    const ir::Function gradient = transform::vjp({{x}, {y}}, {0}, {0});
    EXPECT_EQ(attentions_in<ir::AttentionBackward>(gradient).size(), 1);
    const ir::Function mapped = transform::vmap(gradient, {1}, 3);
    EXPECT_EQ(attentions_in<ir::AttentionBackward>(mapped).size(), 1);
  }
}

TEST_F(FlashAttention, RunsOnceAndStoresNoScoresForItsGradient) {
  const Value x = ir::parameter("x", {DType::f32, {2, 64, 4}});
  for (const Value& y : {ops::attention(x, x, x), matmul(weights_of(scores_of(x, x)), x)}) {
    const ir::Function both = transform::vjp({{x}, {y}}, {0}, {0});
    // The original result is computed beside the copy that differentiation has made.
    const ir::Function prepared =
        driver::optimized_graph({both.parameters(), ir::joined(both.results(), {-y})});
    EXPECT_EQ(attentions_in(prepared).size(), 1);
    EXPECT_EQ(attentions_in<ir::AttentionBackward>(prepared).size(), 1);
    EXPECT_EQ(attentions_in<ir::Contract>(prepared).size(), 0);
  }
}

TEST_F(FlashAttention, RunsOnceWhereNoGradientPassesThroughIt) {
  const Value x = ir::parameter("x", {DType::f32, {2, 9, 4}});
  const Value w = ir::parameter("w", {DType::f32, {4, 4}});
  const Value y = matmul(matmul(weights_of(scores_of(x, x)), x), w);
  const ir::Function both = transform::vjp({{x, w}, {y}}, {1}, {0});
  EXPECT_EQ(count_in({both.parameters(), ir::joined(both.results(), {-y})}), 1);
}

TEST_F(FlashAttention, SaysWhyItIsNotFused) {
  using testing::HasSubstr;
  const Value x = ir::parameter("x", {DType::f32, {2, 9, 9}});
  const Value scores = scores_of(x, x);
  const Value weights = weights_of(scores);
  const Value y = matmul(weights, x);
  const auto remarks = [&](std::vector<Value> results) {
    const ir::RemarkScope scope;
    driver::optimized_graph({{x}, std::move(results)});
    std::string text;
    for (const std::string& line : scope.lines()) {
      if (line.find("attention is not fused") != std::string::npos) text += line;
    }
    return text;
  };
  const Value wide = cast(x, DType::f64);
  const auto total = [](const Value& terms) { return reduce(BinaryOp::add, terms, {1}); };
  EXPECT_EQ(remarks({y, ops::attention(x, x, x, {.causal = true})}), "");
  EXPECT_EQ(remarks({weights}), "");
  // A router, and weights that a second product needs stored.
  const Value router = cast(ir::positions({9, 9}, 0, DType::i32), DType::f32);
  EXPECT_EQ(remarks({matmul(weights_of(matmul(x, router)) * x, x)}), "");
  EXPECT_EQ(remarks({y + matmul(weights, -x)}), "");
  EXPECT_THAT(remarks({y, weights}), HasSubstr("weights are also an output"));
  EXPECT_THAT(remarks({y, scores}), HasSubstr("scores are also an output"));
  EXPECT_THAT(remarks({y, total(weights)}), HasSubstr("weights are also used"));
  EXPECT_THAT(remarks({y, total(scores)}), HasSubstr("scores are also used"));
  EXPECT_THAT(remarks({matmul(weights * x, x)}), HasSubstr("dropout"));
  EXPECT_THAT(remarks({ops::attention(wide, wide, wide)}), HasSubstr("f64"));
  EXPECT_THAT(remarks({matmul(ops::softmax(scores, {1}), x)}), HasSubstr("last axis"));
}

TEST_F(FlashAttention, RefusesOperandsThatDoNotFit) {
  const Value x = ir::parameter("x", {DType::f32, {2, 9, 4}});
  const ir::NodePtr good = ops::GroupedAttention(x, x, x, {}).result().operand(0).node;
  const auto refusal = [&](const auto& change) -> std::string {
    ir::Attention op = *good->as<ir::Attention>();
    std::vector<Value> operands = good->operands();
    change(op, operands);
    try {
      ir::make_node(op, operands);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal([](auto& op, auto&) { op.has_lengths = true; }), HasSubstr("says it has"));
  EXPECT_THAT(refusal([&](auto&, auto& all) { all[1] = slice(x, 2, 0, 3); }),
              HasSubstr("axis 2 of the keys"));
  EXPECT_THAT(refusal([&](auto&, auto& all) { all[3] = x; }),
              HasSubstr("the scale must be f32[], not f32[2, 9, 4]"));
  EXPECT_THAT(refusal([&](auto&, auto& all) { all.push_back(reshape(all[3], {1, 1, 1, 1})); }),
              HasSubstr("score_mod must take [f32[], f32[]]"));
  EXPECT_THAT(refusal([](auto& op, auto&) { op.score_mod = nullptr; }), HasSubstr("elementwise"));
  EXPECT_THAT(refusal([](auto& op, auto&) {
                op.follows_ieee = true;
                op.causal_offset = 0;
              }),
              HasSubstr("must be hints"));
}

TEST_F(FlashAttention, LeavesNearMissesAlone) {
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

TEST_F(FlashAttention, NeedsMemoryThatIsLinearInTheLength) {
  const ir::Expr n = ir::Symbol::extent("n");
  const Value x = ir::parameter("x", {DType::f32, {2, n, 8}});
  const Value present = ir::parameter("present", {DType::boolean, {n}});
  const driver::CompiledFunction compiled(
      {{x, present}, {ops::attention(x, x, x, {.causal = true, .mask = present})}});
  Random random;
  const auto workspace = [&](std::int64_t length) {
    return compiled
        .profile({sample(DType::f32, {2, length, 8}, {}, random),
                  sample(DType::boolean, {length}, integers(0, 1), random)})
        .workspace_bytes;
  };
  EXPECT_LE(workspace(2000), 2 * workspace(1000));
}

TEST_F(FlashAttention, NeedsLittleMemoryForALongCausalPrompt) {
  const Value q = ir::parameter("q", {DType::f32, {1, 32, 4096, 8}});
  const Value kv = ir::parameter("kv", {DType::f32, {1, 8, 4096, 8}});
  const driver::CompiledFunction compiled(
      {{q, kv}, {ops::GroupedAttention(q, kv, kv, {.causal_offset = 0}).result()}});
  const std::vector<Array> arguments = {Array::allocate(DType::f32, {1, 32, 4096, 8}),
                                        Array::allocate(DType::f32, {1, 8, 4096, 8})};
  EXPECT_LE(compiled.needs(arguments, 2).workspace_bytes, 1 << 20);
}

}  // namespace
}  // namespace plait::test
