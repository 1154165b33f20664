// Products in block-scaled integers: their sums to the bit, and what rounding does to awkward data.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "backend/llvm/backend.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "reference/interpreter.hpp"
#include "support/comparison.hpp"
#include "support/op_cases/quantized_cases.hpp"
#include "target/integer_dots.hpp"

namespace plait::test {
namespace {

using enum DType;
using ir::Expr;
using ir::Shape;
using ir::Value;

std::span<float> floats_of(Array& x) {
  return {static_cast<float*>(x.data()), static_cast<std::size_t>(x.size())};
}

/// The roundings in the graph that `options` schedule.
std::vector<ir::Rounding> roundings_in(const ir::Function& f, const driver::Options& options) {
  std::vector<ir::Rounding> found;
  const ir::Function optimized = driver::optimized_graph(f, options);
  for (const ir::NodePtr& node : optimized.nodes()) {
    if (const auto rounding = ir::Rounding::of(*node)) found.push_back(*rounding);
  }
  return found;
}

/// `x @ (codes * scales)` as the scheme defines it: an integer product for each block, and then two
/// scales and a fused multiply-add. The codes are i32 [K, N], and the scales [blocks, N].
Value by_definition(const Value& x, const ir::Rounding& rounding, const Value& codes,
                    const Value& scales) {
  const std::vector<Value> left = round_blocks(x, rounding);
  const std::int64_t size = rounding.block_size;
  Value sums = ir::scalar(f32, 0);
  for (std::int64_t block = 0; block < scales.shape()[0].offset(); ++block) {
    const Value dots = matmul(cast(slice(left[0], 1, block * size, size), i32),
                              slice(codes, 0, block * size, size));
    const Value scaled = cast(dots, f32) * slice(scales, 0, block, 1);
    sums = cast(cast(scaled, f64) * cast(slice(left[1], 1, block, 1), f64) + cast(sums, f64), f32);
  }
  return sums;
}

/// The same for f32 weights, whose codes and scales are read back from their panels.
Value by_definition(const Value& x, const ir::Rounding& rounding, const Value& w) {
  const ir::PanelLayout layout = {{}, {0}, 1};
  const Value packed = through_rounded_panels(w, layout, rounding.block_size);
  const Shape table = {floor_div(w.shape()[0], rounding.block_size), w.shape()[1]};
  const Value scales = ir::PanelCutter(table, layout).unpack(packed.operand(1));
  const Value codes = packed / repeat_blocks(scales, 0, rounding.block_size, w.shape());
  return by_definition(x, rounding, cast(unary(UnaryOp::round, codes), i32), scales);
}

/// Expected to be one, so that i16 is worth it on any CPU.
Expr any_rows() { return ir::Symbol::bounded("m", {0, 1000}, 1); }

struct Rounded : testing::Test {
  Array noise(std::vector<std::int64_t> shape) {
    return sample(f32, std::move(shape), reals(-1, 1), random);
  }

  static Array run(const ir::Function& f, const driver::Options& options, const Array& x,
                   int threads = 1) {
    return driver::CompiledFunction(f, options).run({x}, threads).front();
  }
  static Array interpreted(const Value& parameter, const Value& result, const Array& x) {
    return reference::interpret({{parameter}, {result}}, {x}).front();
  }

  /// Calls `check` with `x @ w` as each instruction set computes it, and as f64 does.
  void for_each_product(const Array& x, const Array& w,
                        const std::function<void(Array&, Array&)>& check) {
    const Value rows = ir::parameter("x", {f32, {any_rows(), x.shape()[1]}});
    const ir::Function f({rows}, {matmul(rows, ir::constant(w))});
    Array exact =
        interpreted(rows, cast(matmul(cast(rows, f64), cast(ir::constant(w), f64)), f32), x);
    for (const Variant& variant : for_every_dot_product()) {
      SCOPED_TRACE(variant.name);
      ASSERT_EQ(roundings_in(f, variant.options).size(), 1);
      Array y = run(f, variant.options, x);
      check(y, exact);
    }
  }

  /// The same for `x^T @ dy`, the gradient of a layer's weights.
  static void for_each_gradient(const Array& x, const Array& dy,
                                const std::function<void(Array&, Array&)>& check) {
    const Value a = ir::parameter("x", {f32, {x.shape()[0], x.shape()[1]}});
    const Value b = ir::parameter("dy", {f32, {dy.shape()[0], dy.shape()[1]}});
    const auto gradient = [&](DType dtype) {
      const Value sums = ir::make(ir::Contract{{}, {}, {0}, {0}}, {cast(a, dtype), cast(b, dtype)});
      return ir::Function({a, b}, {cast(sums, f32)});
    };
    Array exact = reference::interpret(gradient(f64), {x, dy}).front();
    for (const Variant& variant : for_every_dot_product()) {
      if (integer_dots(variant.options.target).i16_speed <= 1) continue;
      SCOPED_TRACE(variant.name);
      const ir::Function optimized = driver::optimized_graph(gradient(f32), variant.options);
      const auto rounds = [](const ir::NodePtr& node) { return is_rounding(*node); };
      ASSERT_EQ(std::ranges::count_if(optimized.nodes(), rounds), 2);
      const driver::CompiledFunction compiled(gradient(f32), variant.options);
      Array y = compiled.run({x, dy}, 1).front();
      EXPECT_EQ(difference(compiled.run({x, dy}, 3).front(), y), "");
      check(y, exact);
    }
  }

  /// Each row on its own, as a share of its norm.
  static void expect_rows_near(Array& y, Array& exact) {
    const auto columns = static_cast<std::size_t>(y.shape()[1]);
    for (std::size_t row = 0; row < floats_of(y).size() / columns; ++row) {
      double error = 0;
      double norm = 0;
      for (std::size_t i = row * columns; i < (row + 1) * columns; ++i) {
        error += std::pow(double{floats_of(y)[i]} - floats_of(exact)[i], 2);
        norm += std::pow(double{floats_of(exact)[i]}, 2);
      }
      EXPECT_LE(std::sqrt(error), 3e-4 * std::sqrt(norm)) << "row " << row;
    }
  }

  Random random;
};

TEST_F(Rounded, SumsOfI16HaveTheBitsOfTheirDefinition) {
  for (const auto& [m, k, n] :
       {std::array<std::int64_t, 3>{1, 384, 200}, {7, 576, 83}, {29, 896, 150}, {5, 40, 272}}) {
    const Value x = ir::parameter("x", {f32, {m == 1 ? 1 : any_rows(), k}});
    const Value w = ir::constant(noise({k, n}));
    const ir::Function f({x}, {matmul(x, w)});
    // Their squares sum exactly in any order, so the scales are the interpreter's.
    const Array rows = sample(f32, {m, k}, integers(-200, 200), random);
    std::optional<Array> expected;
    for (const Variant& variant : for_every_dot_product()) {
      const std::vector<ir::Rounding> roundings = roundings_in(f, variant.options);
      ASSERT_EQ(roundings.size(), 1) << variant.name << ", K = " << k;
      if (!expected) expected = interpreted(x, by_definition(x, roundings.front(), w), rows);
      EXPECT_EQ(difference(run(f, variant.options, rows), *expected), "")
          << variant.name << ", K = " << k;
    }
  }
}

TEST_F(Rounded, SumsByCodesHaveTheBitsOfTheirDefinition) {
  constexpr std::int64_t k = 512;
  constexpr std::int64_t n = 70;
  for (const auto& [name, size] : {std::pair{"u4", 32},
                                   {"u4", 128},
                                   {"i4", 16},
                                   {"u2", 64},
                                   {"u8", 32},
                                   {"i8", 256},
                                   {"u5", 32},
                                   {"u6", 16}}) {
    const ir::WeightFormat& format = *ir::find_weight_format(name);
    Array bytes = sample(format.stored_dtype(), {n, k * format.bits / 8}, {}, random);
    // The largest codes of all, which meet a row of the largest activations.
    std::memset(bytes.data(), format.is_signed ? 0x77 : 0xff, k);
    const ir::Dequantize op = {name, k, 1, size, 8};
    const auto weights = [&](const Value& scales) {
      return permute(ir::make(op, {ir::constant(bytes), scales}), {1, 0});
    };
    const Value scales = ir::constant(noise({n, k / size}));
    const Value codes = cast(weights(ir::full(scales.shape(), traits(f32).one)), i32);
    const Value x = ir::parameter("x", {f32, {ir::Symbol::extent("m"), k}});
    const ir::Function f({x}, {matmul(x, weights(scales))});

    for (const Variant& variant : for_every_dot_product()) {
      const std::vector<ir::Rounding> roundings = roundings_in(f, variant.options);
      const IntegerDots dots = integer_dots(variant.options.target);
      ASSERT_EQ(roundings.size(), format.bits <= dots.code_bits || dots.i16_speed > 1 ? 1 : 0);
      if (roundings.empty()) continue;
      const Value defined = by_definition(x, roundings.front(), codes, permute(scales, {1, 0}));
      const driver::CompiledFunction compiled(f, variant.options);
      for (const std::int64_t m : {1, 5, 14}) {
        Array rows = sample(f32, {m, k}, integers(-20, 20), random);
        std::ranges::fill(floats_of(rows).first(k), 1);
        EXPECT_EQ(difference(compiled.run({rows}, 2).front(), interpreted(x, defined, rows)), "")
            << name << " in blocks of " << size << " with " << variant.name << ", M = " << m;
      }
    }
  }
}

TEST_F(Rounded, HugeScalesOfCodesDoNotOverflow) {
  Array scales = noise({40, 2});
  for (float& scale : floats_of(scales)) scale *= 1e35F;
  const Value w = ir::make(ir::Dequantize{"u4", 64, 1, 32, 8},
                           {ir::constant(sample(u8, {40, 32}, {}, random)), ir::constant(scales)});
  const Value x = ir::parameter("x", {f32, {3, 64}});
  const Value y = matmul(x, permute(w, {1, 0}));
  Array rows = noise({3, 64});
  for (float& element : floats_of(rows)) element *= 1e-3F;
  EXPECT_EQ(difference(run({{x}, {y}}, {}, rows), interpreted(x, y, rows), {.of_largest = 1e-5}),
            "");
}

TEST_F(Rounded, ParallelBlocksDoNotOverflow) {
  // Equal vectors reach Cauchy-Schwarz's bound, and a lone element the largest code.
  Array x = noise({4, 256});
  const std::span<float> rows = floats_of(x);
  std::ranges::fill(rows.first(256), 0.7F);
  std::ranges::fill(rows.subspan(256, 256), 0.0F);
  rows[300] = -3;
  Array w = noise({256, 64});
  for (std::size_t i = 0; i < floats_of(w).size(); ++i)
    floats_of(w)[i] = rows[i % 4 * 256 + i / 64] * (i % 8 < 4 ? 1.0F : -5.0F);
  for_each_product(x, w, expect_rows_near);
}

TEST_F(Rounded, EachRowKeepsItsAccuracyAtAnyMagnitude) {
  Array x = noise({8, 384});
  const std::array<float, 8> factors = {0, 1e-32F, 1e-22F, 1e-12F, 1, 1e18F, 1e20F, 3e36F};
  for (std::size_t i = 0; i < floats_of(x).size(); ++i) floats_of(x)[i] *= factors.at(i / 384);
  for_each_product(x, noise({384, 80}), expect_rows_near);
}

TEST_F(Rounded, TinyWeightsMeetHugeActivationsAndTheOtherWayRound) {
  for (const float factor : {1e-30F, 1e30F}) {
    Array x = noise({3, 128});
    Array w = noise({128, 80});
    for (float& element : floats_of(x)) element /= factor;
    for (float& element : floats_of(w)) element *= factor;
    for_each_product(x, w, expect_rows_near);
  }
}

TEST_F(Rounded, AnOutlierCostsAccuracyOnlyInItsOwnBlock) {
  Array x = noise({3, 384});
  Array w = noise({384, 80});
  floats_of(x)[5] = 1e6;
  floats_of(x)[384 + 200] = -1e6;
  for_each_product(x, w, expect_rows_near);
  // Where the weights ignore that block, the others are all that is left.
  floats_of(x)[384 + 200] = 1;
  std::ranges::fill(floats_of(w).first(std::size_t{128} * 80), 0.0F);
  for_each_product(x, w, expect_rows_near);
}

TEST_F(Rounded, SubnormalsCountAsNoMoreThanTheyAre) {
  Array x = noise({2, 128});
  for (float& element : floats_of(x)) element *= 1e-39F;
  for_each_product(x, noise({128, 80}), [](Array& y, Array& exact) {
    EXPECT_EQ(difference(y, exact, {.absolute = 128 * double{std::numeric_limits<float>::min()}}),
              "");
  });
}

TEST_F(Rounded, WhatIsNotFiniteMakesItsRowOrColumnNaNAndNoOther) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Array x = noise({5, 384});
  Array w = noise({384, 80});
  floats_of(x)[7] = std::numeric_limits<float>::quiet_NaN();
  floats_of(x)[384 + 383] = infinity;
  floats_of(x)[2 * 384 + 128] = -infinity;
  floats_of(w)[200 * 80 + 3] = infinity;
  floats_of(w)[79] = std::numeric_limits<float>::quiet_NaN();
  for_each_product(x, w, [](Array& y, Array& exact) {
    Array expected = exact.copy();
    for (float& element : floats_of(expected)) element += element * 0;
    EXPECT_EQ(difference(y, expected, {.of_largest = 3e-4}), "");
  });
}

TEST_F(Rounded, ARowHasTheSameBitsInAnyBatchOnAnyThreads) {
  const auto network = [&, w = ir::constant(noise({320, 384})),
                        v = ir::constant(noise({384, 200}))](const Expr& m) {
    const Value x = ir::parameter("x", {f32, {m, 320}});
    return ir::Function({x}, {matmul(unary(UnaryOp::tanh, matmul(x, w)), v)});
  };
  Array batch = noise({300, 320});
  floats_of(batch)[400] = 1e30;
  Array first = noise({1, 320});
  std::ranges::copy(floats_of(batch).first(320), floats_of(first).begin());
  const driver::Options fast = {.fast = true};
  Array alone = run(network(1), fast, first);
  const driver::CompiledFunction dynamic(network(any_rows()), fast);
  EXPECT_EQ(difference(dynamic.run({first}, 2).front(), alone), "");
  for (const int threads : {1, 2, 5}) {
    Array all = dynamic.run({batch}, threads).front();
    EXPECT_TRUE(std::ranges::equal(floats_of(all).first(200), floats_of(alone))) << threads;
  }
}

TEST_F(Rounded, EachRowOfAWeightsGradientKeepsItsAccuracyAtAnyMagnitude) {
  const std::array<float, 8> factors = {0, 1e-12F, 1e-8F, 1e-3F, 1, 1e18F, 1e20F, 3e36F};
  Array x = noise({300, 200});
  for (std::size_t i = 0; i < floats_of(x).size(); ++i) floats_of(x)[i] *= factors.at(i % 8);
  // Most rows of the cotangent are zeros, as for padding, and a few have one element.
  Array dy = noise({300, 150});
  for (std::size_t i = 0; i < floats_of(dy).size(); ++i) {
    const std::size_t row = i / 150;
    floats_of(dy)[i] *= row < 100 || i % 150 == row - 150 ? 1e-20F : 0;
  }
  for_each_gradient(x, dy, expect_rows_near);
}

TEST_F(Rounded, ParallelColumnsDoNotOverflow) {
  Array x = noise({256, 128});
  for (std::size_t i = 0; i < floats_of(x).size(); ++i) {
    if (i % 128 < 2) floats_of(x)[i] = i % 128 == 0 ? 0.7F : i / 128 == 9 ? -3.0F : 0.0F;
  }
  for_each_gradient(x, x, expect_rows_near);
}

TEST_F(Rounded, WhatIsNotFiniteSpoilsOnlyItsOwnLineOfAWeightsGradient) {
  Array x = noise({200, 128});
  Array dy = noise({200, 130});
  floats_of(x)[7] = std::numeric_limits<float>::quiet_NaN();
  floats_of(x)[199 * 128 + 127] = -std::numeric_limits<float>::infinity();
  floats_of(dy)[150 * 130 + 129] = std::numeric_limits<float>::infinity();
  floats_of(dy)[3] = std::numeric_limits<float>::quiet_NaN();
  for_each_gradient(x, dy, [](Array& y, Array& exact) {
    Array expected = exact.copy();
    for (float& element : floats_of(expected)) element += element * 0;
    EXPECT_EQ(difference(y, expected, {.of_largest = 3e-4}), "");
  });
}

TEST_F(Rounded, EachCpuGetsItsOwnInstruction) {
  const Value x = ir::parameter("x", {f32, {1, 1024}});
  const ir::Function f({x}, {matmul(x, ir::constant(noise({1024, 512})))});
  const std::string x86 = avx2_target().triple;
  for (const auto& [target, instruction] :
       {std::pair{avx2_target(), "vpmaddwd"},
        {target_for(x86, "alderlake", "+avx,+avx2,+avxvnni"), "vpdpwssd"},
        {target_for(x86, "skylake-avx512", "+avx2,+avx512f,+avx512bw"), "vpmaddwd"},
        {avx512_target(), "vpdpwssd"},
        {neon_target(), "smlal"}}) {
    const loop::Program program = driver::lower(f, {.target = target, .fast = true});
    EXPECT_THAT(backend::generate_assembly(program, target), testing::HasSubstr(instruction));
  }
}

TEST_F(Rounded, AnInstructionSetCanBeLeftOut) {
  const std::string all = "+avx2,+avx512f,+avxvnni,+avx512vnni,+fma";
  EXPECT_EQ(features_up_to("avx2", all), "+avx2,-avx512f,-avxvnni,-avx512vnni,+fma");
  EXPECT_EQ(features_up_to("avx2_vnni", all), "+avx2,-avx512f,+avxvnni,-avx512vnni,+fma");
  EXPECT_EQ(features_up_to("avx512", all), "+avx2,+avx512f,-avxvnni,-avx512vnni,+fma");
  EXPECT_EQ(features_up_to("avx512_vnni", all), all);
  EXPECT_THAT([&] { features_up_to("avx3", all); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("must be one of avx2, ")));
}

}  // namespace
}  // namespace plait::test
