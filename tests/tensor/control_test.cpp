#include <plait/control.hpp>

#include <cmath>
#include <map>

#include "tensor/fixture.hpp"
#include "tensor/ops/checks.hpp"

namespace plait::tensor_test {
namespace {

using test::doubles;
using test::TensorCase;
using test::varied;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Pair = std::pair<Tensor, Tensor>;

constexpr Axis tick{"tick"};

Tensor flag(bool value) { return full({}, value); }
Tensor count_of(int value) { return full({}, value); }
Tensor appended(const Tensor& list, const Tensor& item) {
  return concat({list, broadcast(item, {tick(1)})}, tick);
}
Tensor always(const Tensor& /*state*/) { return flag(true); }
Tensor unchanged(const Tensor& state) { return state; }

// One table drives the comparisons with plain loops, finite differences and vmap.

std::vector<TensorCase> scan_cases() {
  using In = const test::Tensors&;
  using At = const test::Point&;
  const auto decayed = [](AxisRef axis, bool reverse) {
    return [=](In x) {
      const auto step = [&](const Tensor& carry, const Tensor& item) {
        const Tensor next = tanh(item + carry * x[2]);
        return Pair(next, next);
      };
      return scan(step, x[1], x[0], axis, {.reverse = reverse}).second;
    };
  };
  const auto formula = [](int first, int step) {
    return [=](At p) {
      double carry = p[1];
      for (int i = first; i != p(tick) + step; i += step) {
        carry = std::tanh(p.with(tick, i)[0] + carry * p[2]);
      }
      return carry;
    };
  };
  const test::Tensors inputs = {varied({batch(2), tick(3), pixel(2)}), varied({batch(2), pixel(2)}),
                                varied({pixel(2)})};
  const Shape result = {tick(3), batch(2), pixel(2)};
  return {{"scan", inputs, decayed(tick, false), decayed(1, false), result, formula(0, 1)},
          {"reverse_scan", inputs, decayed(tick, true), decayed(-2, true), result, formula(2, -1)}};
}

std::vector<TensorCase> branch_and_loop_cases() {
  using In = const test::Tensors&;
  using At = const test::Point&;
  const auto branch = [](In x) {
    return cond(x[1] > 0.8, [&] { return sin(x[0]) * x[1]; }, [&] { return x[0] * x[0]; });
  };
  const auto branch_formula = [](At p) { return p[1] > 0.8 ? std::sin(p[0]) * p[1] : p[0] * p[0]; };
  const auto loop = [](In x) {
    const auto body = [&](const Pair& state) {
      return Pair(state.first + x[1], sin(state.second) * state.first + x[0]);
    };
    const auto is_early = [](const Pair& state) { return state.first < 2.5; };
    return while_loop(is_early, body, Pair(x[1], x[0]), {.bound = 5}).second;
  };
  const auto loop_formula = [](At p) {
    double value = p[0];
    for (int i = 1; i <= 5 && i * p[1] < 2.5; ++i) value = std::sin(value) * i * p[1] + p[0];
    return value;
  };
  const auto nested = [](AxisRef axis) {
    return [=](In x) {
      const auto step = [&](const Tensor& carry, const Tensor& item) {
        const auto twice = [&] {
          return while_loop(always, [&](const Tensor& y) { return sin(y + item); }, carry,
                            {.bound = 2});
        };
        return std::pair(cond(item > 0.25, twice, [&] { return carry * item; }), std::tuple());
      };
      return scan(step, x[1], x[0], axis).first;
    };
  };
  const auto nested_formula = [](At p) {
    double carry = p[1];
    for (int i = 0; i < 3; ++i) {
      const double item = p.with(tick, i)[0];
      carry = item > 0.25 ? std::sin(std::sin(carry + item) + item) : carry * item;
    }
    return carry;
  };
  const Shape row = {pixel(2)};
  const Tensor items = Tensor::from<double>({0.9, -0.7, 0.3}, {tick(3)});
  return {
      {"first_branch", {varied(row), full({}, 0.81)}, branch, branch, row, branch_formula},
      {"second_branch", {varied(row), full({}, 0.3)}, branch, branch, row, branch_formula},
      {"loop_to_its_condition", {varied(row), full({}, 0.8)}, loop, loop, row, loop_formula},
      {"loop_to_its_bound", {varied(row), full({}, 0.1)}, loop, loop, row, loop_formula},
      {"nested", {items, varied(row)}, nested(tick), nested(0), row, nested_formula},
  };
}

void for_each_construct(void (*check)(const TensorCase&)) {
  for (const std::vector<TensorCase>& family : {scan_cases(), branch_and_loop_cases()}) {
    for (const TensorCase& test : family) {
      SCOPED_TRACE(test.name);
      EXPECT_NO_THROW(check(test));
    }
  }
}

TEST(EveryConstruct, MatchesALoopByNameAndByPosition) {
  for_each_construct(test::expect_formula_in_both_forms);
}
TEST(EveryConstruct, CompilesForAnyExtents) {
  for_each_construct(test::expect_formula_when_compiled_for_any_extents);
}
TEST(EveryConstruct, IgnoresTheOrderOfNamedAxes) {
  for_each_construct(test::expect_no_change_from_permuted_inputs);
}
TEST(EveryConstruct, PassesFiniteDifferences) {
  for_each_construct(test::expect_finite_differences);
}
TEST(EveryConstruct, MatchesALoopUnderVmap) {
  for_each_construct(test::expect_vmap_to_match_a_loop);
}

struct TensorControl : testing::TestWithParam<Device> {
  test::OnDevice device{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Devices, TensorControl, testing::Values(Device::reference, Device::cpu));

TEST_P(TensorControl, CarriedValuesUpdateAtOnce) {
  const auto swap = [](const Pair& state) { return Pair(state.second, state.first); };
  const Pair last = while_loop([](const Pair&) { return flag(true); }, swap,
                               Pair(pixels({1, 2}), pixels({3, 4})), {.bound = 3});
  EXPECT_THAT(floats(last.first), ElementsAre(3, 4));
  EXPECT_THAT(floats(last.second), ElementsAre(1, 2));
}

TEST_P(TensorControl, AStateMayGrowFromNothing) {
  const auto collatz = [](const Tensor& start) {
    const auto step = [](Pair state) {
      auto& [number, seen] = state;
      seen = appended(seen, number);
      number = select(number % 2 == 0, number / 2, 3 * number + 1);
      return state;
    };
    return while_loop([](const Pair& state) { return state.first != 1; }, step,
                      Pair(start, zeros({tick(0)}, DType::i32)))
        .second;
  };
  const Tensor lazily = collatz(count_of(6));
  EXPECT_EQ(lazily.shape(), Shape({tick(8)}));
  EXPECT_THAT(lazily.to_vector<int>(), ElementsAre(6, 3, 10, 5, 16, 8, 4, 2));

  const auto weighted = jit([&](const Tensor& start) {
    const Tensor seen = collatz(start);
    EXPECT_TRUE(seen.extent(tick).is_dynamic());
    return seen * iota(tick(seen.extent(tick)), DType::i32);
  });
  EXPECT_THAT(weighted(count_of(8)).to_vector<int>(), ElementsAre(0, 4, 4));
  EXPECT_EQ(weighted(count_of(1)).shape(), Shape({tick(0)}));
}

TEST_P(TensorControl, AStateMayShrinkAndAConditionMayUseItsExtent) {
  const auto pairwise = [](const Tensor& x) {
    const Size count = x.extent(pixel);
    return slice(x, pixel, 0, count, 2) + slice(x, pixel, 1, count, 2);
  };
  const auto is_long = [](const Tensor& x) { return full({}, x.extent(pixel)) > 1; };
  EXPECT_THAT(floats(while_loop(is_long, pairwise, iota(pixel(8), DType::f32))), ElementsAre(28));
}

TEST_P(TensorControl, ABranchForLaterStepsNeedNotFitTheFirstExtents) {
  const auto step = [](const Tensor& list, const Tensor& item) {
    const Tensor grown = appended(list, item);
    const auto sum_pairs = [&] {
      return max(sum(split(grown, tick, {tick(grown.extent(tick) / 2), pixel(2)}), pixel));
    };
    const Tensor is_even = full({}, grown.extent(tick)) % 2 == 0;
    return Pair(grown, cond(is_even, sum_pairs, [] { return scalar(-1); }));
  };
  EXPECT_THAT(floats(scan(step, zeros({tick(0)}), iota(batch(4), DType::f32), batch).second),
              ElementsAre(-1, 1, -1, 5));
}

TEST_P(TensorControl, AStepMayReadAndWriteATracedPosition) {
  const auto step = [](const Tensor& table, const Tensor& i) {
    const Tensor next = gather(table, i - 1, tick) + gather(table, i - 2, tick);
    return std::pair(scatter(table, i, next, tick), std::tuple());
  };
  EXPECT_THAT(floats(scan(step, full({tick(6)}, 1.0F), iota(batch(4)) + 2, batch).first),
              ElementsAre(1, 1, 2, 3, 5, 8));
}

TEST_P(TensorControl, BranchesLineUpByNameAndMayDifferInExtent) {
  const auto choose = [](const Tensor& which) {
    return cond(which, [] { return rows(1); }, [] { return permute(rows(2), {pixel, batch}); });
  };
  EXPECT_THAT(floats(choose(flag(true))), ElementsAre(1, 2));
  const Tensor second = jit(choose)(flag(false));
  EXPECT_EQ(second.shape(), Shape({batch(2), pixel(2)}));
  EXPECT_THAT(floats(second), ElementsAre(1, 2, 1, 2));
}

TEST_P(TensorControl, WorkThatIsNotTakenDoesNotRun) {
  const Tensor x = pixels({1, 2});
  const auto beyond = [&] { return gather(x, 5, pixel) + gather(zeros({pixel(1)}), 1, pixel); };
  const auto guarded = [&](const Tensor& taken) {
    const Tensor looped = while_loop([&](const Tensor&) { return taken; },
                                     [&](const Tensor&) { return beyond(); }, sum(x), {.bound = 1});
    const auto step = [&](const Tensor&, const Tensor&) { return Pair(beyond(), beyond()); };
    Tensor scanned = scan(step, looped, zeros({tick(0)}), tick).first;
    return cond(taken, [&] { return jit(beyond)(); }, [&] { return scanned; });
  };
  const auto compiled = jit(guarded);
  EXPECT_EQ(guarded(flag(false)).item<float>(), 3);
  EXPECT_EQ(compiled(flag(false)).item<float>(), 3);
  EXPECT_THAT(error_of([&] { compiled(flag(true)); }),
              AllOf(HasSubstr("control_test.cpp"), HasSubstr("gather")));
}

TEST_P(TensorControl, FixedExtentsThatDoNotFitABranchFailOnlyIfItIsTaken) {
  const std::map<std::string, std::function<Tensor(const Tensor&)>> misfits = {
      {"add", [](const Tensor& x) { return x + pixels({1}); }},
      {"do not broadcast", [](const Tensor& x) { return positional(x, pixel) + zeros({3}); }},
      {"matmul", [](const Tensor& x) { return matmul(positional(x, pixel), zeros({3})); }},
      {"split", [](const Tensor& x) { return split(x, pixel, {tick(3)}); }},
      {"pad", [](const Tensor& x) { return pad(x, {{pixel, -3, 0}}); }},
      {"max_pool", [](const Tensor& x) { return max_pool(x, pixel, {.kernel = 9, .stride = 1}); }},
      {"argmax", [](const Tensor& x) { return argmax(slice(x, pixel, 0, 0), pixel); }},
      {"negative", [](const Tensor& x) { return zeros({tick(x.extent(pixel) - 3)}); }}};
  for (const auto& entry : misfits) {
    const auto f = [&](const Tensor& x, bool taken) {
      return cond(flag(taken), [&] { return sum(entry.second(x)); }, [&] { return sum(x * x); });
    };
    const Tensor x = pixels({1, 2});
    EXPECT_EQ(f(x, false).item<float>(), 5);
    EXPECT_THAT(floats(jit(grad(f))(x, false)), ElementsAre(2, 4));
    EXPECT_THAT(error_of([&] { floats(f(x, true)); }),
                AllOf(HasSubstr("control_test.cpp"), HasSubstr(entry.first)));
  }
}

TEST_P(TensorControl, ABranchThatIsNotTakenConstrainsNoShape) {
  const auto add_if_alike = jit(
      [](const Tensor& x, const Tensor& y, const Tensor& alike) {
        return cond(alike, [&] { return x + rename(y, tick, pixel); }, [&] { return x; });
      },
      {.dynamic = {pixel, tick}});
  const Tensor x = pixels({1, 2});
  const Tensor longer = full({tick(3)}, 1.0F);
  EXPECT_THAT(floats(add_if_alike(x, full({tick(2)}, 1.0F), flag(true))), ElementsAre(2, 3));
  EXPECT_THAT(floats(add_if_alike(x, longer, flag(false))), ElementsAre(1, 2));
  EXPECT_THAT(error_of([&] { add_if_alike(x, longer, flag(true)); }), HasSubstr("add: axis"));
  const auto inlined = jit([&] { return add_if_alike(x, longer, flag(false)); });
  EXPECT_THAT(floats(inlined()), ElementsAre(1, 2));
}

TEST_P(TensorControl, OtherLiteralsAndBoundsCompileNothing) {
  const auto slope = [](float rate, int bound) {
    const auto power = [&](const Tensor& x) {
      return while_loop(always, [&](const Tensor& y) { return y * x * rate; }, x, {.bound = bound});
    };
    return grad(power)(scalar(2)).item<float>();
  };
  EXPECT_EQ(slope(1, 2), 12);
  const std::int64_t compilations = compilation_count();
  EXPECT_EQ(slope(0.5F, 3), 4);
  EXPECT_EQ(slope(3, 0), 1);
  EXPECT_EQ(compilation_count(), compilations);
}

TEST_P(TensorControl, CapturedTensorsGetGradientsThroughHistory) {
  const Tensor weight = scalar(2);
  const Tensor xs = pixels({1, 3});
  const auto step = [&](const Tensor& carry, const Tensor& x) {
    return Pair(cond(x > 2, [&] { return carry * weight; }, [&] { return carry + x; }), carry);
  };
  const Tensor last = scan(step, weight, xs, pixel).first;
  const Tensor loss =
      while_loop(always, [&](const Tensor& y) { return y * weight; }, last, {.bound = 1});
  EXPECT_EQ(loss.item<float>(), 12);
  const std::vector<Tensor> slopes = gradients(loss, {weight, xs});
  EXPECT_EQ(slopes[0].item<float>(), 16);
  EXPECT_THAT(floats(slopes[1]), ElementsAre(4, 0));
}

TEST_P(TensorControl, AStepMayTakeAGradient) {
  const auto loss = [](const Tensor& w) { return sum((w - 4) * (w - 4)); };
  const auto descend = [&](Tensor w) { return w -= 0.25 * grad(loss)(w); };
  EXPECT_THAT(
      floats(while_loop([&](const Tensor& w) { return loss(w) > 1; }, descend, pixels({0, 8}))),
      ElementsAre(3.5, 4.5));
}

TEST_P(TensorControl, ABoundMayBeADynamicSize) {
  const auto power = [](const Tensor& x, const Tensor& times) {
    return while_loop(always, [&](const Tensor& y) { return y * x; }, x,
                      {.bound = times.extent(tick) - 1});
  };
  const auto slope = jit(grad(power), {.dynamic = {tick}});
  EXPECT_EQ(slope(scalar(2), zeros({tick(3)})).item<float>(), 12);
  EXPECT_EQ(slope(scalar(2), zeros({tick(0)})).item<float>(), 1);
}

TEST_P(TensorControl, ALoopThatGrowsMayNestAndBecomeAModel) {
  const auto outer = [](const Tensor& list) {
    const Size wanted = 2 * list.extent(tick);
    return while_loop([&](const Tensor& x) { return x.extent(tick) < full({}, wanted); },
                      [](const Tensor& x) { return appended(x, sum(x)); }, list);
  };
  const auto doubled = [&](const Tensor& list) {
    return while_loop(always, outer, list, {.bound = 2});
  };
  const Tensor one = full({tick(1)}, 1.0F);
  const Model model = trace(doubled, {.dynamic = {tick}}, one);
  EXPECT_THAT(floats(call(model, {one})[0]), ElementsAre(1, 1, 2, 4));
}

TEST_P(TensorControl, GradientsPassBesideExtentsThatChange) {
  const auto loss = [](const Tensor& x) {
    const Tensor ones =
        while_loop(always, [](const Tensor& list) { return appended(list, scalar(1)); },
                   zeros({tick(0)}), {.bound = 3});
    Tensor scaled = ones * x;
    return sum(cond(x > 0, [&] { return appended(scaled, x * x); }, [&] { return scaled; }));
  };
  const Tensor x = scalar(2);
  EXPECT_EQ(grad(loss)(x).item<float>(), 7);
  EXPECT_EQ(gradients(loss(x), {x})[0].item<float>(), 7);
  EXPECT_EQ(jit(grad(loss))(-x).item<float>(), 3);
}

using Constructs = On<Device::reference>;

TEST_F(Constructs, AScanSeesWholeTheInputsThatLackItsAxis) {
  const auto step = [](std::tuple<> none, const Pair& x) {
    return std::pair(none, Pair(x.first * x.second, x.second));
  };
  const Pair ys = scan(step, std::tuple(), Pair(rows(3), pixels({10, 100})), batch).second;
  EXPECT_THAT(floats(ys.first), ElementsAre(10, 200, 10, 200, 10, 200));
  EXPECT_EQ(ys.second.shape(), Shape({batch(3), pixel(2)}));
}

TEST_F(Constructs, AStateKeepsTheOrderOfItsAxes) {
  const auto body = [](const Tensor& x) { return pixels({1, 10}) * x; };
  const Tensor last = while_loop(always, body, rows(2), {.bound = 2});
  EXPECT_EQ(last.shape(), rows(2).shape());
  EXPECT_THAT(floats(last), ElementsAre(1, 200, 1, 200));
}

TEST_F(Constructs, AnUnboundedLoopHasATangentButNoGradient) {
  const auto squared = [](const Tensor& x) {
    return while_loop([](const Tensor& y) { return y < 10; }, [](const Tensor& y) { return y * y; },
                      x);
  };
  EXPECT_EQ(jvp(squared, scalar(2), scalar(1)).second.item<float>(), 32);
  EXPECT_THAT(error_of([&] { grad(squared)(scalar(2)); }),
              AllOf(HasSubstr("control_test.cpp"), HasSubstr("{.bound = n}")));
}

TEST_F(Constructs, TheirTensorsCannotBeReadOrKept) {
  const Tensor x = scalar(1);
  Tensor kept;
  const auto keep = [&] { return kept = -x; };
  cond(flag(true), keep, [&] { return x * x.item<float>(); });
  EXPECT_THAT(error_of([&] { floats(kept); }), HasSubstr("escaped from the cond"));
  EXPECT_THAT(error_of([&] { cond(flag(true), [&] { return scalar((-x).item<float>()); }, keep); }),
              HasSubstr("cond is tracing has no value"));
}

TEST_F(Constructs, ReportMistakesWithTheLineAndThePath) {
  using Map = std::map<std::string, Tensor>;
  const Tensor x = pixels({1, 2});
  const Tensor yes = flag(true);
  const auto giving = [](auto tree) { return [=](const auto&...) { return tree; }; };
  EXPECT_MISTAKE(cond(x > 0, giving(x), giving(x)),
                 "cond: the predicate must be a bool scalar, not bool[pixel: 2]");
  EXPECT_MISTAKE(cond(yes, giving(Pair(x, x)), giving(Pair(x, rows(1)))),
                 "cond: \"1\" of the first branch's result is f32[pixel: 2] but \"1\" of the "
                 "second branch's result is f32[batch: 1, pixel: 2]");
  EXPECT_MISTAKE(cond(yes, giving(Map{{"a", x}}), giving(Map{{"a", x}, {"b", x}})),
                 "cond: \"b\" of the second branch's result is missing from the first");
  EXPECT_MISTAKE(cond(yes, giving(Pair(x, x)), giving(Pair(x, {}))),
                 "cond: \"1\" of the second branch's result is a Tensor with no value");
  EXPECT_MISTAKE(while_loop(unchanged, unchanged, x), "while_loop: the condition must be a bool");
  EXPECT_MISTAKE(while_loop(always, giving(yes), x),
                 "while_loop: the initial state is f32[pixel: 2] but the next state is bool[]");
  EXPECT_MISTAKE(while_loop(giving(yes), giving(std::pair(x, 1)), std::pair(x, 0)),
                 "while_loop: the initial state and the next state differ in a setting");
  EXPECT_MISTAKE(while_loop(always, unchanged, x, {.bound = -1}), "while_loop: the bound is -1");
  const auto unfit = [&] { return x + pixels({1}); };
  const auto unknown = [&] { return sum(x, tick); };
  EXPECT_THAT(error_of([&] { cond(yes, unfit, unfit); }), HasSubstr("add: axis \"pixel\""));
  EXPECT_THAT(error_of([&] { cond(yes, giving(x), unknown); }), HasSubstr("sum: there is no axis"));

  const auto step = giving(Pair(x, x));
  EXPECT_MISTAKE(scan(step, x, x, tick), "scan: no input has the axis \"tick\"");
  EXPECT_MISTAKE(scan(step, x, iota(2), tick), "scan: there is no axis \"tick\" in [2]");
  EXPECT_MISTAKE(scan(step, x, Pair(rows(2), rows(3)), batch),
                 "scan: axis \"batch\" is 2 in \"0\" of the inputs but 3 in \"1\" of the inputs");
  EXPECT_MISTAKE(scan(step, x, x, pixel),
                 "scan: the step's output, f32[pixel: 2], cannot be stacked: it has the scanned");
  const auto grow = [](const Tensor& list, const Tensor& y) {
    return Pair(appended(list, y), list);
  };
  EXPECT_MISTAKE(scan(grow, zeros({tick(0)}), x, pixel),
                 "scan: the step's output, f32[tick: carried], cannot be stacked: its extents");
}

template <class Member>
struct Leaky {
  Tensor x;
  bool is_on = true;
  Member member;
  PLAIT_FIELDS(x, is_on)
};

/// `make` and `make_other` give two values of a member that is left out.
void expect_only_a_change_to_be_refused(const auto& make, const auto& make_other) {
  using State = Leaky<decltype(make())>;
  const auto giving = [](const auto& member) {
    return [&] { return std::vector<State>{{scalar(2), true, member()}}; };
  };
  const auto last_of = [&](const auto& member) {
    const auto step = [&](const State& s) { return State{s.x * 2, true, member()}; };
    return while_loop([](const State& s) { return s.x < 5; }, step, State{scalar(1), true, make()});
  };
  EXPECT_EQ(last_of(make).x.template item<float>(), 8);
  EXPECT_EQ(cond(flag(true), giving(make), giving(make))[0].x.template item<float>(), 2);
  EXPECT_THAT(error_of([&] { last_of(make_other); }),
              HasSubstr("the next state differ in a member that PLAIT_FIELDS leaves out; list"));
  EXPECT_THAT(error_of([&] { cond(flag(true), giving(make), giving(make_other)); }),
              HasSubstr("differ in a member that PLAIT_FIELDS leaves out of \"0\""));
}

TEST_F(Constructs, RefuseToDropAChangeToAMemberThatIsLeftOut) {
  if (detail::value_bits_of<int>().empty()) GTEST_SKIP() << "the compiler does not tell padding";
  const Tensor kept = scalar(1);
  expect_only_a_change_to_be_refused([] { return false; }, [] { return true; });
  expect_only_a_change_to_be_refused([] { return 0.5F; }, [] { return 0.25F; });
  expect_only_a_change_to_be_refused([&] { return Tensor(kept); }, [&] { return kept + 1; });
  expect_only_a_change_to_be_refused([] { return std::pair('a', 1.0); },
                                     [] { return std::pair('a', 2.0); });
  for (const std::size_t length : {3, 100}) {
    expect_only_a_change_to_be_refused([=] { return std::string(length, 'a'); },
                                       [=] { return std::string(length + 1, 'a'); });
  }
  using Map = std::map<int, int>;
  expect_only_a_change_to_be_refused([] { return Map{{1, 2}}; }, [] { return Map(); });
}

TEST_F(Constructs, ATensorWithNoValueIsNamedAsTheMistake) {
  const Tensor none;
  Tensor total;
  EXPECT_MISTAKE(total += scalar(1), "an operand is a Tensor with no value: it was never assigned");
  EXPECT_MISTAKE(exp(none), "exp: the operand is a Tensor with no value");
  EXPECT_MISTAKE(contract(rows(1), none, pixel), "contract: the right operand is a Tensor with no");
  EXPECT_MISTAKE(none.item<float>(), "what is read is a Tensor with no value");
  EXPECT_MISTAKE(jit([](int, const Pair& x) { return x; })(0, Pair(rows(1), none)),
                 "jit: \"1\" of argument 1 is a Tensor with no value");
  EXPECT_MISTAKE(grad(unchanged)(none), "grad: argument 0 is a Tensor with no value");
}

}  // namespace
}  // namespace plait::tensor_test
