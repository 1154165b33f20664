// Activation functions under `fast`, in the spellings that exporters give them.

#include <gtest/gtest.h>

#include <numbers>

#include "ops/formula.hpp"
#include "ops/layers/activation.hpp"
#include "support/comparison.hpp"

namespace plait::test {
namespace {

using ir::Value;
using namespace ops;

void expect_agreement_under_fast(const std::function<void(TrialBuilder&, const Value&)>& build) {
  for (const Fill& fill : {reals(-12, 12), special}) {
    TrialBuilder t = TrialBuilder::fixed({});
    build(t, t.input(DType::f32, {2000}, fill));
    Variant variant = for_host();
    variant.options = {.fast = true};
    Comparison(t.finish()).expect_agreement(variant);
  }
}

Value erf_of(const Value& x) { return unary(UnaryOp::erf, x); }

TEST(FastActivations, AreCloseInEverySpelling) {
  // 200 ULP are at most 2.4e-5. GELU's formulas cancel where it is negative, even in f32.
  const Tolerance relative = {.ulps = 200, .absolute = 1e-37};
  const Tolerance cancelling = {.ulps = 200, .absolute = 1e-5};
  const std::vector<std::pair<std::function<Value(const Value&)>, Tolerance>> spellings = {
      {[](const Value& x) { return sigmoid(x); }, relative},
      {[](const Value& x) { return silu(x, 1); }, relative},
      {[](const Value& x) { return silu(x, 1.702); }, relative},
      {[](const Value& x) { return gelu(x); }, cancelling},
      {[](const Value& x) { return x * (erf_of(x / std::numbers::sqrt2) + 1) * 0.5; }, cancelling},
      {[](const Value& x) { return x * (erf_of(x * -0.7) + 1) * 0.5; }, cancelling},
      {[](const Value& x) { return gelu_tanh(x); }, cancelling},
      {[](const Value& x) { return x * 0.5 * (tanh((x + x * x * x * 0.044715) * 0.79788) + 1); },
       cancelling},
  };
  for (const auto& spelling : spellings) {
    expect_agreement_under_fast(
        [&](TrialBuilder& t, const Value& x) { t.result(spelling.first(x), spelling.second); });
  }
}

TEST(FastActivations, LeaveOtherUsesOfTheFunctionsExact) {
  expect_agreement_under_fast([](TrialBuilder& t, const Value& x) {
    const Tolerance exact = {.ulps = 5};
    t.result(exp(x * 0.5), exact);
    t.result(exp(x * 0.25) + 2, exact);
    t.result(erf_of(x * 0.5) + 3, exact);
    t.result(tanh(x), exact);
    const Value also_a_result = exp(x);
    t.result(also_a_result, exact);
    t.result(also_a_result + 1, exact);
    t.result(exp(cast(x, DType::f64)) + 1, exact);
  });
}

}  // namespace
}  // namespace plait::test
