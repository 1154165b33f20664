#include "transform/compute_only_sliced.hpp"

#include <gmock/gmock.h>

#include "driver/compile.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "support/comparison.hpp"

namespace plait::test {
namespace {

struct OnlySliced : testing::Test {
  /// A block of a transformer, over [2, tokens, 16].
  ir::Value block(const ir::Value& x) {
    const auto project = [&](const ir::Value& y) {
      return matmul(y, t.weights(DType::f32, {16, 16}, reals(-1, 1)));
    };
    const auto heads = [&](const ir::Value& y) {
      return permute(reshape(y, {2, t.size(0), 4, 4}), {0, 2, 1, 3});
    };
    const ir::Value normal = ops::standardize(x, {2}, 1e-3);
    const ir::Value scores =
        matmul(heads(project(normal)), permute(heads(project(normal)), {0, 1, 3, 2}));
    const ir::Value mixed =
        permute(matmul(ops::softmax(scores, {3}), heads(project(normal))), {0, 2, 1, 3});
    hidden = x + project(reshape(mixed, x.shape()));
    return hidden + project(ops::gelu(project(ops::standardize(hidden, {2}, 1e-3))));
  }

  /// The share of the operations that is left.
  double share_left() {
    const Trial trial = t.finish();
    Comparison(trial).expect_agreement(for_host());
    const auto count = [&](const driver::Options& options) {
      return static_cast<double>(
          likely(operation_count(driver::optimized_graph(trial.function, options))));
    };
    return count({}) / count({.control = {.disabled = {"compute_only_sliced"}}});
  }

  static constexpr Tolerance close = {.of_largest = 1e-5};
  TrialBuilder t = TrialBuilder::symbolic({{30}, {2}, {7}});
  ir::Value tokens = t.input(DType::f32, {2, t.size(0), 16}, reals(-1, 1));
  ir::Value hidden;
};

TEST_F(OnlySliced, ALastBlockRunsForTheTokensThatAreRead) {
  t.result(slice(block(tokens), 1, 0, 1), close);
  t.result(slice(block(tokens), 1, t.size(0) - 2, 2), close);
  EXPECT_LT(share_left(), 0.3);
}

TEST_F(OnlySliced, WhatAnotherReaderNeedsStaysWhole) {
  t.result(slice(block(tokens), 1, 1, 1), close);
  t.result(hidden, close);
  EXPECT_THAT(share_left(), testing::AllOf(testing::Gt(0.7), testing::Lt(0.95)));
}

TEST_F(OnlySliced, DifferentCutsAndCutsOfColumnsAreLeftAlone) {
  const ir::Value y = block(tokens);
  t.result(slice(y, 1, 0, 1), close);
  t.result(slice(y, 1, 1, 1), close);
  t.result(slice(block(tokens), 2, 0, 1), close);
  EXPECT_EQ(share_left(), 1);
}

}  // namespace
}  // namespace plait::test
