// Functions that compiled code computes by formulas of its own, against the interpreter, which
// calls the C library and divides as C does.

#include <gtest/gtest.h>

#include "ir/build.hpp"
#include "ops/layers/activation.hpp"
#include "support/comparison.hpp"

namespace plait::test {
namespace {

class Formulas : public testing::Test {
 protected:
  static void expect_agreement(TrialBuilder& t) {
    Comparison(t.finish()).expect_agreement(for_host());
  }
};

TEST_F(Formulas, OfF64AreWithinFourUlps) {
  using enum UnaryOp;
  for (const Fill& fill : {special, reals(-2, 2), reals(-750, 750), reals(0, 2000000000)}) {
    TrialBuilder t = TrialBuilder::fixed({});
    const ir::Value x = t.input(DType::f64, {4001}, fill);
    for (const UnaryOp op : {exp, log, tanh, sin, cos, tan}) {
      t.result(unary(op, x), {.ulps = 4, .signed_zeros = true});
    }
    expect_agreement(t);
  }
}

TEST_F(Formulas, OfDivisionAreExact) {
  for (const DType dtype : {DType::i8, DType::u16, DType::i32, DType::u32, DType::i64, DType::u64,
                            DType::f32, DType::f64}) {
    TrialBuilder t = TrialBuilder::fixed({});
    const Fill usual = is_float(dtype) ? reals(-9, 9) : integers(-2000000000, 2000000000);
    for (const auto& [left, right] :
         {std::pair(special, special_partner), {usual, usual}, {usual, integers(-9, 9)}}) {
      const ir::Value a = t.input(dtype, {2 * special_pairs}, left);
      const ir::Value b = t.input(dtype, a.shape(), right);
      t.result(binary(BinaryOp::rem, a, b), {.signed_zeros = true});
      t.result(a / b, {.signed_zeros = true});
    }
    expect_agreement(t);
  }
}

TEST_F(Formulas, ThatAreShortenedKeepTheirValues) {
  for (const Fill& fill : {special, reals(-2, 2), reals(-80, 80)}) {
    TrialBuilder t = TrialBuilder::fixed({});
    const ir::Value x = t.input(DType::f32, {4001}, fill);
    t.result(ops::softplus(x), {.ulps = 8});
    t.result(ops::mish(t.input(DType::f32, x.shape(), fill)), {.ulps = 8, .absolute = 1e-42});
    for (const double exponent : {-1., -.5, .25, .5, .75, 1.5, 1.25}) {
      t.result(binary(BinaryOp::pow, x, like(x, exponent)), {.ulps = 4, .signed_zeros = true});
    }
    expect_agreement(t);
  }
}

}  // namespace
}  // namespace plait::test
