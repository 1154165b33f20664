// Attention under `fast`: its error on awkward data, and what must not change a query's bits.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "ops/attention.hpp"
#include "ops/layers/normalization.hpp"
#include "reference/interpreter.hpp"
#include "schedule/cpu/attention/score_gain.hpp"
#include "support/comparison.hpp"

namespace plait::test {
namespace {

/// Its examples have a panel and a part of one, two blocks of keys, and an odd width.
struct FastAttention : testing::Test {
  using Value = ir::Value;
  static constexpr std::int64_t queries = 37;
  static constexpr std::int64_t keys = 107;
  static constexpr std::int64_t width = 35;
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  static constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

  /// An example of a batch.
  struct Matrix {
    Matrix(Array& batch, std::int64_t example)
        : elements(static_cast<float*>(batch.data()) + example * batch.shape()[1] * width,
                   batch.shape()[1] * width) {}

    [[nodiscard]] std::span<float> row(std::int64_t i) const {
      return elements.subspan(i * width, width);
    }
    /// Each element `x` becomes `x * factor + offset`.
    static void change(std::span<float> some, float factor, float offset = 0) {
      for (float& x : some) x = x * factor + offset;
    }
    void change_column(std::size_t column, float factor) const {
      for (std::size_t i = column; i < elements.size(); i += width) elements[i] *= factor;
    }

    std::span<float> elements;
  };

  static std::vector<Array> noise(std::int64_t examples, std::int64_t rows = queries) {
    Random random;
    std::vector<Array> arrays;
    for (const std::int64_t count : {rows, keys, keys}) {
      arrays.push_back(sample(DType::f32, {examples, count, width}, reals(-2, 2), random));
    }
    return arrays;
  }

  template <class Body>
  static ir::Function function_of(const Body& body) {
    const ir::Expr examples = ir::Symbol::extent("examples");
    const Value q = ir::parameter("q", {DType::f32, {examples, ir::Symbol::extent("n"), width}});
    const Value k = ir::parameter("k", {DType::f32, {examples, keys, width}});
    const Value v = ir::parameter("v", {DType::f32, {examples, keys, width}});
    return {{q, k, v}, {body(q, k, v)}};
  }

  static Value products_of(const Value& q, const Value& k) { return matmul(q, move_axis(k, 2, 1)); }

  /// As a share of the norm. Whatever is not finite must be the same in both.
  static double error_of(std::span<const float> actual, std::span<const float> expected) {
    double error = 0;
    double norm = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (std::isfinite(expected[i])) {
        error += std::pow(double{actual[i]} - expected[i], 2);
        norm += std::pow(double{expected[i]}, 2);
      } else if (std::isnan(expected[i]) ? !std::isnan(actual[i]) : actual[i] != expected[i]) {
        return infinity;
      }
    }
    return error == 0 ? 0 : std::sqrt(error / norm);
  }
};

TEST_F(FastAttention, KeepsItsAccuracyOnAwkwardData) {
  std::vector<Array> arguments = noise(14);
  const auto q = [&](int example) { return Matrix(arguments[0], example); };
  const auto k = [&](int example) { return Matrix(arguments[1], example); };
  const auto v = [&](int example) { return Matrix(arguments[2], example); };
  // Scores on both sides of what i16 may multiply, and far beyond.
  Matrix::change(q(1).elements, 8);
  Matrix::change(q(2).elements, 25);
  // A common offset, and a channel that no query looks at.
  Matrix::change(k(3).elements, 1, 50);
  k(4).change_column(3, 1e6);
  q(4).change_column(3, 1e-6);
  Matrix::change(k(5).row(9), 1e6);
  Matrix::change(q(5).row(20), 1e6);
  // A huge value with a tiny weight.
  Matrix::change(v(6).row(40), 1e6);
  for (std::int64_t row = 0; row < queries; ++row) q(6).row(row)[0] = 2;
  k(6).row(40)[0] = -45;
  Matrix::change(q(7).elements, 1e-25);
  Matrix::change(k(7).elements, 1e25);
  Matrix::change(v(7).elements, 1e-25);
  Matrix::change(v(8).elements, 1e30, 1e31);
  // Zeros and subnormals.
  Matrix::change(v(9).elements, 0);
  for (const Matrix& x : {q(10), k(10), v(10)}) {
    Matrix::change(x.row(1), 0);
    Matrix::change(x.row(2), 1e-41);
  }
  q(11).row(3)[3] = not_a_number;
  v(11).row(100)[5] = infinity;
  v(11).row(7)[6] = not_a_number;
  k(12).row(50)[1] = -infinity;
  // Equal weights on equal values give the largest integer sums.
  Matrix::change(q(13).elements, 0);
  Matrix::change(v(13).elements, 0, -1);

  const ir::Function f = function_of(
      [](const Value& a, const Value& b, const Value& c) { return ops::attention(a, b, c); });
  Array expected = reference::interpret(f, arguments).front();
  for (const Variant& variant : for_every_dot_product()) {
    Array actual = driver::CompiledFunction(f, variant.options).run(arguments).front();
    for (std::int64_t example = 0; example < actual.shape()[0]; ++example) {
      EXPECT_LT(error_of(Matrix(actual, example).elements, Matrix(expected, example).elements),
                3e-4)
          << variant.name << ", example " << example;
    }
  }
}

TEST_F(FastAttention, RoundsOnlyUnderFast) {
  const std::vector<Array> arguments = noise(1);
  const ir::Function f = function_of(
      [](const Value& q, const Value& k, const Value& v) { return ops::attention(q, k, v); });
  Array expected = reference::interpret(f, arguments).front();
  const auto error_with = [&](const driver::Options& options) {
    Array actual = driver::CompiledFunction(f, options).run(arguments).front();
    return error_of(Matrix(actual, 0).elements, Matrix(expected, 0).elements);
  };
  EXPECT_LT(error_with({}), 1e-6);
  if (!driver::Options().target.has_feature("avx2")) return;
  driver::Options fast = scheduled_for("", avx2_target()).options;
  fast.precise = false;
  fast.fast = true;
  EXPECT_GT(error_with(fast), 1e-5);
}

TEST_F(FastAttention, AQueryHasTheSameBitsWhateverItDoesNotSee) {
  // Query `i` sees the keys up to `i + 70`, but for every fifth.
  const Value is_token =
      compare(CompareOp::not_equal, binary(BinaryOp::rem, ir::iota(keys), ir::from_extent(5)),
              ir::from_extent(3));
  const auto as_an_op = [&](const Value& q, const Value& k, const Value& v) {
    return ops::GroupedAttention(q, k, v, {.mask = is_token, .causal_offset = 70}).result();
  };
  const auto written_out = [&](const Value& q, const Value& k, const Value& v) {
    const Value last = unsqueeze(ir::iota(q.shape()[1]), {1}) + ir::from_extent(70);
    const Value is_seen =
        binary(BinaryOp::bit_and, is_token, compare(CompareOp::less_equal, ir::iota(keys), last));
    const Value mask = select(is_seen, like(q, 0), like(q, -3e38));
    return matmul(ops::softmax(products_of(q, k) / like(q, 6) + mask, {2}), v);
  };
  for (const bool is_op : {true, false}) {
    // By IEEE 754, a NaN behind a mask that is written out reaches every query.
    const std::vector<float> factors =
        is_op ? std::vector{1e6F, 1e30F, not_a_number, infinity} : std::vector{1e6F, 1e30F};
    const ir::Function f = is_op ? function_of(as_an_op) : function_of(written_out);
    for (const Variant& variant : for_every_dot_product()) {
      const driver::CompiledFunction compiled(f, variant.options);
      for (const std::int64_t rows : {queries, std::int64_t{2}}) {
        Array before = compiled.run(noise(2, rows)).front();
        for (const float factor : factors) {
          std::vector<Array> spoiled = noise(2, rows);
          Matrix::change(Matrix(spoiled[0], 0).row(1), factor);
          for (Array& x : spoiled) Matrix::change(Matrix(x, 1).elements, factor);
          for (const Matrix& x : {Matrix(spoiled[1], 0), Matrix(spoiled[2], 0)}) {
            for (const int key : {3, 68, 71, 100}) Matrix::change(x.row(key), factor);
          }
          Array after = compiled.run(spoiled, 5).front();
          EXPECT_TRUE(std::ranges::equal(Matrix(after, 0).row(0), Matrix(before, 0).row(0)))
              << variant.name << ", " << rows << " queries, times " << factor;
        }
      }
    }
  }
}

TEST_F(FastAttention, KnowsHowMuchAFormulaMagnifiesAnError) {
  const auto gain_of = [](const auto& formula) {
    const Value x = ir::parameter("x", {DType::f32, {}});
    const Value other = ir::parameter("other", {DType::f32, {}});
    const ir::Function f({x, other}, {formula(x, other), ir::scalar(DType::boolean, 1)});
    return schedule::cpu::score_gain({.score_mod = std::make_shared<const ir::Function>(f)});
  };
  using V = const Value&;
  EXPECT_EQ(gain_of([](V x, V bias) { return x / like(x, -8) + bias * bias; }), 0.125);
  EXPECT_EQ(gain_of([](V x, V) { return ops::soft_capped(like(x, 100) * x, 32); }), 100);
  EXPECT_EQ(gain_of([](V x, V y) { return select(compare(CompareOp::less, y, -y), x + x, y); }), 2);
  EXPECT_EQ(gain_of([](V x, V temperature) { return x * temperature; }), infinity);
  EXPECT_EQ(gain_of([](V x, V y) { return select(compare(CompareOp::less, x, y), x, y); }),
            infinity);
  EXPECT_EQ(gain_of([](V x, V) { return unary(UnaryOp::exp, x); }), infinity);
}

}  // namespace
}  // namespace plait::test
