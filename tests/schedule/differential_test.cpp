// Compiled code against the interpreter, on the table of op cases and on random graphs.
// PLAIT_TEST_SEEDS sets how many graphs there are. Most results must be exact, so compilation is
// precise; what trades accuracy for speed has tests of its own.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <cstdlib>

#include "backend/llvm/backend.hpp"
#include "base/text.hpp"
#include "driver/run/compiled_function.hpp"
#include "reference/interpreter.hpp"
#include "support/comparison.hpp"
#include "support/op_cases/op_cases.hpp"
#include "support/random_graph.hpp"

namespace plait::test {
namespace {

/// Under an emulator, other processors' schedules would take most of the time.
std::vector<Variant> other_schedules() {
  if (std::getenv("PLAIT_TEST_HOST_ONLY") != nullptr) return {};
  return for_other_targets();
}

class EachOpCase : public testing::TestWithParam<std::size_t> {};

TEST_P(EachOpCase, MatchesTheInterpreterAtAllSizesFromOneCompilation) {
  const OpCase& op_case = op_cases()[GetParam()];
  for (const DType dtype : op_case.dtypes) {
    SCOPED_TRACE(to_string(dtype));
    const Comparison comparison(op_case.symbolic(dtype));
    comparison.expect_agreement(for_host());
    // Schedules differ by the bytes in a lane: up to four, or eight.
    if (dtype != op_case.dtypes.front() && dtype != DType::f64) continue;
    for (const Variant& variant : other_schedules()) comparison.expect_agreement(variant);
  }
}

TEST_P(EachOpCase, MatchesTheInterpreterWithStaticExtents) {
  const OpCase& op_case = op_cases()[GetParam()];
  constexpr std::size_t most_sizes = 10;
  for (const DType dtype : op_case.dtypes) {
    SCOPED_TRACE(to_string(dtype));
    const std::size_t count = dtype == op_case.dtypes.front() ? most_sizes : 1;
    for (std::size_t i = 0; i < std::min(count, op_case.runs.size()); ++i) {
      Comparison(op_case.fixed(dtype, op_case.runs[i])).expect_agreement(for_host());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Compiled, EachOpCase, testing::Range(std::size_t{0}, op_cases().size()),
                         [](const auto& test) { return op_cases()[test.param].name; });

TEST(OpCases, UseEveryPrimitive) {
  std::set used = {ir::Op(ir::Weight{}).index()};  // Compiling makes those.
  for (const OpCase& op_case : op_cases()) {
    const Trial trial = op_case.symbolic(op_case.dtypes.front());
    verify(trial.function);
    for (const ir::NodePtr& node : trial.function.nodes()) used.insert(node->op().index());
  }
  EXPECT_EQ(used.size(), std::variant_size_v<ir::Op>);
}

TEST(OpCases, GiveObjectCodeForOtherProcessors) {
  constexpr std::size_t elf_machine_offset = 18;
  const std::vector<std::pair<Target, int>> machines = {{avx512_target(), 62},
                                                        {neon_target(), 183}};
  for (const std::string name : {"unary", "cast", "each_move", "gather", "reduce", "attention",
                                 "contract_epilogues", "conv_epilogues", "pool"}) {
    SCOPED_TRACE(name);
    const auto op_case = std::ranges::find(op_cases(), name, &OpCase::name);
    ASSERT_NE(op_case, op_cases().end());
    const ir::Function function = op_case->symbolic(DType::f32).function;
    for (const auto& [target, machine] : machines) {
      const backend::ObjectCode code =
          backend::generate_objects(driver::lower(function, {.target = target}), target);
      ASSERT_FALSE(code.files.empty());
      for (const std::string& file : code.files) {
        EXPECT_THAT(file, testing::StartsWith("\177ELF"));
        EXPECT_EQ(static_cast<unsigned char>(file.at(elf_machine_offset)), machine);
      }
    }
  }
}

/// Both must refuse `arguments`, with a message that has `cause`.
void expect_refusal(const ir::Function& function, const std::vector<Array>& arguments,
                    const std::string& cause) {
  SCOPED_TRACE(to_string(function));
  const auto names_the_cause = testing::ThrowsMessage<Error>(testing::HasSubstr(cause));
  EXPECT_THAT([&] { reference::interpret(function, arguments); }, names_the_cause);
  const driver::CompiledFunction compiled(function);
  for (const int threads : {1, 2}) {
    EXPECT_THAT([&] { return compiled.run(arguments, threads); }, names_the_cause);
  }
}

TEST(RunTimeErrors, AGatherIndexOutOfRangeIsRefusedInAnyLane) {
  const ir::Value table = ir::constant(Array::from<float>({1, 2, 3}, {3}));
  for (const auto& [position, index] : {std::pair{0, Scalar::from_integer(DType::i32, 3)},
                                        {13, traits(DType::i64).lowest},
                                        {18, Scalar::from_integer(DType::i8, -4)},
                                        {5, traits(DType::u64).highest}}) {
    const ir::Value indices = ir::parameter("indices", {index.dtype(), {ir::Symbol::extent("n")}});
    Random random(1);
    Array argument = sample(index.dtype(), {19}, integers(0, 2), random);
    set_element(argument, position, index);
    expect_refusal(
        {{indices}, {ir::take(table, indices, 0)}}, {argument},
        "gather: index " + to_string(index) + " is out of range for an axis of extent 3");
  }
}

TEST(RunTimeErrors, AnExtentFromDataIsCheckedBeforeItIsUsed) {
  const ir::Symbol count = ir::Symbol::extent("count");
  const ir::Value wanted = ir::parameter("wanted", {DType::i64, {}});
  const ir::Function function({wanted}, {ir::slice(ir::iota(3), 0, 0, count)},
                              {.binders = {ir::make_node(ir::ToExtent{count}, {wanted})}});
  expect_refusal(function, {Array::from<std::int64_t>({-1}, {})}, "count");
  expect_refusal(function, {Array::from<std::int64_t>({4}, {})}, "the reach beyond axis 0");
}

TEST(RunTimeErrors, ExtentsThatDoNotBroadcastAreRefused) {
  const ir::Value a = ir::parameter("a", {DType::f32, {ir::Symbol::extent("m")}});
  const ir::Value b = ir::parameter("b", {DType::f32, {ir::Symbol::extent("n")}});
  expect_refusal({{a, b}, {a + b}},
                 {Array::from<float>({1, 2, 3}, {3}), Array::from<float>({1, 2}, {2})},
                 "n = 2 is neither 1 nor");
}

class RandomGraph : public testing::TestWithParam<int> {};

TEST_P(RandomGraph, MatchesTheInterpreter) {
  // Seven, as the generator goes by the remainders by three and by four.
  const int turn = GetParam() % 7;
  const std::vector<Variant> others = ir::joined(other_schedules(), {unfused()});
  Comparison(random_graph(GetParam()))
      .expect_agreement(turn < std::ssize(others) ? others[turn] : for_host());
}

/// The generator's arithmetic is exact. Decomposable ops have random programs of their own.
TEST(RandomGraphs, UseEveryPrimitive) {
  std::set used = {ir::Op(ir::Weight{}).index()};  // Compiling makes those.
  for (int seed = 0; seed < 100; ++seed) {
    const Trial trial = random_graph(seed);
    for (const ir::NodePtr& node : trial.function.nodes()) {
      if (!is_decomposable(node->op())) used.insert(node->op().index());
    }
  }
  constexpr auto count_others = []<class... Kinds>(const std::variant<Kinds...>* /*op*/) {
    return ((ir::Decomposable<Kinds> ? 0U : 1U) + ...);
  };
  EXPECT_EQ(used.size(), count_others(static_cast<const ir::Op*>(nullptr)));
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomGraph, testing::Range(0, seed_count(300)));

}  // namespace
}  // namespace plait::test
