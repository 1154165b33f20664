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

struct PatchPlan : testing::Test {
  [[nodiscard]] ir::Value patched(const ir::Value& x) const {
    return ir::make(ir::Scatter{0}, {x, place, ir::make(ir::Gather{0}, {x, place})});
  }

  /// The first result is written over the table.
  [[nodiscard]] std::size_t count(const std::vector<ir::Value>& results,
                                  bool may_patch = true) const {
    return schedule::make_plan({{table, place}, results}, {.in_place = {{0, 0, may_patch}}})
        .patches.size();
  }

  const ir::Value table = ir::parameter("table", {DType::f32, {8}});
  const ir::Value place = ir::parameter("place", {DType::i64, {1}});
};

TEST_F(PatchPlan, AScatterWritesIntoItsTableOnceAllElseHasReadIt) {
  const ir::Value next = patched(table);
  EXPECT_EQ(count({next}), 1);
  EXPECT_EQ(count({patched(next)}), 2);
  EXPECT_EQ(count({next, -next, -table}), 1);
}

TEST_F(PatchPlan, ATableThatIsNeededAfterwardsIsCopied) {
  const ir::Value next = patched(table);
  EXPECT_EQ(count({next, next + table}), 0);
  EXPECT_EQ(count({patched(next), next}), 0);
  EXPECT_EQ(count({next}, false), 0);
}

TEST(Patches, GiveWhatTheInterpreterGives) {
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
