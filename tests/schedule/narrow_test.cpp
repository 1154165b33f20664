// Products of 8-bit integers, and by narrow weights. Scales are powers of two and all else is
// small whole numbers, so each sum is exact in any order and no result needs a tolerance.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/llvm/backend.hpp"
#include "ir/packed/quantized_panels.hpp"
#include "ops/quantization.hpp"
#include "schedule/index_map.hpp"
#include "schedule/node_traits.hpp"
#include "support/comparison.hpp"
#include "support/op_cases/quantized_cases.hpp"
#include "transform/autodiff/differentiate.hpp"

namespace plait::test {
namespace {

using enum DType;
using ir::Expr;
using ir::Shape;
using ir::Value;

struct Narrow : testing::Test {
  Value stored(DType dtype, const Shape& shape, const Fill& fill = {}) {
    return t.weights(dtype, shape, fill);
  }
  Value scales(const Shape& shape) {
    Array array = sample(f32, *ir::static_extents(shape), integers(-2, 1), random);
    for (float& x : std::span(static_cast<float*>(array.data()), array.size())) x = std::exp2(x);
    return ir::constant(array);
  }
  Value rows(const Expr& depth) { return t.input(f32, {t.size(0), depth}); }

  /// [columns, depth], from one for each block of `size` along the depth.
  static Value in_blocks(const Value& table, std::int64_t size, std::int64_t depth) {
    const Shape& shape = table.shape();
    const Value copies = broadcast_to(unsqueeze(table, {2}), {shape[0], shape[1], size});
    return slice(reshape(copies, {shape[0], shape[1] * size}), 1, 0, depth);
  }
  static Value by_transposed(const Value& x, const Value& w) {
    return matmul(x, permute(w, {1, 0}));
  }
  static Value conv(const Value& x, const Value& w, std::int64_t groups = 1) {
    const ir::WindowAxis axis = {.kernel = w.shape()[0], .stride = 2, .before = 1, .after = 2};
    return ir::make(ir::Conv{{axis, axis}, groups}, {x, w});
  }

  /// Compares every target with the interpreter; gives the graph that the host schedules.
  ir::Function agreed() {
    const Trial trial = t.finish();
    const Comparison comparison(trial);
    comparison.expect_agreement(for_host());
    for (const Variant& variant : for_other_targets()) comparison.expect_agreement(variant);
    return driver::optimized_graph(trial.function, for_host().options);
  }

  /// For each result, what the last product before it reads: "f16", or "u4 + 2" with two tables.
  static std::vector<std::string> panels_in(const ir::Function& f) {
    std::vector<std::string> texts;
    for (const Value& result : f.results()) {
      std::string& text = texts.emplace_back();
      const ir::Function before(f.parameters(), {result});
      for (const ir::NodePtr& node : before.nodes()) {
        const std::optional<ir::PanelForm> form = ir::panel_form({node, 0});
        if (!form) continue;
        text = to_string(node->operands().front().dtype());
        if (const ir::WeightFormat* format = ir::format_in_panels({node, 0})) text = format->name;
        if (form == ir::PanelForm::interleaved && !is_float(node->types().front().dtype))
          text += " dots";
        if (const std::size_t tables = node->operands().size() - 1; tables > 0) {
          text += " + " + std::to_string(tables);
        }
      }
    }
    return texts;
  }

  Random random;
  TrialBuilder t = TrialBuilder::symbolic({{7}, {1}, {0}});
};

using testing::Each;
using testing::ElementsAre;

TEST_F(Narrow, WeightsStayNarrowInTheirPanels) {
  const Value x = rows(401);
  const Value zero = ir::scalar(i8, 0);
  t.result(matmul(x, cast(stored(f16, {401, 147}), f32)));
  t.result(by_transposed(x, cast(stored(bf16, {19, 401}), f32)));
  t.result(matmul(cast(x, f16), stored(f16, {401, 19})));
  t.result(matmul(x, ops::dequantize(stored(i8, {401, 70}), scales({70}), zero, f32)) *
           scales({70}));
  t.result(
      matmul(x, ops::dequantize(stored(u8, {401, 147}), scales({147}), stored(u8, {147}), f32)));
  t.result(matmul(x, ir::concat({ops::dequantize(stored(i8, {401, 16}), scales({}), zero, f32),
                                 ops::dequantize(stored(i8, {401, 16}), scales({16}), zero, f32)},
                                1)));
  t.result(conv(t.input(f32, {t.size(0), 4, 3, 32}),
                ops::dequantize(stored(u8, {3, 3, 16, 36}), scales({36}), stored(u8, {}), f32), 2));
  t.result(matmul(t.input(f32, {1, 401}),
                  ops::dequantize(stored(i8, {401, 75}), scales({}), ir::scalar(i8, -3), f32)));
  EXPECT_THAT(panels_in(agreed()),
              ElementsAre("f16", "bf16", "f16", "i8", "u8 + 2", "i8", "u8 + 2", "i8 + 2"));
}

TEST_F(Narrow, BlocksOfWeightsHaveAScaleAndAZeroPointEach) {
  const auto blocked = [&](const Value& codes, std::int64_t size,
                           const std::optional<Fill>& zeros) {
    const std::int64_t depth = codes.shape()[1].offset();
    const Shape table = {codes.shape()[0], sym::ceil_div(depth, size)};
    const Value zero =
        zeros ? in_blocks(stored(codes.dtype(), table, *zeros), size, depth) : like(codes, 0);
    const Value scale = in_blocks(scales(table), size, depth);
    t.result(by_transposed(rows(depth), ops::dequantize(codes, scale, zero, f32)));
  };
  const auto nibbles = [&](DType dtype, std::int64_t columns, std::int64_t depth) {
    return slice(ops::unpack_nibbles(stored(u8, {columns, (depth + 1) / 2}), dtype), 1, 0, depth);
  };
  blocked(nibbles(u8, 83, 416), 32, integers(0, 15));
  blocked(nibbles(i8, 67, 203), 16, std::nullopt);
  blocked(nibbles(i8, 19, 900), 900, integers(-8, 7));
  blocked(nibbles(u8, 67, 135), 9, std::nullopt);
  blocked(stored(i8, {70, 900}), 450, std::nullopt);
  blocked(stored(u8, {70, 64}), 2, Fill{});
  EXPECT_THAT(panels_in(agreed()),
              ElementsAre("u4 + 2", "i4 + 1", "i4 + 2", "u4 + 2", "i8 + 1", "f32"));
}

TEST_F(Narrow, BlocksMayRunAlongEitherAxisOfTheStoredMatrix) {
  const auto weights = [&](const char* format, const Shape& shape, const ScaleBlocks& blocks) {
    return quantized_weights(t, *ir::find_weight_format(format), shape, blocks);
  };
  t.result(matmul(rows(203), weights("i4", {203, 83}, {32, 0, f16, i8})));
  // As in a gradient: the sum runs across the blocks.
  t.result(matmul(rows(203), weights("u4", {203, 147}, {32, 1, f32, u8})));
  t.result(matmul(t.input(f32, {1, 403}), weights("i8", {403, 140}, {140, 1, bf16})));
  t.result(matmul(weights("u4", {70, 96}, {32}), t.input(f32, {96, t.size(0)})));
  t.result(matmul(t.input(f32, {3, t.size(0), 64}), weights("u4", {3, 64, 70}, {16, 1})));
  t.result(conv(t.input(f32, {t.size(0), 4, 3, 24}), weights("i4", {3, 3, 12, 36}, {12, 2}), 2));
  t.result(by_transposed(rows(96), reshape(weights("u4", {210, 32}, {32}), {70, 96})));
  EXPECT_THAT(panels_in(agreed()),
              ElementsAre("i4 + 2", "u4 + 2", "i8 + 1", "u4 + 1", "u4 + 1", "i4 + 1", "u4 + 1"));
}

TEST_F(Narrow, WeightsAreWidenedWhereTheirScalesAreIrregular) {
  const Value x = rows(128);
  const Value codes = stored(i8, {40, 128});
  const auto by_scaled = [&](const Value& scale) {
    t.result(by_transposed(x, ops::dequantize(codes, scale, like(codes, 0), f32)));
  };
  by_scaled(scales({40, 128}));
  by_scaled(slice(in_blocks(scales({40, 5}), 32, 160), 1, 3, 128));
  EXPECT_THAT(panels_in(agreed()), Each("f32"));
}

TEST_F(Narrow, FrozenWeightsStayQuantizedInAGradient) {
  const Value x = rows(160);
  const Value w = quantized_weights(t, *ir::find_weight_format("u4"), {96, 160}, {32});
  const Value y = by_transposed(x, w);
  t.result(reduce(BinaryOp::add, y * y, {0, 1}));
  const ir::Function gradient = transform::value_and_grad(t.finish().function, {0});
  const ir::Function prepared = driver::optimized_graph(gradient, for_host().options);
  int products = 0;
  for (const ir::NodePtr& node : prepared.nodes()) {
    if (!is_product(*node)) continue;
    ++products;
    EXPECT_EQ(ir::panel_form(node->operands()[1]), ir::PanelForm::quantized);
  }
  EXPECT_EQ(products, 2);
}

TEST_F(Narrow, ActivationsAreRoundedOnlyWhereTheWeightsAllowItAndNeverIfPrecise) {
  const ir::WeightFormat& format = *ir::find_weight_format("u4");
  const Value x = rows(256);
  t.result(by_transposed(x, quantized_weights(t, format, {70, 256}, {32})));
  t.result(by_transposed(
      x, quantized_weights(t, format, {70, 256}, {.size = 32, .activation_bits = 8})));
  const ir::Function f = t.finish().function;
  const auto rounds = [&](std::size_t result, const driver::Options& options) {
    return any_node(
        driver::optimized_graph({f.parameters(), {f.results()[result]}}, options),
        [](const ir::Node& node) { return name_of(node.op()) == "from_rounded_blocks"; });
  };
  for (const auto& [target, instruction] : {std::pair{avx2_target(), "vpmaddubsw"},
                                            {avx512_target(), "vpdpbusd"},
                                            {neon_target(), "sdot"}}) {
    EXPECT_FALSE(rounds(0, {.target = target}));
    EXPECT_TRUE(rounds(1, {.target = target}));
    EXPECT_FALSE(rounds(1, {.target = target, .precise = true}));
    const loop::Program program = driver::lower(f, {.target = target});
    EXPECT_THAT(backend::generate_assembly(program, target), testing::HasSubstr(instruction));
  }
}

TEST_F(Narrow, WeightsWithoutBlocksAndPointwiseFiltersTakeRoundedActivationsToo) {
  const auto by_columns = [&](const Shape& shape, int activation_bits) {
    const ir::Dequantize op = {
        .format = "i8", .length = shape[1], .activation_bits = activation_bits};
    return ir::make(op, {stored(i8, shape), scales({1, shape[1]})});
  };
  const auto pointwise = [&](const Value& weights) {
    const ir::WindowAxis point = {.kernel = 1};
    return ir::make(ir::Conv{{point, point}},
                    {t.input(f32, {t.size(0), 3, 2, 96}), reshape(weights, {1, 1, 96, 70})});
  };
  const ir::WeightFormat& u4 = *ir::find_weight_format("u4");
  t.result(matmul(rows(192), by_columns({192, 70}, 0)));
  t.result(matmul(rows(77), by_columns({77, 70}, 8)));
  t.result(pointwise(by_columns({96, 70}, 8)));
  t.result(pointwise(permute(quantized_weights(t, u4, {70, 96}, {32}), {1, 0})));
  const ir::Function f = t.finish().function;
  const auto panels = [&](const driver::Options& options) {
    return panels_in(driver::optimized_graph(f, options));
  };
  const Target target = avx512_target();
  EXPECT_THAT(panels({.target = target}), ElementsAre("i8", "i8 + 1", "i8 + 1", "u4 + 1"));
  EXPECT_THAT(panels({.target = target, .precise = true}), ElementsAre("i8", "i8", "i8", "u4 + 1"));
  EXPECT_EQ(panels({.target = target, .fast = true}).front(), "i8 + 1");
}

TEST_F(Narrow, AChosenMatrixIsPackedWithAllTheOthers) {
  const Expr expert = t.extent_from(t.input(i64, {}, integers(0, 4)), 4);
  const auto chosen = [&](const Value& all) { return reshape(slice(all, 0, expert, 1), {70, 96}); };
  const Value x = rows(96);
  t.result(by_transposed(x, chosen(stored(f32, {5, 70, 96}))));
  t.result(by_transposed(x, cast(chosen(stored(f16, {5, 70, 96})), f32)));
  t.result(by_transposed(x, chosen(quantized_weights(t, *ir::find_weight_format("u4"), {5, 70, 96},
                                                     {32, 2, f32, u8}))));
  const ir::Function prepared = agreed();
  EXPECT_THAT(panels_in(prepared), ElementsAre("f32", "f16", "u4 + 2"));
  for (const ir::NodePtr& node : prepared.nodes()) {
    if (!ir::panel_form({node, 0})) continue;
    const Value& panels = node->operands().front().operand(0);
    ASSERT_NE(panels.as<ir::Slice>(), nullptr);
    EXPECT_TRUE(schedule::is_given(schedule::without_reshapes(panels.operand(0))));
  }
}

TEST_F(Narrow, ScalesBecomeBf16OnlyIfThatIsExact) {
  const ir::Dequantize op = {"u4", 64, 1, 32};
  Array almost = sample(f32, {80, 2}, integers(1, 3), random);
  const Value exact = ir::constant(almost.copy());
  static_cast<float*>(almost.data())[159] = 257;
  for (const Value& table : {exact, ir::constant(almost)}) {
    t.result(by_transposed(rows(64), ir::make(op, {stored(u8, {80, 32}), table})));
  }
  std::vector<DType> dtypes;
  const ir::Function prepared = agreed();
  for (const Value& y : prepared.results()) dtypes.push_back(y.operand(1).operand(1).dtype());
  EXPECT_THAT(dtypes, ElementsAre(bf16, f32));
}

TEST_F(Narrow, WeightsThatDoNotFitTheirFormatAreRefused) {
  const Value bytes = stored(u8, {5, 16});
  const Value table = scales({5, 2});
  const auto expect_refusal = [](const ir::Dequantize& op, const std::vector<Value>& operands,
                                 const char* words) {
    EXPECT_THAT([&] { ir::make(op, operands); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
  };
  const ir::Dequantize op = {"u4", 32, 1, 16};
  expect_refusal({"q9", 32, 1, 16}, {bytes, table}, "\"q9\" is not one of i8, u8");
  expect_refusal({"i8", 16, 1, 8}, {bytes, table}, "i8 codes are stored as i8");
  expect_refusal({"u4", 33, 1, 17}, {bytes, table}, "the bytes of a row");
  expect_refusal({"u4", 32, 2, 16}, {bytes, table}, "there is no axis 2");
  expect_refusal({"u4", 32, 1, 0}, {bytes, table}, "the block must be from 1");
  expect_refusal({"u4", 32, 1, 8}, {bytes, table}, "the scales along axis 1");
  expect_refusal({"u4", 32, 1, 16, 4}, {bytes, table}, "activation_bits must be 0 or 8, not 4");
  expect_refusal(op, {bytes}, "2 or 3 operands");
  expect_refusal(op, {bytes, scales({10})}, "the scales must have rank 2");
  expect_refusal(op, {bytes, cast(table, f64)}, "the scales must be f32, f16 or bf16");
  expect_refusal(op, {bytes, table, stored(i8, {5, 2})}, "the zero points must be u8");
}

TEST_F(Narrow, AnInfiniteScaleIsAppliedToEachWeight) {
  const Value infinity = ir::scalar(f32, std::numeric_limits<double>::infinity());
  const Value codes = stored(i8, {128, 40}, integers(0, 1));
  const Value x = t.input(u8, {t.size(0), 128}, integers(1, 3));
  t.result(matmul(cast(x, f32), ops::dequantize(codes, infinity, like(codes, 0), f32)));
  EXPECT_THAT(panels_in(agreed()), ElementsAre("i8 + 1"));
}

TEST_F(Narrow, AGatherWidensOnlyWhatItTakes) {
  const Value tokens = t.input(i64, {t.size(0)}, integers(-300, 299));
  const Value tied =
      ops::dequantize(stored(i8, {300, 32}), scales({300, 1}), ir::scalar(i8, 0), f32);
  const Value packed = ops::unpack_nibbles(stored(u8, {300, 32}), u8);
  t.result(by_transposed(take(tied, tokens, 0), tied));
  t.result(take(cast(stored(bf16, {32, 300}), f32), tokens, 1));
  t.result(take(ops::dequantize(packed, in_blocks(scales({300, 2}), 32, 64), like(packed, 8), f16),
                tokens, 0));
  t.result(take(packed, tokens, 0));
  const Value sentences = t.input(i64, {t.size(0), t.size(0)}, integers(0, 299));
  t.result(
      take(quantized_weights(t, *ir::find_weight_format("u4"), {300, 64}, {32}), sentences, 0));
  const ir::Function prepared = agreed();
  for (const ir::NodePtr& node : prepared.nodes()) {
    if (node->as<ir::Constant>() != nullptr && node->types()[0].dtype == f32) {
      EXPECT_LE(node->types()[0].elements().offset(), 600);
    }
    if (node->as<ir::Gather>() == nullptr) continue;
    const Value* table = &node->operands().front();
    while (is_view(table->node->op())) table = &table->operand(0);
    EXPECT_NE(table->as<ir::Constant>(), nullptr);
  }
}

TEST_F(Narrow, BytesOfAnySignednessAreMultipliedWithoutSaturating) {
  const auto extreme = [](DType dtype) {
    return dtype == u8 ? integers(254, 255) : integers(-128, -127);
  };
  for (const DType left : {u8, i8}) {
    for (const DType right : {u8, i8}) {
      t.result(matmul(t.input(left, {t.size(0), 803}, extreme(left)),
                      stored(right, {803, 70}, extreme(right))));
    }
  }
  t.result(conv(t.input(i8, {t.size(0), 5, 4, 6}), stored(u8, {3, 3, 3, 22}), 2));
  t.result(matmul(t.input(i8, {3, t.size(0)}), t.input(u8, {t.size(0), 9})));
  t.result(ir::make(ir::Contract{}, {t.input(u8, {t.size(0)}), t.input(i8, {5})}));
  agreed();
}

TEST_F(Narrow, RareLargeWeightsDoNotSaturateEither) {
  // Pairs on both sides of the limit, and the largest of all, among weights that are far below it.
  const auto mostly_small = [&](const Shape& shape) {
    Array array = sample(i8, *ir::static_extents(shape), integers(-20, 20), random);
    auto* bytes = static_cast<std::int8_t*>(array.data());
    std::int64_t place = 2;
    for (const int sum : {128, 129, -128, -129, 254, -256}) {
      bytes[place] = static_cast<std::int8_t>(sum / 2);
      bytes[place + 1] = static_cast<std::int8_t>(sum - sum / 2);
      place += array.size() / 24 * 4 + 2;
    }
    return ir::constant(array);
  };
  const Fill highest = integers(255, 255);
  t.result(by_transposed(t.input(u8, {t.size(0), 1604}, highest), mostly_small({70, 1604})));
  t.result(by_transposed(t.input(i8, {t.size(0), 203}), mostly_small({160, 203})));
  t.result(conv(t.input(u8, {t.size(0), 4, 4, 128}, highest),
                permute(mostly_small({64, 3, 3, 64}), {1, 2, 3, 0}), 2));
  const Variant avx2 = scheduled_for("the AVX2 schedule", avx2_target());
  Comparison(t.finish()).expect_agreement(avx2);
  EXPECT_THAT(panels_in(driver::optimized_graph(t.finish().function, {.target = avx2_target()})),
              Each("i8 dots + 2"));
}

TEST_F(Narrow, ActivationsOnBothSidesOfTheirLimitsAreMultipliedExactly) {
  // Eight weights of 32 allow activations of 127 in one i16, and a pair of 80 allows 204.
  for (const double sign : {1, -1}) {
    for (const auto& [weight, limit] : {std::pair{32, 127}, {80, 204}}) {
      const Value weights = stored(i8, {96, 70}, integers(sign * weight, sign * weight));
      for (const double x : {limit, limit + 1}) {
        t.result(matmul(t.input(u8, {t.size(0), 96}, integers(x, x)), weights));
      }
    }
  }
  t.result(matmul(t.input(u8, {t.size(0), 1000}, integers(0, 130)),
                  stored(i8, {1000, 40}, integers(-70, 70))));
  Comparison(t.finish()).expect_agreement(scheduled_for("the AVX2 schedule", avx2_target()));
  EXPECT_THAT(panels_in(driver::optimized_graph(t.finish().function, {.target = avx2_target()})),
              Each("i8 dots + 2"));
}

TEST_F(Narrow, AProductOfDequantizedBytesIsOneOfIntegers) {
  const auto activations = [&](DType dtype, const Shape& shape) {
    return ops::dequantize(t.input(dtype, shape), scales({}), t.input(dtype, {}), f32);
  };
  const Value image = permute(activations(i8, {t.size(0), 6, 5, 4}), {0, 2, 3, 1});
  const Value first =
      conv(image, ops::dequantize(stored(i8, {3, 3, 6, 20}), scales({20}), ir::scalar(i8, 0), f32));
  const Value step = ir::scalar(f32, 512);
  const Value zero = ir::scalar(u8, 131);
  const Value between =
      ops::dequantize(ops::quantize(first + stored(f32, {20}), step, zero), step, zero, f32);
  t.result(first);
  t.result(conv(between,
                ops::dequantize(stored(u8, {2, 2, 10, 6}), scales({6}), stored(u8, {6}), f32), 2));
  t.result(
      by_transposed(activations(u8, {t.size(0), 21}),
                    ops::dequantize(stored(i8, {9, 21}), scales({9, 1}), stored(i8, {9, 1}), f32)));
  t.result(matmul(activations(u8, {2, 6, 7}), activations(u8, {2, 7, t.size(0)})));
  EXPECT_THAT(panels_in(agreed()), Each(testing::HasSubstr("8 dots")));
}

TEST_F(Narrow, ShortcutsBetweenQuantizedLayersChangeNoBit) {
  const double infinity = std::numeric_limits<double>::infinity();
  const Shape shape = {t.size(0), 6, 5, 19};
  const Value step = ir::scalar(f32, 2);
  const auto pooled = [](const Value& x, std::int64_t padding) {
    const ir::WindowAxis axis = {.kernel = 2, .before = padding};
    return ir::make(ir::Pool{BinaryOp::max, {axis, axis}}, {x});
  };
  for (const DType dtype : {u8, i8}) {
    const Value zero = t.input(dtype, {});
    // Odd numbers are ties, which go to the even step whatever the zero point is.
    const auto codes = [&] {
      return ops::quantize(t.input(f32, shape, integers(-600, 600)), step, zero);
    };
    const auto round_trip = [&](double scale) {
      return ops::dequantize(codes(), ir::scalar(f32, scale), t.input(dtype, {}), f32);
    };
    t.result(ops::quantize(round_trip(3) + round_trip(1), step, zero));
    t.result(ops::requantize(t.input(i32, shape, integers(-600, 600)), ir::scalar(f32, 0.5), zero));
    for (const double x : {std::nan(""), infinity, -infinity}) {
      t.result(ops::quantize(t.input(f32, {3}) + ir::scalar(f32, x), step, zero));
    }
    t.result(pooled(round_trip(3), 1));
    // Neither may be pooled as codes: the first has windows of padding alone.
    t.result(pooled(round_trip(3), 2));
    t.result(pooled(round_trip(-3), 1));
  }
  const auto pools_codes = [](const ir::NodePtr& node) {
    return node->as<ir::Pool>() != nullptr && node->types().front().dtype != f32;
  };
  const ir::Function optimized = agreed();
  EXPECT_EQ(std::ranges::count_if(optimized.nodes(), pools_codes), 2);
}

TEST_F(Narrow, AProductStaysInFloatsUnlessItsScalesFactorOut) {
  const auto small = [&](const Shape& shape) {
    return cast(t.input(i8, shape, integers(-9, 9)), f32);
  };
  const Value x = small({t.size(0), 21});
  const Value w = cast(stored(i8, {21, 9}), f32);
  t.result(matmul(x * scales({21}), w));
  t.result(matmul(x, w * scales({21, 1})));
  t.result(matmul(x - like(x, 0.5), w));
  t.result(matmul(x * t.input(f32, {}), w));
  // Sums of any depth might not fit in i32.
  t.result(matmul(small({6, t.size(0)}), small({t.size(0), 9})));
  EXPECT_THAT(panels_in(agreed()), Each(testing::Not(testing::HasSubstr("dots"))));
}

TEST_F(Narrow, EachCpuGetsItsOwnDotProduct) {
  t.result(matmul(t.input(u8, {t.size(0), 64}), stored(i8, {64, 64})));
  t.result(matmul(t.input(u8, {t.size(0), 64}), stored(i8, {64, 64}, integers(-60, 60))));
  const ir::Function f = t.finish().function;
  for (const auto& [target, instruction] : {std::pair{avx2_target(), "vpmaddwd"},
                                            {avx2_target(), "vpmaddubsw"},
                                            {avx512_target(), "vpdpbusd\t"},
                                            {neon_target(), "sdot"}}) {
    const loop::Program program = driver::lower(f, {.target = target});
    EXPECT_THAT(backend::generate_assembly(program, target), testing::HasSubstr(instruction));
  }
}

TEST_F(Narrow, AnArmHostGetsTheDotProductThatItsKernelReportsAndNoSve) {
  t.result(matmul(t.input(u8, {t.size(0), 64}), stored(i8, {64, 64})));
  t.result(t.input(DType::i64, {t.size(0)}) * t.input(DType::i64, {t.size(0)}));
  const ir::Function f = t.finish().function;
  const auto code_for = [&](std::uint64_t capabilities) {
    const Target target = target_for(neon_target().triple, "neoverse-v2",
                                     arm_host_features("+neon,+sve,+sve2", capabilities));
    return backend::generate_assembly(driver::lower(f, {.target = target}), target);
  };
  const std::string code = code_for(arm_dot_product_capability);
  EXPECT_THAT(code, testing::HasSubstr("sdot"));
  EXPECT_THAT(code, testing::Not(testing::ContainsRegex("z[0-9]+\\.[bhsd]")));
  EXPECT_THAT(code_for(0), testing::Not(testing::HasSubstr("sdot")));
}

TEST_F(Narrow, AnArmHostThatHidesItsCpuHasNeon) {
  EXPECT_TRUE(Target{.features = arm_host_features("", 0)}.has_feature("neon"));
}

}  // namespace
}  // namespace plait::test
