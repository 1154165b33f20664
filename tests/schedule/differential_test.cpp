// Compiled code against the interpreter, on the table of op cases and on random graphs.
// PLAIT_TEST_SEEDS sets how many graphs there are. Most results must be exact, so compilation is
// precise; what trades accuracy for speed has tests of its own.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <cstdlib>
#include <cstring>

#include "backend/llvm/backend.hpp"
#include "base/text.hpp"
#include "driver/compile.hpp"
#include "reference/interpreter.hpp"
#include "support/op_cases.hpp"
#include "support/random_graph.hpp"

namespace plait::test {
namespace {

struct Variant {
  std::string name;
  driver::Options options;
};

/// The schedule for `target`, as code for this CPU.
Variant scheduled_for(std::string name, Target target) {
  const Target& host = backend::host_target();
  target.triple = host.triple;
  target.cpu = host.cpu;
  target.features = host.features;
  return {std::move(name), {.target = std::move(target), .precise = true}};
}

Variant for_host() { return {"the host's schedule", {.precise = true}}; }
Variant unfused() { return {"unfused", {.fuse = false, .optimize = false}}; }

/// The families of CPU that the host's schedule does not stand for.
std::vector<Variant> for_other_targets() {
  std::vector<Variant> variants = {scheduled_for("the AVX2 schedule", avx2_target()),
                                   scheduled_for("the AVX-512 schedule", avx512_target()),
                                   scheduled_for("the NEON schedule", neon_target())};
  std::erase_if(variants, [](const Variant& variant) {
    const Target& host = backend::host_target();
    return variant.options.target.vector_bytes == host.vector_bytes &&
           variant.options.target.vector_registers == host.vector_registers;
  });
  return variants;
}

bool same_bits(const Array& a, const Array& b) {
  return a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

/// A trial with the interpreter's results, to hold each way of compiling it against.
class Comparison {
 public:
  explicit Comparison(Trial trial) : trial_(std::move(trial)) {
    for (const sym::Values& sizes : trial_.runs) {
      const std::vector<Array> arguments = trial_.arguments(sizes);
      runs_.push_back({sizes, arguments, reference::interpret(trial_.function, arguments)});
    }
  }

  void expect_agreement(const Variant& variant) const {
    std::string faults;
    try {
      const driver::CompiledFunction compiled(trial_.function, variant.options);
      for (const Run& run : runs_) faults += faults_in(compiled, run);
    } catch (const std::exception& error) {
      faults += fmt::format("threw: {}\n", error.what());
    }
    if (faults.empty()) return;
    ADD_FAILURE() << variant.name << ":\n" << faults << to_string(trial_.function);
  }

 private:
  struct Run {
    sym::Values sizes;
    std::vector<Array> arguments;
    std::vector<Array> expected;
  };

  [[nodiscard]] std::string faults_in(const driver::CompiledFunction& compiled,
                                      const Run& run) const {
    std::string faults;
    const auto report = [&](std::size_t result, const std::string& fault) {
      const std::string sizes = join(run.sizes, ", ", [](const auto& size) {
        return fmt::format("{} = {}", size.first.name(), size.second);
      });
      if (!fault.empty()) faults += fmt::format("result {} at [{}]: {}\n", result, sizes, fault);
    };
    const std::vector<Array> results = compiled.run(run.arguments);
    for (std::size_t i = 0; i < run.expected.size(); ++i) {
      report(i, difference(results.at(i), run.expected[i], trial_.tolerances[i]));
    }
    for (const int threads : {2, 3}) {
      const std::vector<Array> shared = compiled.run(run.arguments, threads);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (same_bits(shared.at(i), results[i])) continue;
        report(i, fmt::format("{} threads give other bits than one", threads));
      }
    }
    return faults;
  }

  Trial trial_;
  std::vector<Run> runs_;
};

class EachOpCase : public testing::TestWithParam<std::size_t> {};

TEST_P(EachOpCase, MatchesTheInterpreterAtAllSizesFromOneCompilation) {
  const OpCase& op_case = op_cases()[GetParam()];
  for (const DType dtype : op_case.dtypes) {
    SCOPED_TRACE(to_string(dtype));
    const Comparison comparison(op_case.symbolic(dtype));
    comparison.expect_agreement(for_host());
    // Schedules differ by the bytes in a lane: up to four, or eight.
    if (dtype != op_case.dtypes.front() && dtype != DType::f64) continue;
    for (const Variant& variant : for_other_targets()) comparison.expect_agreement(variant);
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
  std::set<std::size_t> used;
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
    expect_refusal({{indices}, {ir::take(table, indices, 0)}}, {argument},
                   "gather: an index is out of range for an axis of extent 3");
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

int seed_count() {
  const char* text = std::getenv("PLAIT_TEST_SEEDS");
  return text == nullptr ? 120 : std::stoi(text);
}

class RandomGraph : public testing::TestWithParam<int> {};

TEST_P(RandomGraph, MatchesTheInterpreterFusedAndUnfused) {
  const int seed = GetParam();
  const Comparison comparison(random_graph(seed));
  comparison.expect_agreement(for_host());
  comparison.expect_agreement(unfused());
  const std::vector<Variant> others = for_other_targets();
  comparison.expect_agreement(others[seed % others.size()]);
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomGraph, testing::Range(0, seed_count()));

}  // namespace
}  // namespace plait::test
