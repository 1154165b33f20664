#include <gmock/gmock.h>
#include <plait/error.hpp>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/function.hpp"
#include "ops/layers/activation.hpp"

namespace plait::ir {
namespace {

auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

struct Graph : testing::Test {
  const Symbol n = Symbol::extent("n");
  const Symbol m = Symbol::extent("m");
  const Value x = parameter("x", {DType::f32, {n, 4}});
  const Value w = parameter("w", {DType::f32, {4, 3}});
};

TEST_F(Graph, AMistakeNamesThePlaceTheOpAndBothTypes) {
  const OriginScope scope({"fc", {"models/mlp.cpp", 31}});
  EXPECT_THAT([&] { matmul(w, w); },
              fails_with("mlp.cpp:31: node \"fc\": matmul of f32[4, 3] and f32[4, 3]"));
  EXPECT_THAT([&] { return x + cast(x, DType::i32); },
              fails_with("add of f32[n, 4] and i32[n, 4]: dtypes do not mix"));
  EXPECT_THAT([&] { return x + w; }, fails_with("[n, 4] and [4, 3] do not broadcast"));
  EXPECT_THAT([&] { reshape(w, {5}); }, fails_with("12 is not 5"));
  EXPECT_THAT([&] { permute(w, {0, 0}); }, fails_with("axis 0 is given twice"));
  EXPECT_THAT([&] { slice(w, 1, 2, 2); }, fails_with("beyond axis 1"));
  EXPECT_THAT([&] { reduce(BinaryOp::add, w, {2}); }, fails_with("there is no axis 2"));
}

TEST_F(Graph, WhatCannotBeProvedIsCheckedEvenIfItsNodeDies) {
  const Value y = parameter("y", {DType::f32, {m, 4}});
  const Function with_node({x, y}, {make(Binary{BinaryOp::add}, {x, y})});
  const Function without({x, y}, {x}, with_node.effects());
  ASSERT_EQ(without.effects().checks.size(), 1);
  EXPECT_EQ(to_string(without.effects().checks[0]), "m == n");
}

TEST_F(Graph, WhatCanBeProvedIsNotChecked) {
  const Value flat = reshape(slice(x, 1, 3, 2, -2), {2 * n});
  EXPECT_THAT(Function({x}, {slice(flat, 0, 0, min(n, 7))}).effects().checks, testing::IsEmpty());
}

TEST_F(Graph, TwoSymbolsBroadcastWhicheverIsOne) {
  for (const auto [a, b, expected] :
       {std::array{5, 5, 5}, {1, 5, 5}, {5, 1, 5}, {0, 1, 0}, {1, 0, 0}}) {
    EXPECT_EQ(evaluate(broadcast_extent(n, m), {{n, a}, {m, b}}), expected);
  }
  EXPECT_EQ(broadcast_extent(min(n, 512), n), n);
  EXPECT_EQ(broadcast_extent(n + m, min(n + m, 1)), n + m);
  EXPECT_EQ(evaluate(broadcast_extent(n + m, min(n + m, n)), {{n, 0}, {m, 1}}), 0);
}

TEST_F(Graph, OperationsAreCountedAsExpressions) {
  const Value y = reduce(BinaryOp::add, ops::relu(permute(matmul(x, w), {1, 0})), {0});
  EXPECT_EQ(operation_count(Function({x, w}, {y})), 24 * n + 3 * n + 3 * n);
}

TEST_F(Graph, PrintsOneNodeOnEachLine) {
  EXPECT_EQ(to_string(Function({x}, {reduce(BinaryOp::max, -x, {1})})),
            "function(%0: f32[n, 4] \"x\") {\n"
            "  %1: f32[n, 4] = neg(%0)\n"
            "  %2: f32[n] = reduce(%1, kind=max, axes=[1])\n"
            "  return %2\n"
            "}\n");
}

TEST_F(Graph, ANodeComesAfterTheBinderOfItsSymbols) {
  const Value count = parameter("count", {DType::i64, {}});
  const NodePtr binder = make_node(ToExtent{m}, {count});
  const Value positions = iota(m);
  const Function f({count}, {positions}, {.binders = {binder}});
  EXPECT_THAT(f.nodes(), testing::ElementsAre(count.node, binder, positions.node));
  EXPECT_NO_THROW(verify(f));
}

TEST_F(Graph, TheVerifierRejectsWhatIsOutOfScope) {
  EXPECT_THAT([&] { verify(Function({x}, {matmul(x, w)})); }, fails_with("outside its function"));
  EXPECT_THAT([&] { verify(Function({x, x}, {x})); }, fails_with("listed twice"));
  EXPECT_THAT([&] { verify(Function({x}, {iota(m)})); },
              fails_with("nothing binds the symbol \"m\""));
  const auto captures = [&](const std::vector<Value>& inner) {
    return std::vector{matmul(inner[0], w)};
  };
  EXPECT_THAT([&] { verify(Function({x, w}, composite("leak", {x}, captures))); },
              fails_with("outside its function"));
}

TEST_F(Graph, ALongChainIsOrderedAndFreedWithoutRecursion) {
  Value y = w;
  for (int i = 0; i < 200'000; ++i) y = -y;
  EXPECT_EQ(Function({w}, {y}).nodes().size(), 200'001);
}

}  // namespace
}  // namespace plait::ir
