#include <gtest/gtest.h>
#include <plait/plait.hpp>

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "ir/build.hpp"
#include "schedule/plan/plan.hpp"

namespace plait {
namespace {

struct UpdatePlan : testing::Test {
  using Value = ir::Value;

  [[nodiscard]] Value updated(const Value& x) const {
    return ir::make(ir::Scatter{0}, {x, place, ir::make(ir::Gather{0}, {x, place})});
  }

  [[nodiscard]] schedule::Plan plan(const std::vector<Value>& results) const {
    return schedule::make_plan({{table, place}, results}, {});
  }

  /// The updates that are in the table's memory, if the caller gives them that.
  [[nodiscard]] std::size_t count(const std::vector<Value>& results) const {
    return plan(results).cache_updates.size();
  }

  const Value table = ir::parameter("table", {DType::f32, {8}});
  const Value place = ir::parameter("place", {DType::i64, {1}});
};

TEST_F(UpdatePlan, AScatterWritesIntoItsTableOnceAllElseHasReadIt) {
  const Value next = updated(table);
  EXPECT_EQ(count({next}), 1);
  EXPECT_EQ(count({updated(next)}), 2);
  EXPECT_EQ(count({next, -next, -table}), 1);
}

TEST_F(UpdatePlan, ATableThatIsNeededAfterwardsIsCopied) {
  const Value next = updated(table);
  EXPECT_EQ(count({next, next + table}), 0);
  EXPECT_EQ(count({updated(next), next}), 1);
  EXPECT_EQ(count({next, ir::make(ir::Scatter{0}, {table, place, ir::slice(table, 0, 3, 1)})}), 1);
}

TEST_F(UpdatePlan, ATemporaryIsUpdatedWhereItIsUnlessItIsReadAgain) {
  const Value sums = ir::cumulate(BinaryOp::add, table, 0);
  const Value next = ir::make(ir::Scatter{0}, {sums, place, ir::slice(table, 0, 0, 1)});
  EXPECT_EQ(plan({next}).home_of(sums), next);
  EXPECT_EQ(plan({next + sums}).home_of(sums), sums);
  EXPECT_EQ(plan({next, sums}).home_of(sums), sums);
}

TEST(Updates, GiveWhatTheInterpreterGives) {
  using Pair = std::pair<Tensor, Tensor>;
  using In = const Tensor&;
  const auto at = [](In x, const Operand& i) { return gather(x, i, 0); };
  const auto put = [](In x, In i, In row) { return scatter(x, i, row, 0); };
  const auto bump = [&](In x, In i) { return put(x, i, at(x, i - 1) * 2 + 1); };
  const std::map<std::string, std::function<Pair(In, In, In)>> steps = {
      {"rows swap",
       [&](In a, In b, In i) { return Pair(put(put(a, i, at(a, 0)), full({}, 0), at(a, i)), b); }},
      {"tables trade rows",
       [&](In a, In b, In i) { return Pair(put(a, i, at(b, i)), put(b, i, at(a, i))); }},
      {"tables swap", [&](In a, In b, In i) { return Pair(bump(b, i), bump(a, i)); }},
      {"old table is kept", [&](In a, In, In i) { return Pair(bump(a, i), a); }},
      {"both are read", [&](In a, In b, In i) { return Pair(bump(a, i), b + bump(a, i) * a); }},
      {"rows move at once",
       [&](In a, In b, In) { return Pair(put(a, iota(5) - 1, a), put(b, iota(5) - 1, b + 1)); }},
      {"a branch reads the new table", [&](In a, In b, In i) {
         const Tensor next = bump(a, i);
         return Pair(next, cond(i > 1, [&] { return next + b; }, [&] { return b; }));
       }}};
  const CompileOptions before = tensor_options();
  for (const auto& entry : steps) {
    const auto step = [&](const Pair& state, In i) {
      return std::pair(entry.second(state.first, state.second, i), std::tuple());
    };
    const auto run = [&](Device device) {
      set_tensor_options({.device = device});
      const Tensor table = reshape(iota(5 * 19), {5, 19});
      const auto [a, b] = scan(step, Pair(table, -table), iota(5), 0).first;
      return concat({a, b}, 0).to_vector<std::int64_t>();
    };
    EXPECT_EQ(run(Device::cpu), run(Device::reference)) << entry.first;
  }
  set_tensor_options(before);
}

}  // namespace
}  // namespace plait
