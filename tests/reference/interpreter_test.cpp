#include "reference/interpreter.hpp"

#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <cstring>
#include <limits>
#include <numbers>

#include "ir/build.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/math/einsum.hpp"
#include "ops/math/reduction.hpp"
#include "ops/movement/selection.hpp"
#include "support/samples.hpp"

namespace plait::reference {
namespace {

using namespace ir;
using enum DType;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Extents = std::vector<std::int64_t>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Array array(const Extents& shape, const std::vector<double>& values, DType dtype = f32) {
  const Array wide = Array::from(values, shape);
  Array result = Array::allocate(dtype, shape);
  for (std::int64_t i = 0; i < result.size(); ++i) set_element(result, i, element(wide, i));
  return result;
}

Value data(const Extents& shape, const std::vector<double>& values, DType dtype = f32) {
  return constant(array(shape, values, dtype));
}

Value two_by_three() { return data({2, 3}, {1, 2, 3, 4, 5, 6}); }

Array run(const Value& x) { return interpret(Function({}, {x}), {}).front(); }

testing::AssertionResult gives(const Value& x, const Extents& shape,
                               const std::vector<double>& values, std::uint64_t ulps = 0) {
  const std::string found = test::difference(run(x), array(shape, values, x.dtype()), {ulps});
  return found.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << found;
}

TEST(Interpreter, AppliesElementwiseOps) {
  const Value x = data({3}, {-1.5, 0, 2});
  EXPECT_TRUE(gives(-x, {3}, {1.5, 0, -2}));
  EXPECT_TRUE(gives(two_by_three() - x, {2, 3}, {2.5, 2, 1, 5.5, 5, 4}));
  const Value negative = compare(CompareOp::less, x, scalar(f32, 0));
  EXPECT_TRUE(gives(negative, {3}, {1, 0, 0}));
  EXPECT_TRUE(gives(select(negative, scalar(f32, 9), x), {3}, {9, 0, 2}));
  EXPECT_TRUE(gives(cast(x, i8), {3}, {-1, 0, 2}));
  EXPECT_TRUE(gives(bitcast(x, u32), {3}, {0xbfc00000, 0, 0x40000000}));
}

TEST(Interpreter, MovesElements) {
  const Value x = two_by_three();
  EXPECT_TRUE(gives(reshape(x, {3, 2}), {3, 2}, {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(gives(broadcast_to(data({2, 1}, {7, 8}), {2, 2}), {2, 2}, {7, 7, 8, 8}));
  EXPECT_TRUE(gives(permute(reshape(x, {2, 1, 3}), {2, 0, 1}), {3, 2, 1}, {1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(gives(slice(x, 1, 2, 2, -2), {2, 2}, {3, 1, 6, 4}));
  EXPECT_TRUE(gives(concat({x, data({2, 0}, {}), data({2, 1}, {7, 8})}, 1), {2, 4},
                    {1, 2, 3, 7, 4, 5, 6, 8}));
}

TEST(Interpreter, PadsAndCrops) {
  const Value nine = scalar(f32, 9);
  EXPECT_TRUE(gives(pad(two_by_three(), {-1, 1}, {1, -1}, nine), {2, 3}, {9, 4, 5, 9, 9, 9}));
  EXPECT_TRUE(gives(pad(data({0}, {}), {1}, {1}, nine), {2}, {9, 9}));
}

TEST(Interpreter, GathersWithNegativeIndicesFromTheEnd) {
  const Value x = two_by_three();
  const Value indices = data({2, 2}, {2, -3, -1, 1}, i8);
  EXPECT_TRUE(gives(make(Gather{1}, {x, indices}), {2, 2}, {3, 1, 6, 5}));
  EXPECT_TRUE(gives(take(x, data({}, {1}, u8), 0), {3}, {4, 5, 6}));
}

TEST(Interpreter, RefusesAGatherIndexOutOfRange) {
  const OriginScope scope({.label = "lookup"});
  for (const Scalar index : {Scalar::from_integer(i32, 3), Scalar::from_integer(i64, -4),
                             traits(u64).highest, traits(i64).lowest}) {
    EXPECT_THAT(
        [&] { run(take(two_by_three(), constant(index), 1)); },
        ThrowsMessage<Error>(testing::StrEq("node \"lookup\": gather: index " + to_string(index) +
                                            " is out of range for an axis of extent 3")));
  }
}

TEST(Interpreter, ReducesAnyAxes) {
  const Value x = two_by_three();
  EXPECT_TRUE(gives(reduce(BinaryOp::add, x, {0}), {3}, {5, 7, 9}));
  EXPECT_TRUE(gives(reduce(BinaryOp::mul, x, {1}), {2}, {6, 120}));
  EXPECT_TRUE(gives(reduce(BinaryOp::min, x, {0, 1}), {}, {1}));
  EXPECT_TRUE(gives(reduce(BinaryOp::add, reshape(iota(8), {2, 2, 2}), {0, 2}), {2}, {10, 18}));
  EXPECT_TRUE(gives(reduce(BinaryOp::max, data({2, 2}, {nan, 1, -2, -3}), {1}), {2}, {nan, -2}));
  EXPECT_TRUE(gives(reduce(BinaryOp::add, data({2}, {100, 100}, i8), {0}), {}, {-56}));
}

TEST(Interpreter, NoElementsGiveTheIdentity) {
  const Value none = data({0}, {});
  EXPECT_TRUE(gives(reduce(BinaryOp::add, none, {0}), {}, {0}));
  EXPECT_TRUE(gives(reduce(BinaryOp::mul, none, {0}), {}, {1}));
  EXPECT_TRUE(gives(reduce(BinaryOp::max, none, {0}), {}, {-infinity}));
  EXPECT_TRUE(gives(reduce(BinaryOp::min, cast(none, i8), {0}), {}, {127}));
  EXPECT_TRUE(gives(mean(none, {0}), {}, {nan}));
  EXPECT_TRUE(gives(matmul(data({2, 0}, {}), data({0, 1}, {})), {2, 1}, {0, 0}));
}

TEST(Interpreter, ShortFloatsAccumulateWide) {
  const Value x = data({3}, {2048, 1, 1}, f16);
  EXPECT_TRUE(gives(reduce(BinaryOp::add, x, {0}), {}, {2050}));
  EXPECT_TRUE(gives(matmul(x, data({3}, {1, 1, 1}, f16)), {}, {2050}));
}

TEST(Interpreter, ContractsPairedAxes) {
  const Value x = two_by_three();
  const Value y = data({3, 2}, {1, 0, 10, 1, 100, 2});
  EXPECT_TRUE(gives(matmul(x, y), {2, 2}, {321, 8, 654, 17}));
  EXPECT_TRUE(gives(make(Contract{{0}, {1}, {1}, {0}}, {x, y}), {2}, {321, 17}));
  EXPECT_TRUE(gives(make(Contract{{}, {}, {0, 1}, {1, 0}}, {x, y}), {}, {338}));
  EXPECT_TRUE(gives(make(Contract{{1}, {0}, {}, {}}, {x, y}), {3, 2, 2},
                    {1, 0, 4, 0, 20, 2, 50, 5, 300, 6, 600, 12}));
}

TEST(Interpreter, IntegerContractionsAreExact) {
  const Value bytes = matmul(data({2}, {255, 255}, u8), data({2}, {-128, -128}, i8));
  EXPECT_EQ(bytes.dtype(), i32);
  EXPECT_TRUE(gives(bytes, {}, {-65280}));
  const Value wide = matmul(data({2}, {0x1p60, 1}, i64), data({2}, {17, 1}, i64));
  EXPECT_EQ(element(run(wide), 0).to_integer(), (std::int64_t{1} << 60) + 1);
}

TEST(Interpreter, ConvolvesWithStridesPadsAndDilations) {
  const Value line = data({1, 5, 1}, {1, 2, 3, 4, 5});
  const Value taps = data({2, 1, 1}, {10, 1});
  const auto along = [&](const WindowAxis& axis) { return make(Conv{{axis}}, {line, taps}); };
  EXPECT_TRUE(gives(along({.kernel = 2}), {1, 4, 1}, {12, 23, 34, 45}));
  EXPECT_TRUE(gives(along({.kernel = 2, .stride = 2, .before = 1}), {1, 3, 1}, {1, 23, 45}));
  EXPECT_TRUE(gives(along({.kernel = 2, .after = 1, .dilation = 3}), {1, 3, 1}, {14, 25, 30}));
  EXPECT_TRUE(gives(along({.kernel = 2, .before = -1, .after = -1}), {1, 2, 1}, {23, 34}));

  const Value square = data({2, 2, 1, 1}, {1000, 100, 10, 1});
  const Conv plane = {{{.kernel = 2}, {.kernel = 2}}};
  EXPECT_TRUE(gives(make(plane, {reshape(two_by_three(), {1, 2, 3, 1}), square}), {1, 1, 2, 1},
                    {1245, 2356}));
}

TEST(Interpreter, EachGroupOfFeaturesReadsItsOwnChannels) {
  const Value x = data({1, 1, 4}, {1, 2, 3, 4});
  const Value weights = data({1, 2, 4}, {10, 1, 10, 1, 1, 10, 1, 10});
  EXPECT_TRUE(gives(make(Conv{{{}}, 2}, {x, weights}), {1, 1, 4}, {12, 21, 34, 43}));
}

TEST(Interpreter, PaddingIsMultipliedInAConvButTakesNoPartInAPool) {
  const Value x = data({1, 2, 1}, {-1, -2});
  const Window window = {{.kernel = 2, .before = 1, .after = 2}};
  EXPECT_TRUE(gives(make(Conv{window}, {x, data({2, 1, 1}, {infinity, 1})}), {1, 4, 1},
                    {nan, -infinity, -infinity, nan}));
  EXPECT_TRUE(gives(make(Pool{BinaryOp::max, window}, {x}), {1, 4, 1}, {-1, -1, -2, -infinity}));
  EXPECT_TRUE(gives(make(Pool{BinaryOp::add, window}, {x}), {1, 4, 1}, {-1, -3, -2, 0}));
}

TEST(Interpreter, CompositesDoNotOverflowOnLargeInputs) {
  constexpr double ln2 = std::numbers::ln2;
  const Value x = data({3}, {-1e30, 0, 1e30});
  EXPECT_TRUE(gives(ops::relu(x), {3}, {0, 0, 1e30}));
  EXPECT_TRUE(gives(ops::sigmoid(x), {3}, {0, 0.5, 1}));
  EXPECT_TRUE(gives(ops::softplus(x), {3}, {0, ln2, 1e30}));
  EXPECT_TRUE(gives(ops::gelu(x), {3}, {0, 0, 1e30}));
  EXPECT_TRUE(gives(ops::gelu_tanh(x), {3}, {0, 0, 1e30}));
  const Value scores = data({3}, {1e30, -infinity, 1e30});
  EXPECT_TRUE(gives(ops::softmax(scores, {0}), {3}, {0.5, 0, 0.5}));
  EXPECT_TRUE(gives(ops::log_softmax(scores, {0}), {3}, {-ln2, -infinity, -ln2}));
}

TEST(Interpreter, CompositesFollowTheirFormulas) {
  const Value one = scalar(f32, 1);
  EXPECT_TRUE(gives(ops::sigmoid(one), {}, {0.73105857863}, 2));
  EXPECT_TRUE(gives(ops::softplus(scalar(f32, -20)), {}, {2.0611536203e-9}, 2));
  EXPECT_TRUE(gives(ops::gelu(one), {}, {0.84134474607}, 2));
  EXPECT_TRUE(gives(ops::gelu_tanh(one), {}, {0.84119199061}, 2));
  EXPECT_TRUE(gives(ops::standardize(data({2}, {1e6 - 3, 1e6 + 3}), {0}, 7), {2}, {-0.75, 0.75}));
}

TEST(Interpreter, BindsSymbolsFromTheArguments) {
  const Symbol n = Symbol::extent("n");
  const Value x = parameter("x", {i64, {n}});
  const Function f({x}, {ops::relu(x + iota(n)) * from_extent(n + 1)});
  EXPECT_THAT(interpret(f, {array({2}, {-5, 3}, i64)})[0].to_vector<std::int64_t>(),
              testing::ElementsAre(0, 12));
  EXPECT_EQ(interpret(f, {array({0}, {}, i64)})[0].size(), 0);
}

TEST(Interpreter, DecidesABroadcastAtRunTime) {
  const Value a = parameter("a", {f32, {Symbol::extent("m")}});
  const Value b = parameter("b", {f32, {Symbol::extent("n")}});
  const Function f({a, b}, {a - b});
  const Array pair = array({2}, {5, 7});
  EXPECT_EQ(test::difference(interpret(f, {array({1}, {1}), pair})[0], array({2}, {-4, -6})), "");
  EXPECT_THAT([&] { interpret(f, {array({3}, {1, 2, 3}), pair}); },
              ThrowsMessage<Error>(HasSubstr("n = 2 is neither 1 nor")));
}

TEST(Interpreter, EnforcesACheckThatNoResultNeeds) {
  const Symbol n = Symbol::extent("n");
  const Value x = parameter("x", {f32, {n}});
  const Function f({x}, {x}, {.checks = {{Check::Relation::equal, n, 2, "a pair"}}});
  EXPECT_THAT([&] { interpret(f, {array({1}, {0})}); }, ThrowsMessage<Error>(HasSubstr("a pair")));
}

TEST(Interpreter, ChecksAnExtentFromDataBeforeUsingIt) {
  const Symbol count = Symbol::extent("count");
  const Value wanted = parameter("wanted", {i64, {}});
  const Function f({wanted}, {slice(data({3}, {7, 8, 9}), 0, 0, count)},
                   {.binders = {make_node(ToExtent{count}, {wanted})}});
  const auto first = [&](double n) { return interpret(f, {array({}, {n}, i64)})[0]; };
  EXPECT_EQ(test::difference(first(2), array({2}, {7, 8})), "");
  EXPECT_THAT([&] { first(-1); }, ThrowsMessage<Error>(HasSubstr("count is -1, but must be")));
  EXPECT_THAT([&] { first(4); }, ThrowsMessage<Error>(HasSubstr("the reach beyond axis 0")));
}

TEST(Interpreter, RefusesOperandsThatDoNotFitANode) {
  sym::Values values;
  EXPECT_THAT([&] { interpret(*(-two_by_three()).node, {array({1}, {0})}, values); },
              ThrowsMessage<Error>(HasSubstr("to be f32[2, 3], but got f32[1]")));
}

TEST(Interpreter, ReadsUnalignedMemory) {
  const std::array<double, 2> values = {3, 4};
  alignas(double) std::array<std::byte, 1 + sizeof(values)> bytes = {};
  std::memcpy(&bytes[1], values.data(), sizeof(values));
  const Value x = constant(Array::view(f64, {2}, &bytes[1]));
  EXPECT_TRUE(gives(matmul(x, x) + x, {2}, {28, 29}));
}

TEST(OpLibrary, TakesAVarianceWithACorrection) {
  const Value x = data({3}, {1e4 - 3, 1e4, 1e4 + 3});
  EXPECT_TRUE(gives(ops::variance(x, {0}), {}, {6}));
  EXPECT_TRUE(gives(ops::variance(x, {0}, true, 1), {1}, {9}));
}

TEST(OpLibrary, BindsAnExtentFromDataInAPlainContext) {
  Effects effects;
  ops::Context context(effects, "unique");
  const Value x = parameter("x", {f32, {5}});
  const Value distinct = ops::unique(context, x, 0).values;
  const Function f({x}, {distinct}, effects);
  const Array found = interpret(f, {array({5}, {3, nan, 1, 3, nan})}).front();
  EXPECT_EQ(test::difference(found, array({3}, {1, 3, nan}), {0}), "");
}

TEST(OpLibrary, ChecksExtentsAtRunTimeInAPlainContext) {
  Effects effects;
  ops::Context context(effects, "einsum");
  const Value x = parameter("x", {f32, {Symbol::extent("rows"), 2}});
  const Value trace = ops::einsum(context, "ii", {x});
  const Function f({x}, {trace}, effects);
  EXPECT_EQ(test::difference(interpret(f, {array({2, 2}, {1, 2, 3, 4})})[0], array({}, {5}), {0}),
            "");
  EXPECT_THAT([&] { interpret(f, {array({1, 2}, {1, 2})}); },
              ThrowsMessage<Error>(HasSubstr("einsum: the axes of a diagonal")));
}

TEST(OpLibrary, KeepsAKnownExtentInAPlainContext) {
  Effects effects;
  ops::Context context(effects, "op");
  const Expr n = Symbol::extent("n");
  EXPECT_EQ(context.extent(from_extent(n + 1), "size"), n + 1);
  EXPECT_EQ(context.extent(scalar(i32, 3), "size"), Expr(3));
  EXPECT_TRUE(effects.binders.empty());
  EXPECT_THAT([&] { context.extent(scalar(i32, -1), "size"); },
              ThrowsMessage<Error>(HasSubstr("size")));
}

TEST(Interpreter, GivesNewArrays) {
  const Value x = parameter("x", {f32, {1}});
  const Array argument = array({1}, {5});
  const std::vector<Array> results = interpret(Function({x}, {x, x}), {argument});
  EXPECT_NE(results[0].data(), argument.data());
  EXPECT_NE(results[0].data(), results[1].data());
}

TEST(Interpreter, RunsAVeryDeepGraph) {
  constexpr int depth = 30000;
  const Value one = scalar(i32, 1);
  Value count = one;
  for (int i = 1; i < depth; ++i) count = make(Binary{BinaryOp::add}, {count, one});
  EXPECT_TRUE(gives(count, {}, {depth}));
}

}  // namespace
}  // namespace plait::reference
