#include "rewrite/rules.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <plait/error.hpp>

#include "ir/build.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"

namespace plait::rewrite {
namespace {

using ir::Function;
using ir::Value;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using testing::UnorderedElementsAre;
using enum BinaryOp;
using enum UnaryOp;

/// The nodes behind `x`, as in "add(neg(a), b)".
std::string formula(const Value& x) {
  if (x.as<ir::Parameter>() != nullptr) return x.node->origin().label;
  std::string text(ir::name_of(x.node->op()));
  const char* separator = "(";
  for (const Value& operand : x.node->operands()) {
    text += std::exchange(separator, ", ") + formula(operand);
  }
  return x.node->operands().empty() ? text : text + ")";
}

struct Rewriting : testing::Test {
  std::string rewritten(const std::vector<Value>& results, const std::vector<Rule>& rules) {
    return formula(apply_rules({{a, b}, results}, rules, control).results()[0]);
  }

  const Value a = ir::parameter("a", {DType::f32, {3}});
  const Value b = ir::parameter("b", {DType::f32, {3}});
  const Pattern x = any();
  const Pattern y = any();
  const Rule negate_twice = {"negate_twice", unary(neg, unary(neg, x)),
                             [this](const Match& match) { return match[x]; }};
  const Rule sink_negation = {"sink_negation", unary(tanh, single_use(unary(neg, x))),
                              [this](const Match& match) { return -ir::unary(tanh, match[x]); }};
  Control control;
};

TEST_F(Rewriting, CommutativeOpsMatchInEitherOrder) {
  const auto difference = [&](const Match& match) { return match[x] / match[y]; };
  const Rule of_sum = {"of_sum", binary(add, x, unary(neg, y)), difference};
  const Rule of_difference = {"of_difference", binary(sub, x, unary(neg, y)), difference};
  EXPECT_EQ(rewritten({a + -b}, {of_sum}), "div(a, b)");
  EXPECT_EQ(rewritten({-b + a}, {of_sum}), "div(a, b)");
  EXPECT_EQ(rewritten({-b - a}, {of_difference}), "sub(neg(b), a)");
}

TEST_F(Rewriting, ARepeatedCaptureStandsForOneValue) {
  const Rule rule = {"rule", binary(mul, binary(add, x, y), x),
                     [&](const Match& match) { return match[y]; }};
  EXPECT_EQ(rewritten({b * (a + b)}, {rule}), "a");
  EXPECT_EQ(rewritten({(a + a) * b}, {rule}), "mul(add(a, a), b)");
}

TEST_F(Rewriting, ADeclinedMatchIsOfferedInTheOtherOrder) {
  const Rule rule = {"rule", binary(add, x, y), [&](const Match& match) -> Replacement {
                       if (match[x] != b) return std::nullopt;
                       return match[y];
                     }};
  EXPECT_EQ(rewritten({a + b}, {rule}), "a");
}

TEST_F(Rewriting, PredicatesNarrowACapture) {
  const Rule rule = {"rule", unary(neg, x.where([&](const Value& value) { return value == a; })),
                     [&](const Match& match) { return match[x]; }};
  EXPECT_EQ(rewritten({-a + -b}, {rule}), "add(a, neg(b))");
}

TEST_F(Rewriting, SingleUseCountsConsumersAndResults) {
  const Value negated = -a;
  const Value root = ir::unary(tanh, negated);
  EXPECT_EQ(rewritten({root}, {sink_negation}), "neg(tanh(a))");
  EXPECT_EQ(rewritten({root, negated}, {sink_negation}), "tanh(neg(a))");
  EXPECT_EQ(rewritten({root, negated + b}, {sink_negation}), "tanh(neg(a))");
}

TEST_F(Rewriting, SingleUseSeesUsesThatRewritesAddAndRemove) {
  const Value negated = -a;
  const Value alias = -(-negated);
  EXPECT_EQ(rewritten({ir::unary(tanh, negated), -negated}, {negate_twice, sink_negation}),
            "neg(tanh(a))");
  EXPECT_EQ(rewritten({ir::unary(tanh, alias), alias}, {negate_twice, sink_negation}),
            "tanh(neg(a))");
}

TEST_F(Rewriting, NewNodesAreRewrittenAndInheritTheOrigin) {
  const Value negated = -b;
  const Value root = [&] {
    const ir::OriginScope scope({"layer", {}});
    return a - negated;
  }();
  const Rule as_sum = {"as_sum", binary(sub, x, y),
                       [&](const Match& match) { return match[x] + -match[y]; }};
  const Value result = apply_rules({{a, b}, {root}}, {as_sum, negate_twice}, control).results()[0];
  EXPECT_EQ(formula(result), "add(a, b)");
  EXPECT_EQ(result.node->origin().label, "layer");
}

TEST_F(Rewriting, ARewriteTravelsDownAHundredThousandNodesInOneSweep) {
  constexpr int length = 100'000;
  Value chain = -a;
  for (int i = 0; i < length; ++i) chain = ir::unary(tanh, chain);
  int offers = 0;
  const Pattern counted = any().where([&](const Value&) { return ++offers < 0; });
  const Function f = apply_rules({{a}, {chain}}, {{"count", counted, {}}, sink_negation}, control);
  EXPECT_EQ(f.results()[0].as<ir::Unary>()->kind, neg);
  EXPECT_EQ(f.nodes().size(), length + 2);
  EXPECT_LT(offers, 5 * length);
}

TEST_F(Rewriting, ARewriteTravelsUpALongChainWithoutRecursing) {
  Value chain = a;
  for (int i = 0; i < 20'000; ++i) chain = ir::unary(tanh, chain);
  const Rule hoist = {"hoist", unary(neg, unary(tanh, x)),
                      [&](const Match& match) { return ir::unary(tanh, -match[x]); }};
  const Function f = apply_rules({{a}, {-chain}}, {hoist}, control);
  EXPECT_EQ(formula({f.nodes()[2], 0}), "tanh(neg(a))");
}

TEST_F(Rewriting, ARuleCanBeTurnedOffByName) {
  control.disabled = {"negate_twice"};
  EXPECT_EQ(rewritten({ir::unary(tanh, -(-a))}, {negate_twice, sink_negation}),
            "neg(neg(tanh(a)))");
}

TEST_F(Rewriting, StopsAfterTheAllowedNumberOfRewrites) {
  std::vector<std::string> seen;
  control.rewrites_left = 1;
  control.observer = [&](std::string_view rule, const ir::Node&) { seen.emplace_back(rule); };
  EXPECT_EQ(rewritten({-(-a) + -(-b)}, {negate_twice}), "add(a, neg(neg(b)))");
  EXPECT_THAT(seen, ElementsAre("negate_twice"));
}

TEST_F(Rewriting, RulesThatNeverEndAreAnError) {
  const Rule swap = {"swap", binary(add, x, y), [&](const Match& m) { return m[y] + m[x]; }};
  const Rule wrap = {"wrap", unary(neg, x),
                     [](const Match& m) { return ir::unary(abs, m.root()); }};
  EXPECT_THAT([&] { rewritten({a + b}, {swap}); }, ThrowsMessage<Error>(HasSubstr("\"swap\"")));
  EXPECT_THAT([&] { rewritten({-a}, {wrap}); }, ThrowsMessage<Error>(HasSubstr("\"wrap\"")));
  EXPECT_EQ(formula(apply_once({{a, b}, {-(-a + b)}}, {swap, wrap}, control).results()[0]),
            "abs(neg(add(b, abs(neg(a)))))");
}

TEST_F(Rewriting, AReplacementOfAnotherTypeIsAnError) {
  for (const Value& wrong :
       {ir::cast(a, DType::f64), ir::slice(a, 0, 0, 2), ir::unsqueeze(a, {0})}) {
    const Rule rule = {"wrong", unary(neg, x), [&](const Match&) { return wrong; }};
    EXPECT_THAT([&] { rewritten({-a}, {rule}); },
                ThrowsMessage<Error>(HasSubstr("the rule \"wrong\" replaces neg of type f32[3]")));
  }
}

TEST_F(Rewriting, ExtentsEqualOnlyAtRunTimeKeepTheirFormAndTheirCheck) {
  const Value left = ir::parameter("left", {DType::f32, {sym::Symbol::extent("m")}});
  const Value right = ir::parameter("right", {DType::f32, {sym::Symbol::extent("n")}});
  const Function f({left, right}, {ir::make(ir::Binary{sub}, {left, right})});
  const Rule second = {"second", binary(sub, x, y), [&](const Match& m) { return m[y]; }};
  const Function g = apply_rules(f, {second}, control);
  EXPECT_EQ(formula(g.results()[0]), "reshape(right)");
  EXPECT_EQ(g.results()[0].type(), left.type());
  EXPECT_EQ(g.effects().checks.at(0).subject, f.effects().checks.at(0).subject);
}

TEST_F(Rewriting, BindersFollowTheirOperands) {
  const Value count = ir::parameter("count", {DType::i64, {}});
  const sym::Symbol n = sym::Symbol::extent("n");
  const Value binder = ir::make(ir::ToExtent{n}, {-(-count)});
  const Function f({count}, {ir::iota(n)}, {.binders = {binder.node}});
  const Function by_callback = rebuild(f, [](const ir::NodePtr& node, const ir::Node&) {
    return node->as<ir::Unary>() != nullptr ? node->operands() : ir::results_of(node);
  });
  for (const Function& g : {apply_rules(f, {negate_twice}, control), by_callback}) {
    ir::verify(g);
    EXPECT_EQ(formula({g.effects().binders.at(0), 0}), "to_extent(count)");
  }
}

TEST_F(Rewriting, UsesListConsumersThenResults) {
  const Value square = a * a;
  const Value negated = -square;
  const Function f({a, b}, {negated, square});
  const Uses uses(f);
  EXPECT_THAT(uses.of(a), ElementsAre(Use{square.node.get(), 0}, Use{square.node.get(), 1}));
  EXPECT_THAT(uses.of(square), ElementsAre(Use{negated.node.get(), 0}, Use{nullptr, 1}));
  EXPECT_EQ(uses.count(b), 0);
  EXPECT_TRUE(uses.is_result(square));
  EXPECT_FALSE(uses.is_result(a));
}

TEST_F(Rewriting, ConstantNodesHaveNoParameterAndNoSymbolBehindThem) {
  const sym::Symbol n = sym::Symbol::extent("n");
  const Value sized = ir::parameter("sized", {DType::f32, {n}});
  const Value positions = ir::iota(3);
  const Value known = ir::cast(positions, DType::f32);
  const Value total = ir::reduce(add, ir::iota(n), {0});
  const Function f({a, sized}, {-known + a, -total});
  const Value negated = f.results()[0].operand(0);
  EXPECT_THAT(constant_nodes(f),
              UnorderedElementsAre(positions.node.get(), known.node.get(), negated.node.get()));

  const Rule rule = {"rule", unary(neg, constant(x)), [&](const Match& m) { return m[x]; }};
  const Function g = apply_rules(f, {rule}, control);
  EXPECT_EQ(formula(g.results()[0]), "add(cast(iota), a)");
  EXPECT_EQ(g.results()[1], f.results()[1]);
}

}  // namespace
}  // namespace plait::rewrite
