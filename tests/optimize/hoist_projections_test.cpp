#include "optimize/simplify/hoist_projections.hpp"

#include <gtest/gtest.h>
#include <plait/error.hpp>

#include <algorithm>
#include <functional>

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "reference/interpreter.hpp"
#include "support/samples.hpp"

namespace plait::optimize {
namespace {

/// Scans over `steps` slices [batch, 4], with a state of that shape.
struct Projections : testing::Test {
  using Value = ir::Value;
  using Step = std::function<Value(const Value& state, const Value& slice, ir::Effects&)>;

  Value weights(std::int64_t rows, std::int64_t columns) {
    return ir::constant(test::sample(DType::f32, {rows, columns}, test::integers(-1, 1), random));
  }

  [[nodiscard]] ir::Function scan_of(const Step& step, bool reverse = false) const {
    const auto body = [&](const std::vector<Value>& given, ir::Effects& effects) {
      const Value next = step(given[0], given[1], effects);
      return std::vector{next, -next};
    };
    ir::Effects effects;
    const std::vector<Value> results =
        ir::scan({ir::zeros({DType::f32, {batch, 4}})}, {{slices}, steps, reverse}, body, effects);
    return {{slices, weight}, results, effects};
  }

  std::vector<Array> arguments_for(std::int64_t count) {
    return {test::sample(DType::f32, {count, batch.constant().value_or(2), 4}, test::integers(0, 3),
                         random),
            test::sample(DType::f32, {4, 4}, test::integers(-1, 1), random)};
  }

  /// The products that the pass takes out of the loop. It must keep the meaning, with no trips too.
  int count_hoisted(const Step& step, bool reverse = false) {
    const ir::Function before = scan_of(step, reverse);
    const ir::Function after = hoist_projections(before, control);
    verify(after);
    for (const int count : {0, 1, 3}) {
      const std::vector<Array> arguments = arguments_for(count);
      const std::vector<Array> expected = reference::interpret(before, arguments);
      const std::vector<Array> actual = reference::interpret(after, arguments);
      for (const int i : {0, 1}) EXPECT_EQ(test::difference(actual[i], expected[i]), "");
    }
    return static_cast<int>(std::ranges::count_if(after.nodes(), [](const ir::NodePtr& node) {
      return node->as<ir::Contract>() != nullptr;
    }));
  }

  const ir::Expr steps = ir::Symbol::extent("steps");
  ir::Expr batch = ir::Symbol::extent("batch");
  Value slices = ir::parameter("slices", {DType::f32, {steps, batch, 4}});
  const Value weight = ir::parameter("weight", {DType::f32, {4, 4}});
  rewrite::Control control;
  test::Random random;
};

TEST_F(Projections, OfTheSlicesAreDoneBeforeTheLoop) {
  const Step cell = [&](const auto& h, const auto& x, auto&) {
    return matmul(x, weight) + matmul(h, weight);
  };
  EXPECT_EQ(count_hoisted(cell), 1);
  EXPECT_EQ(count_hoisted(cell, true), 1);
  EXPECT_EQ(count_hoisted([&](const auto& h, const auto& x, auto&) {
              return h + x + matmul(-matmul(x * x, weights(4, 16)), weights(16, 4));
            }),
            2);
  EXPECT_EQ(count_hoisted([&](const auto& h, const auto& x, auto&) {
              const Value words = cast(reduce(BinaryOp::max, x, {1}), DType::i64);
              return h + matmul(take(weight, words, 0), weight);
            }),
            1);
  control.disabled = {"hoist_projections"};
  EXPECT_EQ(count_hoisted(cell), 0);
}

TEST_F(Projections, StayWhereTheyWaitForTheStateOrWouldGainNothing) {
  const std::vector<Step> misses = {
      [&](const auto& h, const auto& x, auto&) { return matmul(x + h, weight); },
      // No operand is shared between steps.
      [&](const auto& h, const auto& x, auto&) { return matmul(h, matmul(permute(x, {1, 0}), x)); },
      // Far wider than the slices.
      [&](const auto& h, const auto& x, auto&) {
        return h + reduce(BinaryOp::max, matmul(x, weights(4, 100)), {1}, true);
      },
      // The weight can fail to be found, which a scan of no trips must not.
      [&](const auto& h, const auto& x, auto&) {
        const Value places = ir::constant(Array::from<std::int64_t>({3, 2, 1, 0}, {4}));
        return h + matmul(x, take(weight, places, 0));
      }};
  for (const Step& miss : misses) EXPECT_EQ(count_hoisted(miss), 0) << to_string(scan_of(miss));
}

TEST_F(Projections, StayWhereAStepHasRowsEnough) {
  for (const int rows : {63, 64}) {
    batch = rows;
    slices = ir::parameter("slices", {DType::f32, {steps, batch, 4}});
    EXPECT_EQ(
        count_hoisted([&](const auto& h, const auto& x, auto&) { return h + matmul(x, weight); }),
        64 - rows);
  }
}

TEST_F(Projections, LeaveTheChecksOfAStepInTheLoop) {
  const Step checks = [&](const auto& h, const auto& x, ir::Effects& effects) {
    effects.checks.push_back({ir::Check::Relation::equal, batch, 5, "the batch"});
    return h + matmul(x, weight);
  };
  const Step binds = [&](const auto& h, const auto& x, ir::Effects& effects) {
    const Value negative = cast(reduce(BinaryOp::add, h, {0, 1}) - like(h, 1), DType::i64);
    effects.binders.push_back(ir::make_node(ir::ToExtent{ir::Symbol::extent("size")}, {negative}));
    return h + matmul(x, weight);
  };
  for (const Step& step : {checks, binds}) {
    control.rewrites_left = 1;
    const ir::Function after = hoist_projections(scan_of(step), control);
    EXPECT_EQ(control.rewrites_left, 0);
    EXPECT_NO_THROW(reference::interpret(after, arguments_for(0)));
    EXPECT_THROW(reference::interpret(after, arguments_for(1)), Error);
  }
}

}  // namespace
}  // namespace plait::optimize
