#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <map>

#include "driver/kv_cache/spare_room.hpp"
#include "driver/model.hpp"
#include "ir/build.hpp"
#include "support/samples.hpp"

namespace plait {
namespace {

/// Models from `x` and `past` to a sum `y` and `present`. All but `y` are [2, positions, 6].
struct KeptState : testing::Test {
  using Value = ir::Value;

  [[nodiscard]] ir::Function function_for(const Value& present, const Value& seen) const {
    return {{x, past}, {ir::reduce(BinaryOp::add, seen, {1}), present}};
  }

  static Model model_for(const ir::Function& f) {
    return driver::make_model(f, {{"x"}, {"past"}}, {{"y"}, {"present"}});
  }

  Array rows(std::int64_t count) {
    return test::sample(DType::f32, {2, count, 6}, test::integers(-3, 3), random);
  }

  /// Gives whether the state grows in place.
  bool check_against_interpreter(const Value& present, const Value& seen) {
    const ir::Function f = function_for(present, seen);
    StatefulSession session(model_for(f), {{"present", "past"}});
    const Executable by_hand = compile(model_for(f), {.device = Device::reference});
    Array state = rows(0);
    for (const int count : {0, 2, 1, 0, 1, 5}) {
      const Array given = rows(count);
      const std::vector<Array> expected = by_hand.run({given, state});
      state = expected[1];
      EXPECT_EQ(test::difference(session.run({given})[0], expected[0]), "");
      EXPECT_EQ(test::difference(session.get_state("past"), state), "");
    }
    return driver::grows_in_place(f, {1, 1});
  }

  static Value turned(const Value& value) { return ir::permute(value, {0, 2, 1}); }
  static Value half(const Value& value, int which) { return ir::slice(value, 0, which, 1); }
  static Value split(const Value& value) { return ir::reshape(value, {2, value.shape()[1], 2, 3}); }
  static Value merged(const Value& value) { return ir::reshape(value, {2, value.shape()[1], 6}); }

  const Value x = ir::parameter("x", {DType::f32, {2, ir::Symbol::extent("n"), 6}});
  const Value past = ir::parameter("past", {DType::f32, {2, ir::Symbol::extent("p"), 6}});
  const Value whole = ir::concat({past, x}, 1);
  test::Random random;
};

TEST_F(KeptState, GrowsInPlaceThroughViewsAndStacks) {
  const Value first = ir::concat({half(past, 0), half(x, 0)}, 1);
  const Value later = half(x, 1) + ir::reduce(BinaryOp::add, first, {1}, true);
  const std::map<std::string, Value> presents = {
      {"three parts", ir::concat({past, x, -x}, 1)},
      {"its own past again", ir::concat({past, past, x}, 1)},
      {"transposed", turned(ir::concat({turned(past), turned(x)}, 2))},
      {"reshaped", merged(ir::concat({split(past), split(x)}, 1))},
      {"a layer needs the one before",
       ir::concat({first, ir::concat({half(past, 1), later}, 1)}, 0)}};
  for (const auto& [name, present] : presents) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(check_against_interpreter(present, present));
  }
  EXPECT_TRUE(check_against_interpreter(whole, ir::concat({whole, past}, 1)));
}

TEST_F(KeptState, IsComputedWholeIfItDoesNotStartWithThePast) {
  const Value swapped = ir::concat({half(whole, 1), half(whole, 0)}, 0);
  const Value crossed = ir::concat(
      {ir::concat({half(past, 1), half(x, 0)}, 1), ir::concat({half(past, 0), half(x, 1)}, 1)}, 0);
  for (const Value& present : {ir::concat({x, past}, 1), ir::concat({ir::flip(past, 1), x}, 1),
                               -whole, swapped, crossed}) {
    EXPECT_FALSE(check_against_interpreter(present, present));
  }
}

TEST_F(KeptState, IsNotCopiedIfItIsPassedThrough) {
  StatefulSession session(model_for(function_for(past, past)), {{"present", "past"}});
  const Array state = rows(3);
  session.set_state("past", state);
  EXPECT_EQ(session.profile({rows(1)}).kernels.size(), 1);
  session.run({rows(1)});
  EXPECT_EQ(test::difference(session.get_state("past"), state), "");
}

TEST_F(KeptState, ACallWritesNoMoreAfterALongPast) {
  StatefulSession session(model_for(function_for(whole, whole)), {{"present", "past"}});
  const auto after = [&](std::int64_t length) {
    session.set_state("past", rows(length));
    return session.profile({rows(1)});
  };
  const Profile early = after(1);
  const Profile late = after(5000);
  EXPECT_EQ(late.workspace_bytes, early.workspace_bytes);
  ASSERT_EQ(late.kernels.size(), early.kernels.size());
  for (std::size_t i = 0; i < late.kernels.size(); ++i) {
    EXPECT_EQ(late.kernels[i].result, early.kernels[i].result);
  }
}

TEST(StatefulSession, ErrorsSayWhatTheCallerCanChange) {
  const Axis batch{"batch"}, width{"width"};
  const auto add = [](const Tensor& x, const Tensor& total) { return total + x; };
  const Tensor example = zeros({batch(1), width(3)});
  StatefulSession session(
      trace(add, {.dynamic = {batch}, .names = {"x", "total"}}, example, example),
      {{"output", "total"}});
  const std::vector<float> ones(6, 1);
  const auto call = [&](const std::vector<std::int64_t>& shape) {
    return [&, shape] { session.run({Array::view(DType::f32, shape, ones.data())}); };
  };
  const auto fails_with = [](const std::string& end) {
    return testing::ThrowsMessage<Error>(testing::EndsWith(end));
  };

  EXPECT_THAT([&] { session.run({}); }, fails_with(R"(the inputs that are not state are "x")"));
  call({1, 3})();
  EXPECT_THAT(call({2, 3}),
              fails_with("batch is 1 in the session's state, until you call reset_state or "
                         "set_state"));
  EXPECT_THAT(call({1, 4}), fails_with("but got f32[1, 4]"));
  EXPECT_THAT(call({3}), fails_with("but got f32[3]"));
  EXPECT_THAT(session.get_state("total").to_vector<float>(), testing::ElementsAre(1, 1, 1));
  session.reset_state();
  call({2, 3})();
  EXPECT_EQ(session.get_state("total").to_vector<float>(), ones);
}

}  // namespace
}  // namespace plait
