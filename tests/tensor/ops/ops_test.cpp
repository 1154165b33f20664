#include <gmock/gmock.h>
#include <plait/error.hpp>
#include <plait/ops.hpp>
#include <plait/transforms.hpp>

#include <cmath>
#include <limits>

#include "tensor/ops/op_table.hpp"

namespace plait::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

void for_each_op(void (*check)(const TensorCase&)) {
  for (const TensorCase& test : tensor_op_cases()) {
    SCOPED_TRACE(test.name);
    EXPECT_NO_THROW(check(test));
  }
}

TEST(EveryOp, MatchesALoopByNameAndByPosition) { for_each_op(expect_formula_in_both_forms); }
TEST(EveryOp, CompilesForAnyExtents) { for_each_op(expect_formula_when_compiled_for_any_extents); }
TEST(EveryOp, IgnoresTheOrderOfNamedAxes) { for_each_op(expect_no_change_from_permuted_inputs); }
TEST(EveryOp, PassesFiniteDifferences) { for_each_op(expect_finite_differences); }
TEST(EveryOp, MatchesALoopUnderVmap) { for_each_op(expect_vmap_to_match_a_loop); }

class Ops : public testing::Test {
  OnDevice device_{Device::reference};
};

TEST_F(Ops, CreateTensorsOfEitherKind) {
  EXPECT_EQ(zeros({a(2)}).dtype(), DType::f32);
  EXPECT_EQ(full({2}, 0.5).dtype(), DType::f64);
  EXPECT_EQ(iota(a(3)).shape(), Shape({a(3)}));
  EXPECT_THAT(zeros({1, 2}, DType::i32).to_vector<int>(), ElementsAre(0, 0));
  EXPECT_THAT(full({a(2)}, 7, DType::u8).to_vector<std::uint8_t>(), ElementsAre(7, 7));
  EXPECT_THAT(iota(3, DType::f32).to_vector<float>(), ElementsAre(0, 1, 2));
  EXPECT_TRUE(is_structural_zero(sum(-pad(zeros({a(2), b(2)}), {{a, 1, 1}}), b)));
  EXPECT_FALSE(is_structural_zero(pad(zeros({a(2)}), {{a, 1, 1}}, 1)));
}

TEST_F(Ops, CompareInSixDirections) {
  const Tensor x = iota(a(3));
  EXPECT_EQ((x == 1).dtype(), DType::boolean);
  EXPECT_THAT(doubles(x == 1), ElementsAre(0, 1, 0));
  EXPECT_THAT(doubles(x != 1), ElementsAre(1, 0, 1));
  EXPECT_THAT(doubles(x < 1), ElementsAre(1, 0, 0));
  EXPECT_THAT(doubles(x <= 1), ElementsAre(1, 1, 0));
  EXPECT_THAT(doubles(x > 1), ElementsAre(0, 0, 1));
  EXPECT_THAT(doubles(x >= 1), ElementsAre(0, 1, 1));
  EXPECT_THAT(doubles((x > 0) & ~(x == 2)), ElementsAre(0, 1, 0));
  EXPECT_THAT(doubles((x < 1) | (x > 1)), ElementsAre(1, 0, 1));
}

TEST_F(Ops, AssignInPlaceWithoutChangingCopies) {
  const Tensor original = iota(a(3));
  Tensor x = original;
  ((((x += original) -= 9) *= 3) /= 2) %= 7;
  EXPECT_THAT(doubles(x), ElementsAre(-6, -3, 0));
  EXPECT_THAT(doubles((x &= 6) |= 1), ElementsAre(3, 5, 1));
  EXPECT_THAT(doubles(original), ElementsAre(0, 1, 2));
}

TEST_F(Ops, GiveALiteralTheDtypeBesideIt) {
  EXPECT_THAT((7 / (iota(a(3), DType::i8) + 1.0)).to_vector<std::int8_t>(), ElementsAre(7, 3, 2));
  EXPECT_EQ((0.1 * zeros({}, DType::f16)).dtype(), DType::f16);
  EXPECT_THAT(select(iota(2) == 0, 1, 0.5F).to_vector<float>(), ElementsAre(1, 0.5));
  EXPECT_THAT(doubles(iota(a(2)) + full({}, 5, DType::i64)), ElementsAre(5, 6));
}

TEST_F(Ops, TakeMaxAndMinOfTwoTensorsElementwise) {
  EXPECT_THAT(doubles(max(iota(a(2)), iota(b(2)))), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(doubles(min(iota(a(2)), iota(b(2)))), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(doubles(max(iota(3), {0})), ElementsAre(2));
}

TEST_F(Ops, ReduceNoElementsToTheIdentity) {
  const Tensor none = zeros({a(0)});
  constexpr float infinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(sum(none, a).item<float>(), 0);
  EXPECT_EQ(prod(none, a).item<float>(), 1);
  EXPECT_EQ(max(none, a).item<float>(), -infinity);
  EXPECT_EQ(min(none, a).item<float>(), infinity);
  EXPECT_TRUE(std::isnan(mean(none, a).item<float>()));
  EXPECT_EQ(reduce(none, a, 3, Reducer::max).item<float>(), 3);
}

TEST_F(Ops, ReduceFromAnInitialValue) {
  const Tensor x = Tensor::from<int>({3, 5}, {a(2)});
  EXPECT_EQ(reduce(x, a, 2, Reducer::sum).item<int>(), 10);
  EXPECT_EQ(reduce(x, a, 2, Reducer::prod).item<int>(), 30);
  EXPECT_EQ(reduce(x, a, 2, Reducer::max).item<int>(), 5);
  EXPECT_EQ(reduce(x, a, 2, Reducer::min).item<int>(), 2);
}

TEST_F(Ops, ContractBytesOfEitherSignExactly) {
  const Tensor x = Tensor::from<std::uint8_t>({255, 255}, {a(2)});
  EXPECT_EQ(contract(x, Tensor::from<std::int8_t>({-128, -1}, {a(2)}), a).item<int>(), -255 * 129);
}

TEST_F(Ops, SliceAsNumPyDoesWhetherOrNotTheExtentIsKnown) {
  struct Row {
    std::int64_t start, stop, step;
    std::vector<double> expected;
  };
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  for (const Row& row : {Row{-2, most, 1, {3, 4}},
                         {3, 1, 1, {}},
                         {-9, 2, 1, {0, 1}},
                         {7, 9, 1, {}},
                         {most, -most, -2, {4, 2, 0}},
                         {3, 0, -1, {3, 2, 1}},
                         {1, 5, most, {1}}}) {
    const auto cut = [&](const Tensor& x) { return slice(x, a, row.start, row.stop, row.step); };
    EXPECT_EQ(doubles(cut(iota(a(5)))), row.expected);
    EXPECT_EQ(doubles(jit(cut, {.dynamic = {a}})(iota(a(5)))), row.expected);
  }
}

TEST_F(Ops, SpreadAnInfinityOnlyUnderTheKernelOfATransposedConvolution) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Tensor x = Tensor::from<float>({infinity, 2}, {1, 1, 2});
  const Tensor kernel = Tensor::from<float>({1, 2, 3}, {1, 1, 3});
  EXPECT_THAT(doubles(conv_transpose(x, kernel, {.stride = 2})),
              ElementsAre(infinity, infinity, infinity, 4, 6));
}

TEST_F(Ops, CountWithAScalarUpdate) {
  const Tensor places = Tensor::from<int>({2, 0, 2, -1}, {b(4)});
  EXPECT_THAT(doubles(scatter_add(zeros({a(3)}), places, 1, a)), ElementsAre(1, 0, 3));
}

TEST_F(Ops, GiveZerosForAQueryThatSeesNoKey) {
  const Tensor queries = zeros({3, 1});
  const Tensor keys = Tensor::from<float>({2, 4}, {2, 1});
  const Tensor last_key = Tensor::from<int>({0, 1}, {2}) == 1;
  const Tensor hidden = log(Tensor::from<float>({1, 0, 1}, {3, 1}));
  const auto attend = [&](const Tensor& q, const AttentionOptions& options) {
    return attention(q, keys, keys, options);
  };
  EXPECT_THAT(doubles(attend(queries, {.causal = true})), ElementsAre(0, 2, 3));
  EXPECT_THAT(doubles(attend(queries, {.causal = true, .mask = last_key})), ElementsAre(0, 0, 4));
  EXPECT_THAT(doubles(attend(queries, {.mask = hidden})), ElementsAre(3, 0, 3));
  const auto loss = [&](const Tensor& q) { return sum(attend(q, {.mask = hidden})); };
  EXPECT_THAT(doubles(grad(loss)(queries)), ElementsAre(1, 0, 1));
}

TEST_F(Ops, PassNoDerivativeThroughDetach) {
  const auto loss = [](const Tensor& x) { return sum(x * detach(x)); };
  EXPECT_THAT(doubles(grad(loss)(iota(a(3), DType::f64))), ElementsAre(0, 1, 2));
  EXPECT_THAT(doubles(grad(loss)(iota(3, DType::f64))), ElementsAre(0, 1, 2));
}

TEST_F(Ops, DrawRandomNumbersFromTheKeyAlone) {
  const Tensor key = random_key(7);
  EXPECT_EQ(doubles(uniform(key, {a(2), b(3)})), doubles(uniform(random_key(7), {2, 3})));
  EXPECT_NE(doubles(uniform(key, {4})), doubles(uniform(random_key(7 + (1LL << 32)), {4})));
  EXPECT_NE(doubles(uniform(key, {4})), doubles(uniform(derive_key(key, 0), {4})));

  const auto draw = [](const Tensor& own) { return normal(own, {b(2)}); };
  const Tensor rows = vmap(draw, a)(derive_key(key, iota(a(3))));
  EXPECT_EQ(doubles(gather(rows, 2, a)), doubles(draw(derive_key(key, 2))));
  EXPECT_NE(doubles(gather(rows, 1, a)), doubles(gather(rows, 2, a)));
}

TEST(RandomOps, HaveTheirMomentsAndCompileOnceForAllKeys) {
  const auto moments = [](const Tensor& x) { return std::pair(mean(x), mean(x * x)); };
  const Shape many = {a(100'000)};
  const auto [center, spread] = moments(normal(random_key(1), many));
  EXPECT_NEAR(center.item<float>(), 0, 0.02);
  EXPECT_NEAR(spread.item<float>(), 1, 0.02);
  const auto average = [&](int seed) {
    return mean(uniform(derive_key(random_key(seed), seed), many)).item<float>();
  };
  EXPECT_NEAR(average(5), 0.5, 0.01);
  const std::int64_t compiled = compilation_count();
  EXPECT_NE(average(6), average(7));
  EXPECT_EQ(compilation_count(), compiled);
}

class Mistakes : public Ops {
 public:
  const Tensor x = zeros({a(2), b(3)});
  const Tensor y = zeros({b(4), c(5)});
  const Tensor plain = zeros({2, 3});
  const Tensor whole = zeros({a(2)}, DType::i32);
};

TEST_F(Mistakes, ShowBothShapesOneAboveTheOther) {
  const std::string place = "ops_test.cpp:" + std::to_string(__LINE__ + 1) + ": ";
  const auto mistake = [&] { return contract(x, y, b); };
  EXPECT_THAT(mistake,
              ThrowsMessage<Error>(
                  place + "contract: axis \"b\" is 3 in the left operand [a: 2, b: 3]\n" +
                  std::string(place.size(), ' ') + "but 4 in the right operand [b: 4, c: 5]"));
}

TEST_F(Mistakes, InElementwiseOps) {
  EXPECT_MISTAKE(x + y, "add: axis \"b\" is 3 in the left operand [a: 2, b: 3] but 4 in the right");
  EXPECT_MISTAKE(x * zeros({b(1)}), "mul: axis \"b\" is 3 in the left operand [a: 2, b: 3] but 1");
  EXPECT_MISTAKE(max(x, y), "max: axis \"b\" is 3");
  EXPECT_MISTAKE(
      x - plain,
      "sub: the left operand [a: 2, b: 3] is named but the right operand [2, 3] is positional");
  EXPECT_MISTAKE(plain / zeros({2}),
                 "div: the left operand [2, 3] and the right operand [2] do not broadcast");
  EXPECT_MISTAKE(x < whole,
                 "less: dtypes do not mix: f32 in the left operand [a: 2, b: 3] but i32");
  EXPECT_MISTAKE(whole * 0.5, "the literal 0.5 does not fit the dtype i32");
  EXPECT_MISTAKE(full({2}, 256, DType::u8), "the literal 256 does not fit the dtype u8");
  EXPECT_MISTAKE((x > 0) + (x > 1), "add: it is not defined for bool");
  EXPECT_MISTAKE(gelu(whole), "gelu: the operand [a: 2] must have a float dtype, not i32");
  EXPECT_MISTAKE(select(x, 1, 0), "select: the condition [a: 2, b: 3] must be bool, not f32");
  EXPECT_MISTAKE(select(true, x, y), "select: axis \"b\" is 3 in the first choice");
  EXPECT_MISTAKE(uniform(whole, {2}), "uniform: the key must be a u64 scalar");
  EXPECT_MISTAKE(normal(random_key(0), {2}, DType::i32), "normal: the dtype must be a float");
}

TEST_F(Mistakes, InReductionsAndContractions) {
  EXPECT_MISTAKE(sum(x, c), "sum: there is no axis \"c\" in [a: 2, b: 3]");
  EXPECT_MISTAKE(max(x, 0), "max: the axes of [a: 2, b: 3] have names");
  EXPECT_MISTAKE(softmax(plain, 2), "softmax: there is no axis 2 in [2, 3]");
  EXPECT_MISTAKE(prod(x, {a, a}), "prod: axis \"a\" of [a: 2, b: 3] is given twice");
  EXPECT_MISTAKE(mean(whole), "mean: the operand [a: 2] must have a float dtype");
  EXPECT_MISTAKE(argmax(zeros({a(0)}), a), "argmax: axis \"a\" of [a: 0] is empty");
  EXPECT_MISTAKE(reduce(x, a, x, Reducer::sum),
                 "reduce: the initial value [a: 2, b: 3] must be a scalar");
  EXPECT_MISTAKE(contract(x, y, a),
                 "contract: there is no axis \"a\" in the right operand [b: 4, c: 5]");
  EXPECT_MISTAKE(contract(x, zeros({a(1), b(3)}), b), "contract: axis \"a\" is 2");
  EXPECT_MISTAKE(contract(x, whole, a), "contract: dtypes do not mix");
  EXPECT_MISTAKE(
      matmul(x, x),
      "matmul: the left operand [a: 2, b: 3] and the right operand [a: 2, b: 3] share 2");
  EXPECT_MISTAKE(matmul(plain, plain),
                 "matmul: axis 1 is 3 in the left operand [2, 3] but axis 0 is 2");
  EXPECT_MISTAKE(sparse_cross_entropy(x, whole, a),
                 "sparse_cross_entropy: the targets [a: 2] must have the axes [b]");
}

TEST_F(Mistakes, InIndexingAndMovement) {
  EXPECT_MISTAKE(gather(x, y, a), "gather: the indices [b: 4, c: 5] must have an integer dtype");
  EXPECT_MISTAKE(gather(x, iota(a(3)), b),
                 "gather: axis \"a\" is 2 in the operand [a: 2, b: 3] but 3 in the indices");
  EXPECT_MISTAKE(scatter_add(x, iota(c(2)), x, b),
                 "scatter_add: the updates [a: 2, b: 3] must have the axes [a, c]");
  EXPECT_MISTAKE(rename(x, a, b), "rename: axis \"b\" would be repeated");
  EXPECT_MISTAKE(
      split(x, b, {c(2), d(2)}),
      "split: [c: 2, d: 2] has 4 positions, but axis \"b\" of the operand [a: 2, b: 3] has 3");
  EXPECT_MISTAKE(split(x, b, {3, 1}),
                 "split: the operand [a: 2, b: 3] and the shape [3, 1] must be both");
  EXPECT_MISTAKE(merge(x, a, b), "merge: axis \"b\" would be repeated");
  EXPECT_MISTAKE(broadcast(x, {a(2)}), "broadcast: axis \"a\" would be repeated");
  EXPECT_MISTAKE(reshape(x, {c(6)}), "reshape: the axes of [a: 2, b: 3] have no order");
  EXPECT_MISTAKE(reshape(plain, {4}), "reshape: [4] has 4 positions");
  EXPECT_MISTAKE(expand(x, {a(2), c(3)}),
                 "expand: axis \"b\" of the operand [a: 2, b: 3] does not fit");
  EXPECT_MISTAKE(permute(x, b), "permute: the order leaves out axis \"a\"");
  EXPECT_MISTAKE(pad(x, {{a, -2, -1}}), "pad: axis \"a\" of [a: 2, b: 3] is too short");
  EXPECT_MISTAKE(slice(x, a, 0, 1, 0), "slice: the step along axis \"a\" must not be 0");
  EXPECT_MISTAKE(concat({x, y}, b), "concat: part 1 [b: 4, c: 5] must have the axes [a, b]");
  EXPECT_MISTAKE(concat({plain, zeros({2, 4})}, 0), "concat: axis 1 is 3 in part 0 [2, 3] but 4");
}

TEST_F(Mistakes, InWindowsAndAttention) {
  const Tensor weights = zeros({a(1), b(3), c(4)});
  EXPECT_MISTAKE(conv(x, weights), "conv: the input [a: 2, b: 3] is named: list its spatial axes");
  EXPECT_MISTAKE(conv(x, x, a, b), "conv: the weights [a: 2, b: 3] must have the spatial axes");
  EXPECT_MISTAKE(conv(x, weights, b, a),
                 "conv: axis \"a\" is 2 in the input [a: 2, b: 3] but 1 in the weights");
  EXPECT_MISTAKE(conv(broadcast(x, {c(4)}), weights, a, b), "conv: axis \"c\" would be repeated");
  EXPECT_MISTAKE(conv(x, weights, a, b, {.stride = 0}), "conv: stride must be at least 1, not 0");
  EXPECT_MISTAKE(conv(x, weights, a, b, {.groups = 3}), "conv: 3 groups do not divide axis \"c\"");
  EXPECT_MISTAKE(conv_transpose(x, weights, a, b, {.padding = 2}),
                 "conv_transpose: axis \"a\" of the input");
  EXPECT_MISTAKE(max_pool(x, a, {.kernel = {2, 2}}),
                 "max_pool: kernel has 2 sizes for 1 spatial axes");
  EXPECT_MISTAKE(max_pool(x, a, {.padding = {1, 0}}),
                 "max_pool: padding has 2 sizes for 1 spatial axes; to pad the two ends "
                 "differently, also set padding_after");
  EXPECT_MISTAKE(max_pool(x, a, {.kernel = 5, .stride = 1}),
                 "max_pool: axis \"a\" of the input [a: 2, b: 3] is too short");
  EXPECT_MISTAKE(attention(x, y, y, a, c, b),
                 "attention: axis \"b\" is 3 in the query [a: 2, b: 3] but 4 in the key");
  EXPECT_MISTAKE(attention(x, x, x, a, a, b, {.mask = y}),
                 "attention: axis \"b\" of the mask [b: 4, c: 5] is not among");
  EXPECT_MISTAKE(attention(x, x, x), "attention: the query [a: 2, b: 3] is named");
}

TEST(MistakesAtRunTime, NameTheAxesAndTheOp) {
  const auto add = [](const Tensor& x, const Tensor& y) { return sum(x + rename(y, b, a)); };
  const Tensor two = iota(a(2), DType::f32);
  for (const Device device : {Device::reference, Device::cpu}) {
    const OnDevice scope(device);
    const auto value = jit(add, {.dynamic = {a, b}});
    const auto gradient = jit(grad(add), {.dynamic = {a, b}});
    EXPECT_EQ(value(two, rename(two, a, b)).item<float>(), 2);
    for (const int extent : {1, 3}) {
      const auto names_it = ThrowsMessage<Error>(HasSubstr("add: axis \"a\" is a in the left"));
      EXPECT_THAT([&] { return value(two, zeros({b(extent)})); }, names_it);
      EXPECT_THAT([&] { return gradient(two, zeros({b(extent)})); }, names_it);
    }
    EXPECT_THAT([&] { return doubles(gather(two, 2, a)); },
                ThrowsMessage<Error>(HasSubstr("gather")));
    EXPECT_THAT([&] { return doubles(scatter_add(two, -3, 1, a)); },
                ThrowsMessage<Error>(HasSubstr("scatter")));
  }
}

}  // namespace
}  // namespace plait::test
