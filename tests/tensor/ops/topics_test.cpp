// What the table of cases cannot say of the ops in include/plait/ops/.

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <algorithm>
#include <any>
#include <cmath>
#include <limits>
#include <stack>

#include "tensor/ops/op_table.hpp"

/// A program that has all three sets of names in view.
namespace beside_the_standard_library {
namespace {

using namespace plait;
using namespace std;  // NOLINT(google-build-using-namespace)

TEST(OpNames, LeavePlainNumbersToTheStandardLibrary) {
  EXPECT_EQ(floor(2.5) + round(2.5) + trunc(1) + hypot(3, 4.0F) + remainder(7, 4) + log2(8), 13);
  EXPECT_EQ(clamp(5, 0, 3) + (1 << 2) + (6 ^ 3), 12);
  EXPECT_TRUE(isfinite(atan2(1, 2)) && !isnan(1.0F) && signbit(copysign(1, -1)));
  vector<int> numbers = {2, 1, 2};
  sort(numbers.begin(), numbers.end());
  EXPECT_EQ(unique(numbers.begin(), numbers.end()) - numbers.begin(), 2);
  EXPECT_TRUE(any_of(numbers.begin(), numbers.end(), identity()) && stack<any>().empty());
  EXPECT_EQ(clamp(full({}, 5), full({}, 0), full({}, 3)).item<int>(), 3);
}

}  // namespace
}  // namespace beside_the_standard_library

namespace plait::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr double endless = std::numeric_limits<double>::infinity();

template <class T = double>
Tensor list_of(const std::vector<T>& values) {
  return Tensor::from(values, {std::ssize(values)});
}

template <class T>
void expect_edges_as_in_c(Tensor (*op)(const Operand&, const Operand&), T (*function)(T, T)) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> edges = {0,      Limits::denorm_min(), Limits::min(), 0x1.1p-70, 1,
                          0x1p50, Limits::max() / 2};
  edges.insert(edges.end(), {Limits::max(), Limits::infinity(), Limits::quiet_NaN()});
  for (const T edge : std::vector(edges)) edges.push_back(-edge);
  const Tensor list = list_of(edges);
  const std::vector<T> found = op(expand_dims(list, 1), list).template to_vector<T>();
  for (std::size_t k = 0; k < found.size(); ++k) {
    const T left = edges[k / edges.size()];
    const T right = edges[k % edges.size()];
    const T wanted = function(left, right);
    const bool is_close =
        found[k] == wanted || std::abs(found[k] / wanted - 1) < 3 * Limits::epsilon();
    EXPECT_TRUE(std::isnan(wanted) ? std::isnan(found[k])
                                   : is_close && std::signbit(found[k]) == std::signbit(wanted))
        << left << " and " << right << " give " << found[k] << ", not " << wanted;
  }
}

template <class T>
void expect_edges_as_in_c() {
  expect_edges_as_in_c<T>(atan2, std::atan2);
  expect_edges_as_in_c<T>(hypot, std::hypot);
  expect_edges_as_in_c<T>(copysign, std::copysign);
  expect_edges_as_in_c<T>(nextafter, std::nextafter);
}

TEST(MathOps, TreatZerosAndExtremesAsCDoes) {
  expect_edges_as_in_c<float>();
  expect_edges_as_in_c<double>();
  EXPECT_TRUE(signbit(asinh(full({}, -0.0))).item<bool>());
  const Tensor odd = list_of({1, -endless, NAN});
  EXPECT_THAT(doubles(stack_along({isfinite(odd), isinf(odd), isnan(odd)}, 0)),
              ElementsAre(1, 0, 0, 0, 1, 0, 0, 0, 1));
}

TEST(MathOps, GiveWholeLogarithmsOfPowersWithTheirSlopes) {
  std::vector<double> twos;
  std::vector<double> tens = {1};
  for (int k = -100; k < 100; ++k) twos.push_back(std::ldexp(1, k));
  while (tens.size() <= 10) tens.push_back(tens.back() * 10);
  for (const DType dtype : {DType::f32, DType::f64}) {
    EXPECT_EQ(doubles(log2(cast(list_of(twos), dtype))), doubles(arange(-100, 100)));
    EXPECT_EQ(doubles(log10(cast(list_of(tens), dtype))), doubles(iota(11)));
  }
  EXPECT_FLOAT_EQ(log10(full({}, 0x1p-149F)).item<float>(), std::log10(0x1p-149F));
  const auto slope = grad([](const Tensor& x) { return log2(x); });
  EXPECT_DOUBLE_EQ(slope(full({}, 8.0)).item<double>(), 1 / (8 * std::log(2)));
}

TEST(ReadSlice, CompilesOnceForALoopOverOffsets) {
  Tensor table = iota(a(9), DType::f32);
  evaluate({table});
  const std::int64_t before = compilation_count();
  for (int start = 0; start < 7; ++start) {
    EXPECT_THAT(read_slice(table, start, 2, a).to_vector<float>(), ElementsAre(start, start + 1));
  }
  for (int start = 0; start < 7; ++start) {
    table = update_slice(table, read_slice(table, start, 2, a) + 1, start + 1, a);
    evaluate({table});
  }
  EXPECT_EQ(compilation_count() - before, 2);
  EXPECT_THAT(table.to_vector<float>(), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
}

TEST(ReadSlice, PassesAGradientBackThroughALazyHistory) {
  const Tensor x = list_of({1, 2, 3, 4});
  const Tensor loss = sum(read_slice(x, 1, 2, 0) * read_slice(x, 2, 2, 0));
  EXPECT_THAT(doubles(gradients(loss, {x})[0]), ElementsAre(0, 3, 6, 3));
}

class TopicOps : public testing::Test {
  OnDevice device_{Device::reference};
};

TEST_F(TopicOps, DivideAndShiftIntegersAsPythonDoes) {
  const Tensor x = list_of<int>({7, -7, 6});
  EXPECT_THAT(doubles(floor_divide(x, -2)), ElementsAre(-4, 3, -3));
  EXPECT_THAT(doubles(remainder(x, -2)), ElementsAre(-1, -1, 0));
  EXPECT_THAT(doubles(((x << 2) ^ 8) >> 1), ElementsAre(10, -10, 8));
  EXPECT_THAT(doubles(x >> 40), ElementsAre(0, -1, 0));
  EXPECT_THAT(doubles(floor_divide(list_of({1, endless}), 0.1)), ElementsAre(9, endless));
}

TEST_F(TopicOps, MakeRangesAndDiagonals) {
  EXPECT_THAT(arange(5, 0, -2).to_vector<std::int64_t>(), ElementsAre(5, 3, 1));
  EXPECT_THAT(arange(0, 1, 0.4F).to_vector<float>(), ElementsAre(0, 0.4F, 0.8F));
  EXPECT_EQ(arange(3, 1).shape(), Shape({0}));
  EXPECT_THAT(doubles(linspace(1, 2, a(3))), ElementsAre(1, 1.5, 2));
  EXPECT_THAT(doubles(linspace(1, 2, 2, DType::f64, false)), ElementsAre(1, 1.5));
  EXPECT_THAT(doubles(linspace(1, 2, 1)), ElementsAre(1));
  EXPECT_THAT(doubles(eye(a(2), b(3), DType::i8, 1)), ElementsAre(0, 1, 0, 0, 0, 1));
  EXPECT_THAT(ones({2}).to_vector<float>(), ElementsAre(1, 1));
  EXPECT_THAT(doubles(unstack(eye(a(2), b(3)), b).at(1)), ElementsAre(0, 1));
}

TEST_F(TopicOps, GiveExtentsThatDependOnData) {
  const UniqueElements found = unique(list_of({3, NAN, 1, 3, NAN}));
  EXPECT_THAT(doubles(found.indices), ElementsAre(2, 0, 1, 4));
  EXPECT_THAT(doubles(found.inverse_indices), ElementsAre(1, 2, 0, 1, 3));
  EXPECT_THAT(doubles(found.counts), ElementsAre(1, 2, 1, 1));
  const Tensors places = nonzero(eye(a(2), b(3), DType::f32, 1), c);
  EXPECT_EQ(places[1].shape(), Shape({c(2)}));
  EXPECT_THAT(doubles(stack_along(places, d)), ElementsAre(0, 1, 1, 2));

  const Tensor counts = list_of<int>({2, 0, 1});
  const auto total = [&](const Tensor& x) { return sum(square(repeat(x, counts, 0))); };
  EXPECT_THAT(doubles(repeat(list_of({4, 5, 6}), counts, 0)), ElementsAre(4, 4, 6));
  EXPECT_THAT(doubles(jit(grad(total))(list_of({4, 5, 6}))), ElementsAre(16, 0, 12));
  const auto of_distinct = [](const Tensor& x) { return sum(unique(x).values); };
  EXPECT_THAT(doubles(grad(of_distinct)(list_of({4, 5, 4}))), ElementsAre(1, 1, 0));
}

TEST_F(TopicOps, KeepTiesInOrderAndPutNanLast) {
  const Tensor x = list_of({2, NAN, 1, 2});
  EXPECT_THAT(doubles(argsort(x, 0)), ElementsAre(2, 0, 3, 1));
  EXPECT_THAT(doubles(top_k(x, 3, 0).indices), ElementsAre(1, 0, 3));
  EXPECT_THAT(doubles(searchsorted(sort(x, 0), x)), ElementsAre(1, 3, 0, 1));
  EXPECT_THAT(doubles(searchsorted(list_of({}), x)), ElementsAre(0, 0, 0, 0));
}

TEST_F(TopicOps, HaveFiniteSlopesWhereTheSpreadIsZero) {
  const auto spread = [](const Tensor& x) { return stddev(x) + sum(hypot(x, x)); };
  EXPECT_THAT(doubles(grad(spread)(list_of({0, 0}))), ElementsAre(0, 0));
  EXPECT_TRUE(std::isnan(var(list_of({1, 2}), 0, 3).item<double>()));
}

TEST_F(TopicOps, TurnByGivenFrequencies) {
  const Tensor x = varied({a(2), b(4)});
  const Tensor given = rotary(x, iota(a(2)) + 3, b, {.frequencies = list_of({1, 0.01})});
  EXPECT_LT(max(abs(given - rotary(x, iota(a(2)) + 3, b))).item<double>(), 1e-14);
}

TEST(Categorical, DrawsEachClassWithItsChance) {
  const Tensor logits = named(log(list_of({0.1, 0, 0.6, 0.3})) + 50, {a});
  const auto draw = [&](const Tensor& key) { return categorical(key, logits, a); };
  const Tensor by_key = vmap(draw, b)(derive_key(random_key(1), iota(b(4000))));
  const Tensor by_row = categorical(random_key(2), broadcast(logits, {b(4000)}), a);
  for (const Tensor& draws : {by_key, by_row}) {
    const std::vector<double> shares = doubles(mean(one_hot(draws, a(4)), b));
    EXPECT_THAT(shares, testing::Pointwise(testing::DoubleNear(0.03), {0.1, 0.0, 0.6, 0.3}));
    EXPECT_EQ(shares[1], 0);
  }
}

TEST_F(TopicOps, NameMistakesAtTheirLine) {
  const Tensor x = zeros({a(2), b(3)});
  const Tensor plain = zeros({2, 3});
  EXPECT_MISTAKE(asin(iota(2)), "asin: the operand [2] must have a float dtype, not i64");
  EXPECT_MISTAKE(x ^ x, "bit_xor: it is not defined for f32");
  EXPECT_MISTAKE(clamp(x, iota(a(2)), 1), "clamp: dtypes do not mix");
  EXPECT_MISTAKE(top_k(x, 4, b), "top_k: k is 4, but must be from 0 to the extent of axis \"b\"");
  EXPECT_MISTAKE(reshape(plain, {-1, 4}), "reshape: an extent of -1 cannot be inferred: 6 pos");
  EXPECT_MISTAKE(reshape(plain, {-1, -1}), "reshape: only one extent may be -1");
  EXPECT_MISTAKE(reshape(plain, {-2, 3}), "the shape [-2, 3] has a negative extent");
  EXPECT_MISTAKE(read_slice(x, 2, 2, b), "read_slice: 2 positions from 2 on do not fit axis \"b\"");
  EXPECT_MISTAKE(squeeze(x, a), "squeeze: axis \"a\" of [a: 2, b: 3] must have extent 1");
  EXPECT_MISTAKE(stack_along({x, x}, 0),
                 "stack_along: the new axis of part 0 [a: 2, b: 3] needs a name");
  EXPECT_MISTAKE(stack_along({plain, zeros({2, 1})}, 0),
                 "stack_along: axis 1 is 3 in part 0 [2, 3] but 1");
  EXPECT_MISTAKE(einsum("ab,c->d", {plain}), "einsum: the equation's left side must have 1");
  EXPECT_MISTAKE(einsum("ij,jk", {plain, plain}),
                 "einsum: the extents of \"j\" mismatch: 3 in one");
  EXPECT_MISTAKE(einsum({x}, {c}), "einsum: no operand has the axis \"c\"");
  EXPECT_MISTAKE(vecdot(plain, zeros({1}), -1), "vecdot: axis 1 is 3 in the left operand");
  EXPECT_MISTAKE(rotary(x, 0, b), "rotary: 3 features of axis \"b\" in the operand");
  EXPECT_MISTAKE(rotary(x, iota(c(3)), a), "rotary: the positions [c: 3] must broadcast to");
  EXPECT_MISTAKE(one_hot(iota(a(2)), 3), "one_hot: the indices [a: 2] and the classes [3] must");
  EXPECT_MISTAKE(arange(0, 3, 0), "arange: the step must not be 0");
  EXPECT_MISTAKE(arange(0, 300, 1, DType::u8), "the literal 299 does not fit the dtype u8");
  EXPECT_MISTAKE(unique(x), "unique: the axes of [a: 2, b: 3] have no order to flatten in");
  EXPECT_MISTAKE(interpolate(x, a, {1, 2}), "interpolate: 1 axes need one extent or as many");
}

TEST_F(TopicOps, RefuseDataThatIsOutOfRange) {
  const Tensor x = list_of({1, 2, 3});
  for (const int start : {-1, 2}) {
    EXPECT_THAT([&] { doubles(read_slice(x, full({}, start), 2, 0)); },
                ThrowsMessage<Error>(HasSubstr("out of range")));
  }
  EXPECT_THAT([&] { doubles(gather_nd(eye(2, 3), {full({}, 0), full({}, 4)}, {0, 1})); },
              ThrowsMessage<Error>(HasSubstr("index 4 is out of range")));
  EXPECT_THAT([&] { repeat(x, list_of<int>({1, -1, 1}), 0); },
              ThrowsMessage<Error>(HasSubstr("least_count")));
}

}  // namespace
}  // namespace plait::test
