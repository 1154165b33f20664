#include "sym/expr.hpp"

#include <gtest/gtest.h>
#include <plait/error.hpp>

#include <algorithm>
#include <cmath>
#include <random>

namespace plait::sym {
namespace {

struct ExprTest : testing::Test {
  const Symbol n = Symbol::extent("n");
  const Symbol m = Symbol::extent("m");
  const Symbol i = Symbol::index("i", n);
  const Symbol j = Symbol::index("j", m);
  const Symbol lane = Symbol::index("lane", 8);
};

TEST_F(ExprTest, EqualPolynomialsHaveOneForm) {
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ(n + 1 - n, 1);
  EXPECT_EQ(min(n, m), min(m, n));
  EXPECT_NE(Expr(n), Symbol::extent("n"));
}

TEST_F(ExprTest, CommonFactorsCancel) {
  EXPECT_EQ(floor_div(n * m * 6, m * 2), n * 3);
  EXPECT_EQ(floor_div(i * (n + m), n + m), i);
  EXPECT_EQ(floor_div(floor_div(n, 2), 3), floor_div(n, 6));
}

TEST_F(ExprTest, AFlatIndexSplitsIntoItsParts) {
  EXPECT_EQ(floor_div(i * m + j, m), i);
  EXPECT_EQ(mod(i * m + j, m), j);
  EXPECT_NE(mod(i * m + j + 1, m), j + 1);
}

TEST_F(ExprTest, AQuotientAndItsRemainderJoinAgain) {
  EXPECT_EQ(floor_div(i, 12) * 12 + mod(floor_div(i, 4), 3) * 4 + mod(i, 4), i);
  EXPECT_EQ(floor_div(i * 8 + lane, m) * m + mod(i * 8 + lane, m), i * 8 + lane);
}

TEST_F(ExprTest, LanesStayContiguousThroughAnAlignedDivision) {
  const Expr position = i * 8 + lane;
  EXPECT_EQ(stride_of(floor_div(position, 32) * 1000 + mod(position, 32), lane), Expr(1));
  EXPECT_EQ(stride_of(floor_div(position, 12) * 1000 + mod(position, 12), lane), std::nullopt);
}

TEST_F(ExprTest, ProofsUseSymbolicLimits) {
  EXPECT_TRUE(prove_less(i * m + j, n * m));
  EXPECT_TRUE(prove_less_equal(min(n, 512), n));
  EXPECT_TRUE(prove_less(Symbol::index("v", floor_div(n, 8)) * 8 + lane, n));
  EXPECT_FALSE(prove_less(Symbol::index("v", ceil_div(n, 8)) * 8 + lane, n));
  EXPECT_EQ(min(n, std::numeric_limits<std::int64_t>::max()), n);
}

TEST_F(ExprTest, OverflowIsAnError) {
  EXPECT_THROW(evaluate(n * m, {{n, std::int64_t{1} << 40}, {m, std::int64_t{1} << 40}}), Error);
}

TEST_F(ExprTest, PrintsAsArithmetic) {
  EXPECT_EQ(to_string(2 * n * m - floor_div(m + 1, 2) - 3), "2*n*m - ((m + 1) // 2) - 3");
  EXPECT_EQ(to_string(min(n, 512)), "min(n, 512)");
}

/// An expression, and its value by plain arithmetic at one point.
struct Sample {
  Expr expr;
  std::int64_t value;
};

Sample combine(std::uint64_t operation, const Sample& a, const Sample& b) {
  const auto quotient = [&] {
    return static_cast<std::int64_t>(
        std::floor(static_cast<double>(a.value) / static_cast<double>(b.value)));
  };
  if (operation < 2 && b.value != 0) return {floor_div(a.expr, b.expr), quotient()};
  if (operation < 4 && b.value != 0) return {mod(a.expr, b.expr), a.value - (quotient() * b.value)};
  if (operation < 6) return {a.expr * b.expr, a.value * b.value};
  if (operation == 6) return {min(a.expr, b.expr), std::min(a.value, b.value)};
  if (operation == 7) return {max(a.expr, b.expr), std::max(a.value, b.value)};
  if (operation == 8) return {a.expr - b.expr, a.value - b.value};
  return {a.expr + b.expr, a.value + b.value};
}

TEST_F(ExprTest, RandomExpressionsKeepTheirValuesBoundsAndOrder) {
  for (int seed = 0; seed < 4000; ++seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
    Values values = {{n, 1 + below(6)}, {m, 1 + below(6)}, {lane, below(8)}};
    values[i] = below(values[n]);
    values[j] = below(values[m]);
    std::vector<Sample> pool = {{-3, -3}, {1, 1}, {2, 2}, {8, 8}, {16, 16}};
    for (const auto& [symbol, value] : values) pool.push_back({symbol, value});

    for (int step = 0; step < 8; ++step) {
      const Sample a = pool[std::ssize(pool) - 1 - below(5)];
      const Sample b = pool[below(std::ssize(pool))];
      const Sample c = combine(random() % 12, a, b);
      SCOPED_TRACE(to_string(c.expr) + " from " + to_string(a.expr) + " and " + to_string(b.expr));
      ASSERT_EQ(evaluate(c.expr, values), c.value) << "seed " << seed;
      ASSERT_LE(c.expr.bounds().lowest, c.value);
      ASSERT_GE(c.expr.bounds().highest, c.value);
      ASSERT_TRUE(!prove_less(a.expr, c.expr) || a.value < c.value);
      ASSERT_TRUE(!prove_less_equal(c.expr, b.expr) || c.value <= b.value);
      if (std::abs(c.value) < 10000) pool.push_back(c);
    }
  }
}

}  // namespace
}  // namespace plait::sym
