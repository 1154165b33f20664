// Our own code generator, on what schedules seldom ask of it.

#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "support/lanewise.hpp"

namespace plait::testing {
namespace {

/// This machine, and the same with no more than AVX2.
std::vector<Target> both_widths() {
  Target narrow = backend::host_target();
  narrow.vector_bytes = std::min(narrow.vector_bytes, 32);
  return {backend::host_target(), narrow};
}

template <class Number>
Array counting_from(int first, int count, DType dtype) {
  Array array = Array::allocate(dtype, {count});
  std::iota(static_cast<Number*>(array.data()), static_cast<Number*>(array.data()) + count, first);
  return array;
}

/// Patterns that have instructions of their own, and then random ones.
std::vector<std::vector<int>> shuffle_patterns(int lanes) {
  const std::vector<std::function<int(int)>> rules = {
      [](int i) { return 2 * i; },
      [](int i) { return 2 * i + 1; },
      [&](int i) { return i / 2 + i % 2 * lanes; },
      [&](int i) { return (i + lanes) / 2 + i % 2 * lanes; },
      [&](int i) { return i / 4 * 4 + i % 4 / 2 + i % 2 * lanes; },
      [&](int i) { return i + i % 2 * lanes; },
      [&](int i) { return i < lanes / 2 ? i : i + lanes / 2; },
      [&](int i) { return i + lanes / 2; },
      [&](int i) { return lanes - 1 - i; },
      [](int i) { return i ^ 2; },
      [](int i) { return i ^ 4; },
      [](int i) { return i + 1; }};
  std::mt19937 random(lanes);
  std::vector<std::vector<int>> patterns(rules.size() + 8, std::vector<int>(lanes));
  for (std::size_t at = 0; at < patterns.size(); ++at) {
    for (int i = 0; i < lanes; ++i) {
      const int lane = at < rules.size() ? rules[at](i) : static_cast<int>(random() % 1024);
      patterns[at][i] = lane % (2 * lanes);
    }
  }
  return patterns;
}

template <class Number>
void expect_right_shuffles(DType dtype, int lanes, const Target& target) {
  const std::vector<std::vector<int>> patterns = shuffle_patterns(lanes);
  const auto shuffle_all = [&](loop::Builder& builder, const Registers& x) {
    Registers results;
    for (const auto& pattern : patterns) results.push_back(builder.shuffle(x[0], x[1], pattern));
    return results;
  };
  const std::vector<Array> results = run_lanewise(
      {counting_from<Number>(0, lanes, dtype), counting_from<Number>(lanes, lanes, dtype)}, lanes,
      shuffle_all, target);
  for (std::size_t at = 0; at < patterns.size(); ++at) {
    EXPECT_THAT(results[at].to_vector<Number>(), ::testing::ElementsAreArray(patterns[at]))
        << to_string(dtype) << " in " << target.vector_bytes << " bytes";
  }
}

TEST(CompiledShuffles, PutEachLaneInItsPlace) {
  for (const Target& target : both_widths()) {
    for (const int lanes : {2, 4, 8, 16, 32}) {
      expect_right_shuffles<float>(DType::f32, lanes, target);
      expect_right_shuffles<std::int64_t>(DType::i64, lanes, target);
    }
  }
}

/// In each step, every variable takes the value of the next, and in some steps one of them grows.
/// The moves form a cycle, which goes through memory if there are too few registers.
void expect_right_rotation(int variables, int lanes, const Target& target) {
  constexpr int steps = 7;
  const auto rotate = [&](loop::Builder& builder, const Registers& x) {
    Registers ring;
    for (int i = 0; i < variables; ++i) {
      ring.push_back(
          builder.variable(builder.binary(BinaryOp::add, x[0], builder.literal(x[0], i))));
    }
    builder.repeat(steps, [&](const sym::Expr& step) {
      const loop::Register first = builder.variable(ring.front());
      for (int i = 0; i < variables; ++i)
        builder.assign(ring[i], i + 1 < variables ? ring[i + 1] : first);
      builder.repeat(mod(step, 3), [&](const sym::Expr&) {
        builder.assign(ring[1], builder.binary(BinaryOp::add, ring[1], x[0]));
      });
    });
    return ring;
  };
  std::vector<std::int64_t> expected(variables);
  std::iota(expected.begin(), expected.end(), 100);
  for (int step = 0; step < steps; ++step) {
    std::ranges::rotate(expected, expected.begin() + 1);
    expected[1] += std::int64_t{100} * (step % 3);
  }
  const std::vector<Array> results =
      run_lanewise({counting_from<std::int64_t>(100, lanes, DType::i64)}, lanes, rotate, target);
  for (int i = 0; i < variables; ++i) {
    EXPECT_EQ(results[i].to_vector<std::int64_t>().front(), expected[i])
        << variables << " of " << lanes << " lanes in " << target.vector_bytes << " bytes";
  }
}

TEST(CompiledControl, VariablesKeepTheirValuesWhenRegistersRunOut) {
  for (const Target& target : both_widths()) {
    for (const int variables : {3, 13, 16, 31, 50}) {
      for (const int lanes : {1, 4, 16}) expect_right_rotation(variables, lanes, target);
    }
  }
}

TEST(Assembly, IsOurOwnForFloatsAndLlvmsForNarrowIntegers) {
  Target target = avx2_target();
  target.features += ",+fma,+bmi2";
  const auto is_llvms = [&](DType dtype) {
    const auto square = [](loop::Builder& builder, const Registers& x) {
      return Registers{builder.binary(BinaryOp::mul, x[0], x[0])};
    };
    const std::string text =
        backend::generate_assembly(lanewise_program({dtype}, 64, 8, square), target);
    return text.find(".Lfunc_end") != std::string::npos;
  };
  EXPECT_FALSE(is_llvms(DType::f32));
  EXPECT_TRUE(is_llvms(DType::i16));
}

}  // namespace
}  // namespace plait::testing
