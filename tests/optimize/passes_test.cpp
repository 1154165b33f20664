#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <plait/error.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <random>

#include "ir/arguments.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "optimize/cpu/pixels_as_columns.hpp"
#include "optimize/cpu/skip_padding.hpp"
#include "optimize/cpu/split_long_sums.hpp"
#include "optimize/decompose.hpp"
#include "optimize/layout/choose_layouts.hpp"
#include "optimize/layout/multiply_patches.hpp"
#include "optimize/lower_to_primitives.hpp"
#include "optimize/optimize.hpp"
#include "optimize/simplify/fold_batch_norm.hpp"
#include "optimize/simplify/fold_constants.hpp"
#include "optimize/simplify/fold_padding.hpp"
#include "optimize/simplify/merge_common_subexpressions.hpp"
#include "optimize/simplify/simplify.hpp"
#include "reference/interpreter.hpp"
#include "rewrite/constants.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/vmap/vmap.hpp"

namespace plait::optimize {
namespace {

ir::Function fully_optimized(const ir::Function& f, rewrite::Control control = {}) {
  return optimize(f, avx2_target(), control);
}

using namespace ir;
using rewrite::Control;
using testing::Contains;
using testing::Not;
using enum BinaryOp;
using Extents = std::vector<std::int64_t>;
using Pass = Function (*)(const Function&, Control&);

constexpr double infinity = std::numeric_limits<double>::infinity();

const Expr& batch() {
  static const Expr extent = Symbol::extent("batch", 2);
  return extent;
}

/// Each test has a stream of its own, so that it sees the same numbers when it is run alone.
std::mt19937& random_stream() {
  static std::map<const testing::TestInfo*, std::mt19937> streams;
  return streams[testing::UnitTest::GetInstance()->current_test_info()];
}

Array random_array(DType dtype, const Extents& shape) {
  std::mt19937& random = random_stream();
  Array array = Array::allocate(dtype, shape);
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const double value = static_cast<double>(random() % 2001) / 1000 - 1;
    set_element(array, i, Scalar::from_double(dtype, is_float(dtype) ? value : 2 * value));
  }
  return array;
}

Value input(const Shape& shape, DType dtype = DType::f32) { return parameter("x", {dtype, shape}); }
Value weights(const Extents& shape, DType dtype = DType::f32) {
  return constant(random_array(dtype, shape));
}
Value number(double value, DType dtype = DType::f32) { return scalar(dtype, value); }

/// The function of all the parameters behind `results`.
Function function_of(const std::vector<Value>& results) {
  std::vector<Value> parameters;
  const Function open({}, results);
  for (const NodePtr& node : open.nodes()) {
    if (node->as<Parameter>() != nullptr) parameters.push_back({node, 0});
  }
  return {parameters, results};
}

/// With a tolerance of 0, the arguments begin with the floats that inexact algebra gets wrong.
std::vector<Array> arguments_for(const Function& f, double tolerance) {
  sym::Values sizes;
  for (const Symbol& symbol : f.parameter_symbols()) sizes[symbol] = symbol.likely();
  const std::array special = {-0.0, 0.0, infinity, std::nan(""), 1e-40, -3e38};
  std::vector<Array> arguments;
  for (const Value& x : f.parameters()) {
    Array& array = arguments.emplace_back(random_array(x.dtype(), evaluate(x.shape(), sizes)));
    if (tolerance > 0 || !is_float(x.dtype())) continue;
    for (std::int64_t i = 0; i < std::min(array.size() / 2, std::ssize(special)); ++i) {
      set_element(
          array, i,
          Scalar::from_double(x.dtype(), special[(i + arguments.size() - 1) % special.size()]));
    }
  }
  return arguments;
}

void expect_same_meaning(const Function& before, const Function& after, double tolerance) {
  verify(after);
  const std::vector<Array> arguments = arguments_for(before, tolerance);
  const std::vector<Array> expected = reference::interpret(before, arguments);
  const std::vector<Array> actual = reference::interpret(after, arguments);
  for (std::size_t result = 0; result < expected.size(); ++result) {
    ASSERT_EQ(after.results()[result].type(), before.results()[result].type());
    for (std::int64_t i = 0; i < expected[result].size(); ++i) {
      const Scalar want = element(expected[result], i);
      const Scalar got = element(actual[result], i);
      const bool by_bits = tolerance == 0 && !std::isnan(want.to_double());
      ASSERT_TRUE(by_bits ? got == want : is_close(got, want, tolerance, tolerance))
          << to_string(got) << " is not " << to_string(want) << " in\n"
          << to_string(after);
    }
  }
}

/// How many nodes of each name do not depend on constants alone.
std::map<std::string_view, int> work_of(const Function& f) {
  const auto constants = rewrite::constant_nodes(f);
  std::map<std::string_view, int> counts;
  for (const NodePtr& node : f.nodes()) {
    if (!constants.contains(node.get())) ++counts[name_of(node->op())];
  }
  return counts;
}

/// A graph that a rule must rewrite, and near misses that it must leave alone.
struct Case {
  std::string rule;
  Value hit;
  std::vector<Value> misses;
};

void check(Pass pass, double tolerance, const std::vector<Case>& cases) {
  const auto rules_applied_to = [&](const Value& result) {
    std::vector<std::string> rules;
    Control control = {.observer = [&](auto rule, const Node&) { rules.emplace_back(rule); }};
    const Function f = function_of({result});
    expect_same_meaning(f, pass(f, control), tolerance);
    return rules;
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(c.rule);
    EXPECT_THAT(rules_applied_to(c.hit), Contains(c.rule));
    for (const Value& miss : c.misses) {
      EXPECT_THAT(rules_applied_to(miss), Not(Contains(c.rule))) << to_string(function_of({miss}));
    }
  }
}

// Layers as a channels-first model has them.

Window square_window(int kernel, int stride, int padding) {
  return Window(2, {.kernel = kernel, .stride = stride, .before = padding, .after = padding});
}

Value channels_last(const Value& x) { return permute(x, {0, 2, 3, 1}); }
Value channels_first(const Value& x) { return permute(x, {0, 3, 1, 2}); }
std::int64_t channels_of(const Value& x) { return *x.shape()[1].constant(); }
Value per_channel(const Value& x) { return weights({channels_of(x), 1, 1}); }

Value conv(const Value& x, int features, int kernel = 3, int stride = 1, int groups = 1) {
  const Value filters = weights({features, channels_of(x) / groups, kernel, kernel}) * number(0.3);
  const Value y = channels_first(make(Conv{square_window(kernel, stride, kernel / 2), groups},
                                      {channels_last(x), permute(filters, {2, 3, 1, 0})}));
  return y + per_channel(y);
}

Value max_pool(const Value& x) {
  return channels_first(make(Pool{max, square_window(2, 2, 0)}, {channels_last(x)}));
}

Value batch_norm(const Value& x) {
  const Value variance = per_channel(x) + number(2);
  return (x - -per_channel(x)) * (per_channel(x) / unary(UnaryOp::sqrt, variance)) + per_channel(x);
}

Value classify(const Value& x) {
  const Value pooled = reshape(mean(x, {2, 3}, true), {x.shape()[0], x.shape()[1]});
  return matmul(pooled, permute(weights({5, channels_of(x)}), {1, 0}));
}

TEST(Simplify, RoundsDifferentlyOnlyInWideFloats) {
  const Value x = input({3, 4});
  const Value half = input({3, 4}, DType::f16);
  const auto gate = [](const Value& v, double addend) {
    return like(v, 1) / (like(v, addend) + unary(UnaryOp::exp, v));
  };
  check(simplify, 1e-6,
        {{"cube", binary(pow, x, number(3)), {binary(pow, half, number(3, DType::f16))}},
         {"multiply_by_sigmoid", x * gate(x, 1), {x * gate(x, 0), half * gate(half, 1)}}});
}

TEST(Simplify, DoesOnlyExactArithmetic) {
  const Value x = input({3, 4});
  const Value y = input({3, 4});
  const Value i = input({3, 4}, DType::i32);
  const Value half = input({3, 4}, DType::f16);
  const Value less = compare(CompareOp::less, x, y);
  const auto invert = [](const Value& v) { return unary(UnaryOp::bit_not, v); };
  const auto through = [](const Value& v, DType dtype) { return cast(cast(v, dtype), v.dtype()); };
  check(simplify, 0,
        {{"multiply_by_one", number(1) * x, {x * number(-1), x * weights({4})}},
         {"divide_by_one", x / number(1), {number(1) / x}},
         {"add_negative_zero", number(-0.0) + x, {x + number(0)}},
         {"add_negative_zero", i + number(0, DType::i32), {i + number(1, DType::i32)}},
         {"subtract_zero", x - number(0), {x - number(-0.0), number(0) - x}},
         {"power_of_one", binary(pow, x, number(1)), {binary(pow, number(1), x)}},
         {"square", binary(pow, x, number(2)), {binary(pow, number(2), x)}},
         {"divide_by_power_of_two",
          x / number(-8),
          {x / number(3), x / number(0), x / number(infinity), x / number(0x1p-140),
           half / number(0x1p-20, DType::f16), i / number(2, DType::i32)}},
         {"negate_twice", -(-x), {-unary(UnaryOp::abs, x)}},
         {"invert_twice", invert(invert(i)), {invert(-i)}},
         {"select_always", select(number(1, DType::boolean), x, y), {select(less, x, y)}},
         {"select_never", select(number(0, DType::boolean), x, y), {select(less, x, y)}},
         {"select_either", select(less, x, x), {select(less, x, -x)}},
         {"cast_and_back",
          through(half, DType::f32),
          {through(x, DType::f16), through(x, DType::i64), through(half, DType::bf16),
           through(i, DType::f32), through(i, DType::i8),
           cast(cast(half, DType::f32), DType::f64)}}});
}

TEST(Simplify, AssumesNothingAboutNanAndInfinity) {
  const Value x = input({3, 4});
  const Function f = function_of(
      {x * number(0), binary(sub, x, x), binary(div, x, x), compare(CompareOp::equal, x, x)});
  Control control;
  EXPECT_EQ(simplify(f, control).results(), f.results());
}

TEST(Simplify, MergesAndDropsMovement) {
  const Value x = input({batch(), 6, 6});
  const Value row = input({1, 1, 6});
  const Value nothing = input({batch(), 0, 6});
  const Shape none = {0, 0, 0};
  const Value fill = number(7);
  const Value rows = broadcast_to(row, {1, 6, 6});
  const Value flat = reshape(x, {batch(), 36});
  const Value repeated = broadcast_to(input({}), {3, 4});
  check(simplify, 0,
        {{"drop_identity", make(Reshape{x.shape()}, {x}), {flat}},
         {"drop_identity", make(Expand{x.shape()}, {x}), {rows}},
         {"drop_identity", make(Permute{{0, 1, 2}}, {x}), {permute(x, {0, 2, 1})}},
         {"drop_identity", make(Slice{none, {1, 1, 1}, x.shape()}, {x}), {slice(x, 1, 5, 6, -1)}},
         {"drop_identity", make(Pad{none, none}, {x, fill}), {pad(x, {0, 1, 0}, {0, -1, 0}, fill)}},
         {"drop_identity", make(Concat{1}, {x}), {concat({x, x}, 1)}},
         {"drop_identity", make(Cast{DType::f32}, {x}), {cast(x, DType::f16)}},
         {"merge_reshapes", reshape(flat, {batch() * 4, 9}), {reshape(-flat, x.shape())}},
         {"merge_permutes", permute(permute(x, {1, 0, 2}), {0, 2, 1}), {permute(flat, {1, 0})}},
         {"merge_expands", broadcast_to(rows, {2, 6, 6}), {broadcast_to(rows, {2, 2, 6, 6})}},
         {"merge_slices", slice(slice(x, 1, 5, 5, -1), 1, 1, 2, 2), {slice(flat, 1, 1, 2)}},
         {"permute_as_reshape", permute(row, {2, 0, 1}), {permute(rows, {2, 0, 1})}},
         {"drop_empty_parts", concat({nothing, x, x}, 1), {concat({nothing, nothing}, 0)}},
         {"view_of_uniform", reshape(repeated, {12}), {reshape(rows, {36})}},
         {"compute_before_expanding",
          broadcast_to(row, x.shape()) * broadcast_to(input({6, 1}), x.shape()) + x,
          {x * row, row * input({1, 6, 1})}}});
}

TEST(FoldConstants, EvaluatesOnlyWhatIsSmall) {
  const Value small = weights({8, 8});
  const Value large = weights({65, 64});
  const Value square = weights({64, 64});
  check(fold_constants, 0,
        {{"fold_constants", -small, {-large, -input({3}), reduce(add, large, {0})}},
         {"fold_constants", iota(10), {iota(5000)}},
         {"fold_constants", matmul(small, small), {matmul(square, square)}},
         {"fold_constants",
          small * weights({1, 8}),
          {broadcast_to(weights({1, 8}), {8, 8}), -broadcast_to(weights({1, 8}), {8, 8})}}});
}

TEST(FoldConstants, GivesARepeatedValueAsABroadcast) {
  Control control;
  const Value holds = compare(CompareOp::greater_equal, iota(9), number(0, DType::i64));
  EXPECT_EQ(uniform_value(fold_constants(function_of({holds}), control).results()[0]),
            traits(DType::boolean).one);
}

TEST(FoldConstants, LeavesABadIndexForTheRun) {
  Control control;
  const Function f = function_of({take(weights({3}), number(3, DType::i64), 0)});
  const Function folded = fold_constants(f, control);
  EXPECT_THROW(reference::interpret(folded, {}), Error);
}

TEST(MergeCommonSubexpressions, MergesEqualComputationsButNotParameters) {
  const Value x = input({3, 4});
  const Value y = input({3, 4});
  check(merge_common_subexpressions, 0,
        {{"merge_common_subexpressions",
          x * number(2) + x * number(2),
          {-x + -y, (x - y) * (y - x), slice(x, 0, 0, 2) + slice(x, 0, 1, 2),
           number(0) - number(-0.0)}}});
}

TEST(InlineComposites, InlinesNestedBodiesUnderTheCompositesOrigin) {
  const Value x = input({3, 4});
  const std::vector<Value> results = [&] {
    const OriginScope scope({"layer", {}});
    return composite("outer", {x}, [](const std::vector<Value>& operands) {
      const OriginScope inner({"body", {}});
      return std::vector{ops::relu(operands[0]), ops::sigmoid(operands[0])};
    });
  }();
  const Function inlined = lower_to_primitives(function_of(results));
  expect_same_meaning(function_of(results), inlined, 0);
  for (const NodePtr& node : inlined.nodes()) {
    EXPECT_EQ(node->as<Composite>(), nullptr);
    EXPECT_EQ(node->origin().label, node == x.node ? "x" : "layer");
  }
}

TEST(Barrier, KeepsEqualWorkApartEvenAfterATransform) {
  const Value x = input({3, 4});
  const auto twice = [&](const Value& again) {
    return function_of({unary(UnaryOp::sin, x) * unary(UnaryOp::sin, again)});
  };
  const auto sines = [](const Function& f) {
    const Function optimized = remove_barriers(fully_optimized(f));
    expect_same_meaning(f, optimized, 1e-6);
    EXPECT_EQ(work_of(optimized)["barrier"], 0);
    return work_of(optimized)["sin"];
  };
  const Function apart = twice(make(Barrier{}, {x}));
  EXPECT_EQ(sines(twice(x)), 1);
  EXPECT_EQ(sines(apart), 2);
  EXPECT_EQ(sines(transform::vjp(apart, {0}, {0})), 2);
  EXPECT_EQ(sines(transform::vmap(apart, {0}, 5)), 2);
}

TEST(FoldPadding, MovesOnlyZerosAroundTheImageIntoAConvolution) {
  const Value x = input({batch(), 5, 4, 2});
  const auto convolved = [](const Value& v) {
    return make(Conv{square_window(3, 2, 1)}, {v, weights({3, 3, *v.shape()[3].constant(), 3})});
  };
  const Shape some = {0, 1, 2, 0};
  const Shape none = {0, 0, 0, 0};
  check(fold_padding, 1e-5,
        {{"fold_padding",
          convolved(pad(x, some, {0, 3, 0, 0}, number(0))),
          {convolved(pad(x, some, none, number(1))),
           convolved(pad(x, {0, -1, 0, 0}, some, number(0))),
           convolved(pad(x, some, {0, 0, 0, 1}, number(0))),
           convolved(pad(x, {1, 0, 0, 0}, some, number(0))),
           make(Pool{max, square_window(2, 2, 0)}, {pad(x, some, none, number(0))})}}});
}

TEST(PixelsAsColumns, TakesAPointwiseConvolutionThatHasItsChannelsFirst) {
  const auto convolved = [](std::int64_t side, std::int64_t features, const WindowAxis& axis = {},
                            std::int64_t groups = 1) {
    const Value image = permute(input({batch(), 16, side, side}), {0, 2, 3, 1});
    const std::int64_t taps = axis.kernel.offset();
    return make(Conv{{axis, axis}, groups}, {image, weights({taps, taps, 16 / groups, features})});
  };
  const auto leaving = [](const Value& y) { return permute(-y, {0, 3, 1, 2}); };
  const Pass pass = [](const Function& f, Control& control) {
    return pixels_as_columns(f, {avx2_target()}, control);
  };
  check(pass, 1e-5,
        {{"pixels_as_columns",
          leaving(convolved(12, 6)),
          {convolved(12, 6), leaving(convolved(5, 6)), leaving(convolved(12, 6, {.kernel = 2})),
           leaving(convolved(24, 6, {.stride = 2})), leaving(convolved(12, 6, {.before = 1}))}},
         {"pixels_as_columns", leaving(convolved(12, 6, {}, 2)), {}},
         {"pixels_as_columns", convolved(12, 2), {}}});
}

TEST(SkipPadding, TakesWindowsThatMostlyLieInThePadding) {
  const auto convolved = [](const Expr& side, const WindowAxis& axis, const Value& w) {
    return make(Conv{{axis, axis}}, {input({batch(), side, 9, 64}), w});
  };
  const Value finite = weights({3, 3, 64, 48});
  Array infinite = random_array(DType::f32, {3, 3, 64, 48});
  set_element(infinite, 0, Scalar::from_double(DType::f32, infinity));
  const WindowAxis wide = {.kernel = 3, .before = 6, .after = 6, .dilation = 6};
  const WindowAxis uneven = {.kernel = 3, .stride = 2, .before = 13, .after = 8, .dilation = 10};
  check(skip_padding, 1e-5,
        {{"skip_padding",
          convolved(8, wide, finite),
          {convolved(8, wide, constant(infinite)), convolved(8, wide, input(finite.shape())),
           convolved(8, {.kernel = 3, .before = 1, .after = 1}, finite)}},
         {"skip_padding", convolved(14, uneven, finite), {}},
         {"skip_padding", convolved(Symbol::extent("side", 4), wide, finite), {}}});
}

TEST(SplitLongSums, TakesASmallResultOfALongSum) {
  const auto gram = [](const Shape& left, const Value& right) {
    return make(Contract{{}, {}, {0}, {0}}, {input(left), right});
  };
  const Value batched =
      make(Contract{{1}, {0}, {2}, {1}}, {input({2, 3, 8200}), input({3, 8200, 2})});
  check(split_long_sums, 1e-3,
        {{"split_long_sums",
          gram({8192, 3}, input({8192, 2})),
          {gram({4096, 3}, input({4096, 2})), gram({8209, 3}, input({8209, 2})),
           gram({8192, 3}, weights({8192, 2}))}},
         {"split_long_sums", batched, {}}});
}

TEST(MultiplyPatches, TakesWindowsThatTileAnImageOfFewChannels) {
  const auto embedded = [](const Value& image, const Window& window) {
    const std::int64_t channels = image.shape().back().offset();
    const std::int64_t side = window.front().kernel.offset();
    return make(Conv{window}, {image, weights({side, side, channels, 5})});
  };
  const Value planes = channels_last(input({batch(), 3, 30, Symbol::extent("width", 45)}));
  const Pass under_fast = [](const Function& f, Control& control) {
    return multiply_patches(f, {avx2_target(), false, true}, control);
  };
  check(under_fast, 1e-4,
        {{"multiply_patches",
          embedded(planes, square_window(14, 14, 0)),
          {embedded(planes, square_window(14, 7, 0)), embedded(planes, square_window(14, 15, 0)),
           embedded(planes, square_window(14, 14, 1)), embedded(planes, square_window(4, 4, 0)),
           embedded(input({1, 8, 8, 16}), square_window(8, 8, 0))}},
         {"multiply_patches", embedded(input({batch(), 11, 15, 3}), square_window(5, 5, 0)), {}}});
}

TEST(FoldBatchNorm, FoldsConstantsOfEachChannelIntoAProductWithNoOtherUser) {
  const Value x = input({batch(), 4, 4, 4});
  const Value y = make(Conv{square_window(3, 1, 1), 2}, {x, weights({3, 3, 2, 4})});
  const Value scale = weights({4});
  const Value shift = weights({1, 4});
  const Value shifted = y + shift;
  const Value by_row = weights({4, 1});
  const Value transposed = make(Contract{{}, {}, {3}, {1}}, {x, weights({4, 4})});
  const Value half = matmul(cast(x, DType::f16), weights({4, 4}, DType::f16));
  const Value integer = matmul(cast(x, DType::i32), weights({4, 4}, DType::i32));
  check(fold_batch_norm, 1e-5,
        {{"fold_scale",
          scale * y,
          {y * scale + y, y * by_row, y * input({4}), y * number(infinity), y / scale}},
         {"fold_scale",
          transposed * scale,
          {matmul(x, input({4, 4})) * scale, matmul(x, weights({4})) * scale,
           half * number(3, DType::f16), integer * number(3, DType::i32)}},
         {"fold_scale_after_shift",
          shifted * scale,
          {shifted * scale + shifted, shifted * scale + y, (y + by_row) * scale}},
         {"fold_shift", scale + shifted, {shifted + by_row, (shifted + scale) * shifted}},
         {"fold_subtraction", y - shift, {y - by_row}},
         {"fold_subtraction_after_shift", shifted - scale, {shifted - x}},
         {"fold_negation", shift - y, {(shift - y) * y}},
         {"fold_negation_after_shift", scale - shifted, {by_row - shifted}}});
}

TEST(FoldBatchNorm, LeavesSharedWeightsIntact) {
  const Value x = input({batch(), 4});
  const Value shared = weights({4, 4});
  check(fold_batch_norm, 1e-5, {{"fold_scale", matmul(matmul(x, shared) * number(3), shared), {}}});
}

TEST(ChooseLayouts, SinksAPermuteWhereThatAddsNoOther) {
  const Value source = input({batch(), 3, 4, 5});
  const Value x = channels_first(source);
  const Value alike = channels_first(input(source.shape()));
  const Value opaque = input(x.shape());
  const Value unlike = permute(input({batch(), 5, 4, 3}), {0, 1, 3, 2});
  const Value column = channels_first(input({batch(), 1, 4, 5}));
  const Value picks = constant(Array::from<std::int64_t>({2, 0, -1, 1}, {4}));
  const Value flat = reshape(x, {batch(), 60});
  const Value swapped = permute(source, {0, 2, 1, 3});
  check(choose_layouts, 1e-5,
        {{"cancel_permutes", permute(x, {1, 0, 3, 2}), {x}},
         {"sink_through_elementwise", x * alike, {x * opaque, x * unlike}},
         {"sink_through_elementwise", input({5, 1, 4}) - x, {-permute(weights({2, 3}), {1, 0})}},
         {"sink_through_expand", broadcast_to(column, x.shape()), {x + input({4})}},
         {"sink_through_pad", pad(x, {0, 1, 2, -1}, {1, 0, 0, 3}, number(7)), {}},
         {"sink_through_slice", slice(x, 1, 4, 2, -2), {slice(opaque, 1, 0, 2)}},
         {"sink_through_concat", concat({x, alike}, 1), {concat({x, opaque}, 1)}},
         {"sink_through_gather", take(x, picks, 2), {take(opaque, picks, 2)}},
         {"sink_through_reshape",
          reshape(x, {1, batch(), 5, 1, 2, 6}),
          {flat, reshape(x, {batch(), 15, 4})}},
         {"sink_through_reshapes",
          reshape(flat, {batch(), 5, 12}),
          {reshape(flat, {batch(), 4, 15})}},
         {"sink_through_reduce", reduce(add, x, {0, 2}), {reduce(add, opaque, {0, 2})}},
         {"sink_into_contract",
          matmul(swapped, permute(source, {0, 2, 3, 1})),
          {matmul(swapped, weights({5, 2}))}}});
}

// Whole networks.

Value resnet(const Value& image) {
  Value x = max_pool(ops::relu(batch_norm(conv(image, 4))));
  const auto branch = [](const Value& v, int features, int stride) {
    return batch_norm(conv(ops::relu(batch_norm(conv(v, features, 3, stride))), features));
  };
  x = ops::relu(branch(x, 4, 1) + x);
  return classify(ops::relu(batch_norm(conv(x, 6, 1, 2)) + branch(x, 6, 2)));
}

Value efficientnet(const Value& image) {
  const Value stem = conv(pad(image, {0, 0, 0, 0}, {0, 0, 1, 1}, number(0)), 4, 3, 2);
  Value x = batch_norm(conv(stem, 4, 3, 1, 4));
  x = x * ops::sigmoid(x);
  const Value gate = conv(ops::relu(batch_norm(conv(mean(x, {2, 3}, true), 2, 1))), 4, 1);
  return classify(conv(batch_norm(conv(ops::sigmoid(gate) * x, 4, 1)) + stem, 3));
}

Value densenet(const Value& image) {
  Value x = image;
  for (int layer = 0; layer < 3; ++layer) x = concat({x, conv(ops::relu(batch_norm(x)), 2)}, 1);
  return classify(x);
}

Value unet(const Value& image) {
  const Value top = ops::relu(conv(image, 2));
  const Value middle = ops::relu(conv(max_pool(top), 3));
  const Value bottom = conv(max_pool(middle), 3);
  const Expr n = image.shape()[0];
  const Value repeated =
      reshape(broadcast_to(unsqueeze(bottom, {3, 5}), {n, 3, 2, 2, 2, 2}), {n, 3, 4, 4});
  const Value x = conv(concat({repeated, middle}, 1), 2);
  const Value nearest = iota(8) / number(2, DType::i64);
  return ops::softmax(conv(concat({top, take(take(x, nearest, 2), nearest, 3)}, 1), 3), {1});
}

Value shufflenet(const Value& image) {
  const Expr n = image.shape()[0];
  const Value x = conv(image, 6);
  const Value y = concat({slice(x, 1, 0, 3), conv(slice(x, 1, 3, 3), 3)}, 1);
  const Value shuffled = reshape(permute(reshape(y, {n, 2, 3, 8, 8}), {0, 2, 1, 3, 4}), y.shape());
  return classify(conv(ops::relu(shuffled), 2) + slice(shuffled, 1, 0, 2));
}

Value vision_transformer(const Value& image) {
  const Expr n = image.shape()[0];
  const Value x = permute(reshape(conv(image, 6, 3, 2), {n, 6, 16}), {0, 2, 1}) + weights({16, 6});
  const auto heads = [&](double scale) {
    const Value projected = matmul(x, weights({6, 6})) * number(scale) + weights({6});
    return permute(reshape(projected, {n, 16, 2, 3}), {0, 2, 1, 3});
  };
  const Value keys = permute(reshape(heads(0.2), {n * 2, 16, 3}), {0, 2, 1});
  const Value scores = matmul(heads(0.3) * number(0.5), reshape(keys, {n, 2, 3, 16}));
  const Value mixed = permute(matmul(ops::softmax(scores, {3}), heads(0.4)), {0, 2, 1, 3});
  return ops::standardize(x + reshape(mixed, x.shape()), {2}, 1e-5);
}

TEST(Optimize, LeavesNoNeedlessPermuteOnActivations) {
  struct Network {
    const char* name;
    Value (*build)(const Value&);
    /// One is at the input. The others are at the output, in a shuffle, or after attention.
    int permutes;
  };
  for (const Network& network : {Network{"resnet", resnet, 1},
                                 {"efficientnet", efficientnet, 1},
                                 {"densenet", densenet, 2},
                                 {"unet", unet, 2},
                                 {"shufflenet", shufflenet, 2},
                                 {"vision_transformer", vision_transformer, 2}}) {
    for (const Expr& n : {batch(), Expr(1)}) {
      SCOPED_TRACE(network.name);
      const Function f = function_of({network.build(input({n, 3, 8, 8}))});
      const Function optimized = fully_optimized(f);
      expect_same_meaning(f, optimized, 1e-4);
      EXPECT_EQ(work_of(optimized)["permute"], network.permutes) << to_string(optimized);
    }
  }
}

TEST(Optimize, KeepsImagesOfAnySizeChannelsLast) {
  const Value image = input({batch(), 3, Symbol::extent("height", 7), Symbol::extent("width", 10)});
  for (const auto build : {resnet, efficientnet}) {
    const Function f = function_of({build(image)});
    const Function optimized = fully_optimized(f);
    expect_same_meaning(f, optimized, 1e-4);
    EXPECT_EQ(work_of(optimized)["permute"], 1) << to_string(optimized);
  }
}

TEST(Optimize, LeavesOneAdditionOfBatchNormAndBias) {
  for (const int side : {1, 4}) {
    const Function f =
        function_of({batch_norm(batch_norm(conv(input({batch(), 3, side, side}), 4)))});
    const Function optimized = fully_optimized(f);
    expect_same_meaning(f, optimized, 1e-5);
    auto work = work_of(optimized);
    EXPECT_EQ(work["add"], 1);
    EXPECT_EQ(work["mul"] + work["sub"], 0);
  }
}

TEST(Optimize, IsRightWhereverItIsStopped) {
  const Function f = function_of({ops::relu(batch_norm(conv(input({batch(), 2, 2, 2}), 2, 1)))});
  int rewrites = 0;
  const auto count = [&](std::string_view, const Node&) { ++rewrites; };
  fully_optimized(f, {.observer = count});
  const int all = rewrites;
  ASSERT_GT(all, 0);
  for (int limit = 0; limit < all; ++limit) {
    rewrites = 0;
    const Control control = {.rewrites_left = limit, .observer = count};
    expect_same_meaning(f, fully_optimized(f, control), 1e-5);
    EXPECT_EQ(rewrites, limit);
  }
}

/// One random move or sum of values among `earlier`.
Value random_step(const std::vector<Value>& earlier, std::mt19937& random) {
  const auto below = [&](std::size_t end) { return static_cast<int>(random() % end); };
  const Value& x = below(3) > 0 ? earlier.back() : earlier[below(earlier.size())];
  if (x.rank() == 0 || sym::likely(x.type().elements()) > 300) return input({2, batch(), 1, 3});
  const int axis = below(x.rank());
  const Expr extent = x.shape()[axis];
  Shape shape = x.shape();
  Shape counts(x.rank(), 0);
  counts[axis] = 1;
  std::vector<Value> alike = earlier;
  std::erase_if(alike, [&](const Value& other) { return other.shape() != shape; });
  const Value& other = alike[below(alike.size())];
  switch (below(12)) {
    case 0: return x + other;
    case 1: return x - reduce(max, other, {axis}, true);
    case 2: return concat({other, x}, axis);
    case 3: return pad(x, counts, Shape(x.rank(), 0), number(below(2)));
    case 4: return slice(x, axis, extent - 1, floor_div(extent + 1, 2), -2);
    case 5: return reduce(add, x, {axis});
    case 6:
      return make(
          Contract{other_axes(x.rank(), {axis}), other_axes(x.rank(), {axis}), {axis}, {axis}},
          {x, other});
    case 7:
      shape.insert(shape.begin() + axis, 1 + below(2));
      return broadcast_to(unsqueeze(x, {axis}), shape);
    case 8:
      if (axis == 0) return x;
      shape[axis - 1] = shape[axis - 1] * extent;
      shape.erase(shape.begin() + axis);
      return reshape(x, shape);
    default: return move_axis(x, axis, below(x.rank()));
  }
}

TEST(Optimize, KeepsTheMeaningOfRandomGraphs) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Value image = channels_last(input({batch(), 2, 3, 2}));
    std::vector<Value> values = {channels_first(make(Pool{max, square_window(1, 1, 0)}, {image}))};
    while (values.size() < 14) values.push_back(random_step(values, random));
    const Function f = function_of({values[7], values[10], values.back()});
    expect_same_meaning(f, fully_optimized(f), 1e-3);
  }
}

}  // namespace
}  // namespace plait::optimize
