// What finite differences cannot show: ties, zeros, custom rules, the form of the graphs; and the
// values of the composites and random numbers that training needs.

#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <algorithm>
#include <cmath>

#include "driver/compile.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/compute_type.hpp"
#include "ir/windows.hpp"
#include "ops/attention.hpp"
#include "ops/detach.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/loss.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/math/reduction.hpp"
#include "ops/random.hpp"
#include "reference/interpreter.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/autodiff/structural_zero.hpp"
#include "transform/subject.hpp"
#include "transform/vmap/vmap.hpp"

namespace plait::transform {
namespace {

using namespace ir;
using testing::ElementsAre;
using testing::HasSubstr;
using Numbers = std::vector<double>;
using Values = std::vector<Value>;

Value tensor(const Numbers& numbers, const Shape& shape = {}, DType dtype = DType::f64) {
  const Value flat = cast(constant(Array::from<double>(numbers, {std::ssize(numbers)})), dtype);
  return shape.empty() ? flat : reshape(flat, shape);
}

Value integers(const Numbers& numbers) { return tensor(numbers, {}, DType::i64); }
Value number(double value) { return scalar(DType::f64, value); }

Numbers read(const Value& x) {
  const Array array = reference::interpret(Function({}, {x}), {})[0];
  Numbers numbers;
  for (std::int64_t i = 0; i < array.size(); ++i) numbers.push_back(element(array, i).to_double());
  return numbers;
}

auto near(const Numbers& expected) {
  return testing::Pointwise(testing::DoubleNear(1e-12), expected);
}
auto refused(const std::string& cause) { return testing::ThrowsMessage<Error>(HasSubstr(cause)); }

Value ones_like(const Value& x) { return full(x.shape(), traits(x.dtype()).one); }
Values cotangents(const Values& inputs, const Value& y, const Value& seed) {
  return rest_of(pull_back({{}, {y}}, inputs, {0}, {seed}).results(), 1);
}
Value tangent(const Value& x, const Value& y, const Value& seed) {
  return push_forward({{}, {y}}, {x}, {seed}).results()[1];
}
/// Of the sum of `y`.
Value gradient(const Value& y, const Value& x) { return cotangents({x}, y, ones_like(y))[0]; }
Value slope(const Value& y, const Value& x) { return tangent(x, y, ones_like(x)); }

template <class Op>
std::vector<NodePtr> nodes_of(const Value& x) {
  std::vector<NodePtr> nodes = Function({}, {x}).nodes();
  std::erase_if(nodes, [](const NodePtr& node) { return node->as<Op>() == nullptr; });
  return nodes;
}

TEST(Derivatives, TiedMaximaShareEqually) {
  const Value x = tensor({3, 1, 3, 3, 3});
  EXPECT_THAT(read(gradient(reduce(BinaryOp::max, x, {0}), x)),
              ElementsAre(0.25, 0, 0.25, 0.25, 0.25));
  EXPECT_THAT(read(gradient(binary(BinaryOp::min, x, number(3)), x)),
              ElementsAre(0.5, 1, 0.5, 0.5, 0.5));
}

TEST(Derivatives, MaxPoolingGivesATieToTheFirstAndNothingToThePadding) {
  const double lowest = -INFINITY;
  const Value x = tensor({lowest, lowest, 5, 5, 5, 1}, {1, 6, 1});
  const auto pooled = [&](const WindowAxis& axis) {
    return read(gradient(make(Pool{BinaryOp::max, {axis}}, {x}), x));
  };
  EXPECT_THAT(pooled({.kernel = 2, .stride = 2}), ElementsAre(1, 0, 1, 0, 1, 0));
  EXPECT_THAT(pooled({.kernel = 3, .stride = 2, .before = 1}), ElementsAre(1, 0, 1, 1, 0, 0));
  EXPECT_THAT(pooled({.kernel = 99, .stride = 2, .before = 97}), ElementsAre(1, 0, 2, 0, 0, 0));
}

TEST(Derivatives, AProductWithZerosIsRightToSecondOrder) {
  const Value x = tensor({2, 0, 3, 0, 0, 5}, {2, 3});
  const Value first = gradient(reduce(BinaryOp::mul, x, {1}), x);
  EXPECT_THAT(read(first), ElementsAre(0, 6, 0, 0, 0, 0));
  EXPECT_THAT(read(gradient(first, x)), ElementsAre(3, 5, 2, 5, 5, 0));
}

TEST(Derivatives, AreFiniteAtKinksAndAtZeroPowers) {
  const Value x = tensor({0, 0, 0});
  const Value exponent = tensor({0, 1, 2});
  const Value power = binary(BinaryOp::pow, x, exponent);
  EXPECT_THAT(read(gradient(power, x)), ElementsAre(0, 1, 0));
  for (const Value& zero : {gradient(power, exponent), gradient(ops::relu(x), x),
                            gradient(unary(UnaryOp::abs, x), x)}) {
    EXPECT_THAT(read(zero), ElementsAre(0, 0, 0));
  }
  EXPECT_THAT(read(gradient(ops::softplus(x), x)), testing::Each(0.5));
}

TEST(Derivatives, OfCompositesDoNotOverflow) {
  const Value x = tensor({-1e30, 1e30}, {}, DType::f32);
  for (const Value& y : {ops::softplus(x), ops::gelu(x), ops::gelu_tanh(x)}) {
    EXPECT_THAT(read(gradient(y, x)), ElementsAre(0, 1));
  }
  for (const Value& y : {ops::sigmoid(x), ops::softmax(x, {0})}) {
    EXPECT_THAT(read(gradient(y, x)), ElementsAre(0, 0));
  }
  EXPECT_THAT(read(gradient(ops::log_softmax(x, {0}), x)), ElementsAre(1, -1));
  EXPECT_THAT(read(gradient(ops::sparse_cross_entropy(x, from_extent(0), 0), x)),
              ElementsAre(-1, 1));
}

TEST(Derivatives, KeepTheDtypeOfTheirPrimal) {
  const Value x = tensor({1, 2}, {}, DType::bf16);
  const Value y = cast(ops::standardize(x, {0}, 1e-5), DType::f32) + cast(x * x, DType::f32);
  EXPECT_EQ(gradient(y, x).type(), x.type());
  EXPECT_EQ(slope(y, x).type(), y.type());
  EXPECT_THAT(read(gradient(y, x)), ElementsAre(2, 4));
}

TEST(Derivatives, SelectPassesNothingFromTheSideNotTaken) {
  const Value x = tensor({-1, 4});
  const Value is_positive = compare(CompareOp::greater, x, number(0));
  const Value root = unary(UnaryOp::sqrt, select(is_positive, x, number(-1)));
  EXPECT_THAT(read(gradient(root, x)), ElementsAre(0, 0.25));
  EXPECT_THAT(read(slope(select(is_positive, unary(UnaryOp::sqrt, x), x), x)),
              ElementsAre(1, 0.25));
}

TEST(Derivatives, OfAScatterGoToTheUpdatesThatCount) {
  const Value x = tensor({2, 5, 3});
  const Value updates = tensor({5, 5, 0, 4});
  const auto gradients = [&](std::optional<BinaryOp> kind) {
    const Value y = make(Scatter{0, kind}, {x, integers({1, -2, 0, 0}), updates});
    return read(concat(cotangents({x, updates}, y, ones_like(y)), 0));
  };
  const double third = 1.0 / 3;
  EXPECT_THAT(gradients(std::nullopt), ElementsAre(0, 0, 1, 0, 1, 0, 1));
  EXPECT_THAT(gradients(BinaryOp::mul), ElementsAre(0, 25, 1, 25, 25, 8, 0));
  EXPECT_THAT(gradients(BinaryOp::max), near({0, third, 1, third, third, 0, 1}));
  EXPECT_THAT(gradients(BinaryOp::min), near({0, third, 1, third, third, 1, 0}));
}

TEST(GraphTransforms, PassThroughEachKindOfScatterAndASort) {
  const Value x = parameter("x", {DType::f64, {2, 3}});
  const Value indices = parameter("indices", {DType::i32, {2, Symbol::extent("n")}});
  const Value updates = parameter("updates", {DType::f64, indices.shape()});
  Values results = {make(Gather{1}, {x, make(Sort{1, 2, true}, {x})})};
  for (const std::optional<BinaryOp> kind :
       {std::optional<BinaryOp>(), {BinaryOp::mul}, {BinaryOp::max}, {BinaryOp::min}}) {
    results.push_back(make(Scatter{1, kind}, {x, indices, updates}));
  }
  const Function f({x, indices, updates}, results);
  test::Random random;
  for (const std::int64_t count : {0, 6}) {
    const auto draw = [&] {
      return test::Arrays{sample(DType::f64, {2, 3}, test::reals(-2, 2), random),
                          sample(DType::i32, {2, count}, test::integers(-3, 2), random),
                          sample(DType::f64, {2, count}, test::reals(-2, 2), random)};
    };
    const std::optional<test::Subject> reverse = test::expect_derivatives({f, draw()}, random);
    EXPECT_TRUE(reverse && test::expect_derivatives(*reverse, random));
    test::expect_vmap_is_a_loop(f, {draw(), draw()}, {0, 1, 2}, 2);
  }
}

TEST(GraphTransforms, KeepTheComputeType) {
  const Value x = parameter("x", {DType::f32, {1, 8, 2}});
  const Value w = parameter("w", {DType::f32, {3, 2, 2}});
  const auto program = [&](DType compute) {
    const Window window = {{.kernel = 3, .stride = 2}};
    return Function({x, w}, {make(Conv{window, 1, compute}, {x, w}),
                             make(Conv{{{.kernel = 3}}, 1, compute}, {x, w}),
                             make(Contract{{}, {}, {2}, {1}, compute}, {x, w}),
                             make(Pool{BinaryOp::add, window, compute}, {x})});
  };
  const Function both = vjp(program(DType::f64), {0, 1}, {0, 1, 2, 3});
  for (const Function& f : {jvp(both, {0, 1}), vmap(both, {0}, 2), vmap(both, {1}, 2),
                            vmap(both, {0, 1}, 2), vmap(both, {0, 1}, Symbol::extent("n"))}) {
    for (const NodePtr& node : f.nodes()) {
      if (compute_type_of(node->op()) == nullptr) continue;
      EXPECT_EQ(fixed_compute_type(node->op()), DType::f64);
    }
  }
  EXPECT_TRUE(is_structural_zero(vjp(program(DType::i32), {0}, {0, 1, 2, 3}).results().back()));
}

TEST(Derivatives, OfMaxPoolingFindTheWinnerInTheComputeType) {
  const Value x = tensor({0.1, 0.3});
  const Value y = make(Pool{BinaryOp::max, {{.kernel = 2}}, DType::f16}, {reshape(x, {1, 2, 1})});
  EXPECT_THAT(read(gradient(y, x)), ElementsAre(0, 1));
}

TEST(Derivatives, ReachInputsThatAreComputedFromEachOther) {
  const Value x = tensor({3});
  const Value square = x * x;
  const Values both = cotangents({x, square}, square * x, ones_like(x));
  EXPECT_THAT(read(concat(both, 0)), ElementsAre(27, 3));
}

TEST(Derivatives, AreStructuralZerosWhereNothingPasses) {
  const Value x = tensor({1.5, 2});
  for (const Value& y :
       {ops::detach(x), unary(UnaryOp::floor, x), cast(cast(x, DType::i32), DType::f64),
        cast(compare(CompareOp::less, x, x), DType::f64), tensor({1, 1})}) {
    EXPECT_TRUE(is_structural_zero(gradient(y * y, x)));
    EXPECT_TRUE(is_structural_zero(slope(y * y, x)));
  }
  EXPECT_TRUE(is_structural_zero(cotangents({x}, x * x, -zeros(x.type()))[0]));
  EXPECT_THAT(read(gradient(ops::detach(x) * x, x)), ElementsAre(1.5, 2));
}

Value root(const Value& x) { return unary(UnaryOp::sqrt, x); }
Value power(const Value& x, double exponent) { return binary(BinaryOp::pow, x, number(exponent)); }
Value total(const Value& x) { return reduce(BinaryOp::add, x, {0}); }
Value at_least(const Value& x, double bound) { return binary(BinaryOp::max, x, number(bound)); }
Value where_positive(const Value& x, const Value& y) {
  return select(compare(CompareOp::greater, x, number(0)), y, number(0));
}

TEST(Derivatives, AreZeroWhereAnInfiniteOrNanSlopeIsNotTaken) {
  const Value x = tensor({-1, 0, 4});
  const Value log = unary(UnaryOp::log, x);
  const std::vector<std::pair<Value, double>> slopes_at_four = {
      {where_positive(x, root(x)), 0.25},
      {where_positive(x, log), 0.25},
      {where_positive(x, x * log), std::log(4) + 1},
      {where_positive(x, number(1) / x), -1.0 / 16},
      {where_positive(x, power(x, -0.5)), -1.0 / 16},
      {where_positive(x, binary(BinaryOp::pow, x, x - number(3))), 1 + 4 * std::log(4)},
      {where_positive(x, unary(UnaryOp::exp, (number(4) - x) * number(500))), -500},
      {where_positive(x, unary(UnaryOp::tanh, root(x) - number(2))), 0.25},
      {where_positive(x, ops::sigmoid(root(x) - number(2))), 1.0 / 16},
      {where_positive(x, ops::gelu(root(x) - number(2))), 0.125},
      {root(ops::relu(x)), 0.25},
      {root(x * tensor({0, 0, 1})), 0.25},
      {at_least(root(at_least(x, 0)), 1e-6), 0.25},
      {at_least(unary(UnaryOp::log, at_least(x, 0)), -100), 0.25}};
  for (const auto& [y, expected] : slopes_at_four) {
    EXPECT_THAT(read(gradient(y, x)), near({0, 0, expected})) << to_string(Function({}, {y}));
    EXPECT_THAT(read(slope(y, x)), near({0, 0, expected})) << to_string(Function({}, {y}));
  }
  EXPECT_THAT(read(gradient(gradient(where_positive(x, root(x)), x), x)), near({0, 0, -1.0 / 32}));
}

TEST(Derivatives, OfNormsAndDeviationsAreZeroAtZero) {
  const Value zero = tensor({0, 0});
  const Value tiny = tensor({1e-200, 0});
  const Value flat = tensor({3, 3});
  const Value centered = flat - mean(flat, {0});
  const std::vector<std::pair<Value, Value>> cases = {
      {zero, root(total(zero * zero))},
      {tiny, root(total(tiny * tiny))},
      {zero, root(matmul(zero, zero))},
      {zero, root(total(unary(UnaryOp::abs, zero)))},
      {zero, power(total(power(unary(UnaryOp::abs, zero), 3)), 1.0 / 3)},
      {flat, root(mean(centered * centered, {0}))},
      {flat, root(at_least(mean(flat * flat, {0}) - power(mean(flat, {0}), 2), 0))}};
  for (const auto& [x, y] : cases) {
    EXPECT_THAT(read(gradient(y, x)), ElementsAre(0, 0)) << to_string(Function({}, {y}));
    EXPECT_THAT(read(slope(y, x)), ElementsAre(0)) << to_string(Function({}, {y}));
  }
}

TEST(Derivatives, KeepTheInfinitiesAndNansThatReachTheResult) {
  const Value x = tensor({-1, 0, 4});
  EXPECT_THAT(read(gradient(root(x), x)), ElementsAre(testing::IsNan(), INFINITY, 0.25));
  EXPECT_THAT(read(gradient(x * tensor({NAN, INFINITY, 2}), x)),
              ElementsAre(testing::IsNan(), INFINITY, 2));
  const Value spoilt = tensor({NAN, 1});
  EXPECT_THAT(read(gradient(root(total(spoilt * spoilt)), spoilt)),
              testing::Each(testing::IsNan()));
}

TEST(Derivatives, OfHigherOrderPassACotangentThatHappensToBeZero) {
  const Value x = tensor({1});
  for (const Value& error : {root(x) - number(1), (x * x - number(1)) / number(4)}) {
    const Value first = gradient(error * error, x);
    EXPECT_THAT(read(first), ElementsAre(0));
    EXPECT_THAT(read(gradient(first, x)), ElementsAre(0.5));
    EXPECT_THAT(read(slope(first, x)), ElementsAre(0.5));
  }
}

TEST(StructuralZeros, AreKnownFromTheGraphAlone) {
  const Value zero = tensor({0, 0});
  const Value x = tensor({0, 1});
  for (const Value& y :
       {zero, -zero + zero, pad(zero, {1}, {1}, number(0)), concat({zero, zero}, 0),
        take(zero, integers({1}), 0), reduce(BinaryOp::add, zero, {0})}) {
    EXPECT_TRUE(is_structural_zero(y));
  }
  for (const Value& y : {x, zero * x, pad(zero, {1}, {1}, number(1)), concat({zero, x}, 0),
                         unary(UnaryOp::exp, zero), parameter("p", zero.type())}) {
    EXPECT_FALSE(is_structural_zero(y));
  }
}

TEST(Derivatives, RefuseSeedsThatDoNotFit) {
  const Value x = parameter("x", {DType::f64, {Symbol::extent("m")}});
  const Value seed = parameter("seed", {DType::f64, {Symbol::extent("n")}});
  EXPECT_THAT([&] { cotangents({x}, x, number(1)); },
              refused("cotangent of f64[m] cannot be f64[]"));
  EXPECT_THAT([&] { value_and_grad({{x}, {x}}, {0}); },
              refused("a float of one element, not f64[m]"));
  const Function f({x, seed}, {tangent(x, -x, seed)});
  const std::vector<Array> arguments = {Array::from<double>({1}, {1}),
                                        Array::from<double>({1, 2}, {2})};
  EXPECT_THAT([&] { reference::interpret(f, arguments); }, refused("mismatch"));
}

TEST(GraphTransforms, KeepChecksAndOrigins) {
  const Value x = parameter("x", {DType::f64, {Symbol::extent("n")}});
  const Value y = [&] {
    const OriginScope scope({"layer", {}});
    return reduce(BinaryOp::add, unary(UnaryOp::sin, x), {0});
  }();
  const Function f({x}, {y}, {.checks = {{Check::Relation::less_equal, x.shape()[0], 3, "limit"}}});
  for (const Function& g : {value_and_grad(f, {0}), jvp(f, {0}), vmap(f, {0}, 2)}) {
    EXPECT_EQ(g.effects().checks.at(0).subject, "limit");
    EXPECT_EQ(g.results().back().node->origin().label, "layer");
  }
}

TEST(Vmap, RefusesAnExtentThatWouldDiffer) {
  const Value count = parameter("count", {DType::i64, {}});
  const Symbol extent = Symbol::extent("length");
  const Function f({count}, {iota(extent)}, {.binders = {make_node(ToExtent{extent}, {count})}});
  EXPECT_THAT([&] { vmap(f, {0}, 2); }, refused("\"length\" would differ"));
}

TEST(GraphTransforms, TakeAChainOfAHundredThousandNodes) {
  const Value x = parameter("x", {DType::f64, {}});
  Value y = x;
  constexpr int length = 100'000;
  for (int i = 0; i < length; ++i) y = -y;
  const Function f({x}, {y});
  EXPECT_EQ(operation_count(value_and_grad(f, {0})), 2 * length);
  EXPECT_EQ(operation_count(vmap(f, {0}, 3)), 3 * length);
}

// Custom rules. The body is x^2, and the rules are not its own, to show which is used.

Value square(const Value& x, const Trace& forward, const Trace& reverse) {
  const auto rule = [&](const Trace& trace) {
    return trace ? trace_region({x.type(), x.type(), x.type()}, trace) : nullptr;
  };
  const auto body = trace_region({x.type()}, [](const Values& v) { return Values{v[0] * v[0]}; });
  return make(Composite{"custom", body, {}, rule(forward), rule(reverse)}, {x});
}

Values times_result(const Values& v) { return {v[1] * v[2]}; }
Values clipped(const Values& v) { return {binary(BinaryOp::min, v[2], number(2))}; }

TEST(CustomRules, EitherServesBothModesToAnyOrder) {
  const Value x = tensor({2, 3});
  for (const Value& y : {square(x, times_result, {}), square(x, {}, times_result)}) {
    for (const Value& derived :
         {slope(y, x), gradient(y, x), gradient(slope(y, x), x), slope(gradient(y, x), x)}) {
      EXPECT_THAT(read(derived), ElementsAre(4, 9));
    }
  }
}

TEST(CustomRules, AVjpNeedNotBeLinearUnlessItIsAskedForTangents) {
  const Value x = tensor({1, 3});
  const Value y = square(x, {}, clipped) * tensor({1, 5});
  EXPECT_THAT(read(gradient(y, x)), ElementsAre(1, 2));
  EXPECT_THAT([&] { slope(y, x); }, refused("must be linear"));
  const Value both = square(x, times_result, clipped);
  EXPECT_THAT(read(concat({slope(both, x), gradient(both, x)}, 0)), ElementsAre(1, 9, 1, 1));
}

TEST(CustomRules, SurviveVmapAndNesting) {
  const Value p = parameter("p", {DType::f64, {}});
  const auto outer = [](const Values& v) { return Values{square(v[0], {}, clipped) * v[0]}; };
  const Function mapped = vmap({{p}, composite("outer", {p}, outer)}, {0}, 2);
  const Value x = tensor({1, 3});
  EXPECT_THAT(read(gradient(inline_call(mapped, {x})[0], x)), ElementsAre(2, 11));
}

TEST(CustomRules, MustFitTheirFunction) {
  const auto wrong = [](const Values&) { return Values{number(1)}; };
  EXPECT_THAT([&] { square(tensor({1, 2}), {}, wrong); },
              refused("its vjp rule must give [f64[2]], not [f64[]]"));
}

// The form of gradients, which decides their speed.

TEST(GradientGraphs, OfAMatrixProductNeedNoPermute) {
  const Value a = parameter("a", {DType::f32, {2, 3, 5}});
  for (const int axis : {0, 1}) {
    const Value b = parameter("b", {DType::f32, axis == 0 ? Shape{5, 7} : Shape{7, 5}});
    const Value y = make(Contract{{}, {}, {2}, {axis}}, {a, b});
    for (const Value& x : {a, b}) EXPECT_NE(gradient(y, x).as<Contract>(), nullptr);
  }
}

TEST(GradientGraphs, OfAStridedConvolutionAreConvolutionsThatMultiplyNoZeros) {
  const Value x = parameter("x", {DType::f32, {2, 8, 8, 3}});
  const Value w = parameter("w", {DType::f32, {2, 2, 3, 5}});
  const Value y = make(Conv{Window(2, {.kernel = 2, .stride = 2})}, {x, w});
  for (const Value& input : {x, w}) {
    const std::vector<NodePtr> convolutions = nodes_of<Conv>(gradient(y, input));
    ASSERT_EQ(convolutions.size(), 1);
    EXPECT_EQ(operation_count(*convolutions[0]), operation_count(*y.node));
  }
}

TEST(GradientGraphs, OfAnEmbeddingFillOneTable) {
  const Value table = parameter("table", {DType::f32, {100, 8}});
  const Value y = take(table, parameter("tokens", {DType::i64, {4, 6}}), 0);
  EXPECT_EQ(nodes_of<Scatter>(gradient(y, table)).at(0)->types()[0], table.type());
}

TEST(GradientGraphs, ShareTheWorkOfACompositeWithItsValue) {
  const Value x = parameter("x", {DType::f32, {32, 4}});
  const Value y = reduce(BinaryOp::add, ops::softmax(x, {1}) * x, {0, 1});
  const Function prepared = driver::optimized_graph(value_and_grad({{x}, {y}}, {0}));
  const auto is_exp = [](const NodePtr& node) { return name_of(node->op()) == "exp"; };
  EXPECT_EQ(std::ranges::count_if(prepared.nodes(), is_exp), 1);
}

// Primitives and composites.

TEST(Scatter, AddsRepeatedIndicesAndRefusesThoseOutOfRange) {
  const auto scattered = [](const Numbers& places) {
    return read(scatter_add(tensor({1, 2, 3}), integers(places), tensor({10, 20, 30}), 0));
  };
  EXPECT_THAT(scattered({2, 0, -1}), ElementsAre(21, 2, 43));
  EXPECT_THAT([&] { scattered({0, 3, 0}); }, refused("scatter: index 3 is out of range"));
}

TEST(Cumulate, IsInclusiveInEitherDirection) {
  const Value x = tensor({1, 5, 2, 4, 3, 6}, {2, 3});
  EXPECT_THAT(read(cumulate(BinaryOp::add, x, 1)), ElementsAre(1, 6, 8, 4, 7, 13));
  EXPECT_THAT(read(cumulate(BinaryOp::max, x, 0, true)), ElementsAre(4, 5, 6, 4, 3, 6));
}

TEST(Composites, ArgmaxIsTheFirstMaximumOrNaN) {
  EXPECT_THAT(read(ops::argmax(tensor({1, 7, 7, 9, NAN, NAN}, {2, 3}), 1)), ElementsAre(1, 1));
}

TEST(Composites, CrossEntropyRefusesBadTargetsEvenInItsGradient) {
  const Value logits = tensor({0, std::log(3)}, {1, 2});
  EXPECT_THAT(read(ops::sparse_cross_entropy(logits, integers({0}), 1)), near({std::log(4)}));
  for (const double target : {-1, 2}) {
    const Value loss = ops::sparse_cross_entropy(logits, integers({target}), 1);
    for (const Value& y : {loss, gradient(loss, logits)}) {
      EXPECT_THAT([&] { read(y); }, refused("out of range"));
    }
  }
}

TEST(Composites, AttentionScalesAndMasks) {
  const Value query = tensor({1, 1, 1, 1, 0, 0, 0, 0}, {2, 4});
  const Value key = tensor({0, 0, 0, 0, 2 * std::log(3), 0, 0, 0, 0, 0, 0, 0}, {3, 4});
  const Value value = tensor({4, 8, 12}, {3, 1});
  EXPECT_THAT(read(ops::attention(query, key, value, {.causal = true})), near({7, 8}));
  const Value seen = tensor({0, 1, 1}, {}, DType::boolean);
  EXPECT_THAT(read(ops::attention(query, key, value, {.mask = seen})), near({9, 10}));
}

TEST(Composites, ATransposedConvolutionSpreadsEachElementOverItsWindow) {
  const Conv op = {{{.kernel = 3, .stride = 2}}};
  const Value y = conv_transpose(tensor({1, 10}, {1, 2, 1}), tensor({1, 2, 3}, {3, 1, 1}), op, {6});
  EXPECT_THAT(read(y), ElementsAre(1, 2, 13, 20, 30, 0));
}

TEST(Random, ThreefryMatchesItsPublishedVectors) {
  const auto block = [](const Numbers& key, double low, double high) {
    const auto words = ops::threefry(tensor(key, {}, DType::u32),
                                     {scalar(DType::u32, low), scalar(DType::u32, high)});
    return joined(read(words[0]), read(words[1]));
  };
  EXPECT_THAT(block({0, 0}, 0, 0), ElementsAre(0x6b200159, 0x99ba4efe));
  EXPECT_THAT(block({0xffffffff, 0xffffffff}, 0xffffffff, 0xffffffff),
              ElementsAre(0x1cb996fc, 0xbb002be7));
  EXPECT_THAT(block({0x13198a2e, 0x03707344}, 0x243f6a88, 0x85a308d3),
              ElementsAre(0xc4923a9c, 0x483df7a0));
}

TEST(Random, DependsOnTheKeyAndThePositionAlone) {
  const Value key = constant(ops::random_key(7));
  const Numbers bits = read(ops::random_bits(key, {2, 3}));
  EXPECT_EQ(bits, read(slice(ops::random_bits(key, {9}), 0, 0, 6)));
  std::set<double> distinct(bits.begin(), bits.end());
  for (const std::int64_t use : {0L, 1L, 1L << 32}) {
    for (const double word : read(ops::random_bits(ops::derive_key(key, from_extent(use)), {6}))) {
      distinct.insert(word);
    }
  }
  EXPECT_EQ(distinct.size(), 24);
}

TEST(Random, HasItsRangeAndMomentsInEveryFloatDtype) {
  const Value key = constant(ops::random_key(1));
  const auto expect_moments = [](const Numbers& numbers, double average, double variance) {
    const Value centered = tensor(numbers) - number(average);
    EXPECT_NEAR(read(mean(centered, {0}))[0], 0, 0.1 * std::sqrt(variance));
    EXPECT_NEAR(read(mean(centered * centered, {0}))[0], variance, 0.1 * variance);
  };
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Numbers flat = read(ops::uniform(key, {dtype, {2048}}));
    EXPECT_GE(std::ranges::min(flat), 0);
    EXPECT_LT(std::ranges::max(flat), 1);
    expect_moments(flat, 0.5, 1.0 / 12);
    expect_moments(read(ops::normal(key, {dtype, {2048}})), 0, 1);
  }
}

}  // namespace
}  // namespace plait::transform
