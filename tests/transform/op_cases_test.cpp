// Every result of every op case: its derivatives against finite differences, and its vmap against
// a loop. The cases are built in f64, with their weights as inputs.

#include "support/op_cases/op_cases.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <unordered_map>

#include "driver/run/compiled_function.hpp"
#include "ir/arguments.hpp"
#include "reference/interpreter.hpp"
#include "support/gpu.hpp"
#include "transform/subject.hpp"

namespace plait::test {
namespace {

using namespace ir;
using reference::interpret;

/// One result of `trial`, as a function of the parameters and weights that it uses, and of one more
/// parameter for each size.
Subject subject_of(const Trial& trial, std::size_t result, const sym::Values& sizes) {
  const Function cone({}, {trial.function.results()[result]}, trial.function.effects());
  const std::vector<Value>& all = trial.function.parameters();
  std::vector<Value> parameters;
  Arrays arguments;
  Random random(1);
  std::unordered_map<Value, Value> copies;
  for (const NodePtr& node : cone.nodes()) {
    const Value value = {node};
    const auto* weights = value.as<Constant>();
    if (value.as<Parameter>() != nullptr) {
      const Fill& fill = trial.fills[std::ranges::find(all, value) - all.begin()];
      copies[value] = parameters.emplace_back(value);
      arguments.push_back(
          sample(value.dtype(), evaluate(value.shape(), sizes), fill, random, sizes));
    } else if (weights != nullptr && value.rank() > 0) {
      copies[value] = parameters.emplace_back(parameter("weights", value.type()));
      arguments.push_back(weights->value);
    } else {
      std::vector<Value> operands = node->operands();
      for (Value& operand : operands) operand = copies.at(operand);
      for (const Value& copy : results_of(with_operands(node, operands))) {
        copies[{node, copy.index}] = copy;
      }
    }
  }
  for (const auto& [symbol, size] : sizes) {
    parameters.push_back(parameter("size", {DType::u8, {symbol, 0}}));
    arguments.push_back(Array::allocate(DType::u8, {size, 0}));
  }
  return {{parameters, {copies.at(cone.results()[0])}, cone.effects()}, arguments};
}

/// Roughly, the interpreter's time.
std::int64_t work_of(const Subject& subject, sym::Values sizes) {
  for (const NodePtr& binder : subject.function.effects().binders) {
    sizes[symbols_bound_by(*binder)[0]] = 1;
  }
  constexpr int products_per_element = 40;
  std::int64_t work = evaluate(operation_count(subject.function), sizes) / products_per_element;
  for (const NodePtr& node : subject.function.nodes()) {
    work += evaluate(node->types()[0].elements(), sizes);
  }
  return work;
}

/// Calls `check` on each result that is quick to interpret: with symbolic extents at the case's
/// first few sizes, and with static ones at the first that is quick.
void for_each_subject(const OpCase& op_case, const std::function<void(const Subject&)>& check) {
  constexpr std::int64_t most_work = 10000;
  constexpr std::size_t most_runs = 8;
  const Trial symbolic = op_case.symbolic(DType::f64);
  std::set<std::size_t> done;
  for (std::size_t run = 0; run < std::min(most_runs, op_case.runs.size()); ++run) {
    if (std::ranges::max(op_case.runs[run]) > most_work / 2) continue;
    const Trial fixed = op_case.fixed(DType::f64, op_case.runs[run]);
    for (std::size_t result = 0; result < symbolic.tolerances.size(); ++result) {
      SCOPED_TRACE(fmt::format("run {}, result {}", run, result));
      const Subject subject = subject_of(symbolic, result, symbolic.runs[run]);
      if (work_of(subject, symbolic.runs[run]) > most_work) continue;
      check(subject);
      if (done.insert(result).second) check(subject_of(fixed, result, {}));
    }
  }
  EXPECT_FALSE(done.empty());
}

/// `subject`, with its floats drawn from `fill`.
Subject moved(Subject subject, const Fill& fill, Random& random) {
  for (const int i : subject.inputs()) {
    subject.arguments[i] = samples_like({subject.arguments[i]}, fill, random)[0];
  }
  return subject;
}

/// Whether a result is smooth enough for differences: not rounded to a narrower dtype.
bool is_f64(const Subject& subject) { return subject.function.results()[0].dtype() == DType::f64; }

/// Outside their domains these are NaN, and near a divisor of 0 a remainder is all jumps.
bool needs_positive_operands(const Subject& subject) {
  const std::string_view name = name_of(subject.function.results()[0].node->op());
  return name == "sqrt" || name == "log" || name == "pow" || name == "rem";
}

/// The same elements, so still valid ones, in other places.
Array reversed(const Array& array) {
  Array other = array.copy();
  for (std::int64_t i = 0; i < array.size(); ++i) {
    set_element(other, i, element(array, array.size() - 1 - i));
  }
  return other;
}

void expect_two_lanes(const Subject& subject, const AxisList& inputs, const Expr& two) {
  Arrays second = subject.arguments;
  for (const int i : inputs) second[i] = reversed(second[i]);
  expect_vmap_is_a_loop(subject.function, {subject.arguments, second}, inputs, two);
}

class EachCase : public testing::TestWithParam<std::size_t> {
 protected:
  [[nodiscard]] static const OpCase& op_case() { return op_cases()[GetParam()]; }
  Random random_;
};

TEST_P(EachCase, PassesFiniteDifferencesInBothModesToSecondOrder) {
  for_each_subject(op_case(), [&](const Subject& given) {
    if (!is_f64(given) || given.inputs().empty()) return;
    const Subject subject =
        moved(given, needs_positive_operands(given) ? reals(1, 2) : reals(-2, 2), random_);
    if (const auto reverse = expect_derivatives(subject, random_)) {
      expect_derivatives(*reverse, random_);
    }
  });
}

TEST_P(EachCase, AgreesWithALoopUnderVmap) {
  for_each_subject(op_case(), [&](const Subject& subject) {
    // An extent that comes from data must not be mapped.
    AxisList inputs = subject.inputs();
    for (int i = 0; i < std::ssize(subject.arguments) && subject.function.effects().binders.empty();
         ++i) {
      if (!is_float(subject.arguments[i].dtype()) && subject.arguments[i].size() > 0) {
        inputs.push_back(i);
      }
    }
    expect_two_lanes(subject, inputs, 2);
    if (inputs.size() < 2) return;
    expect_two_lanes(subject, inputs, Symbol::extent("mapped"));
    for (const int input : inputs) expect_two_lanes(subject, {input}, 2);
  });
}

std::vector<std::size_t> places_of(const std::vector<std::string>& names) {
  std::vector<std::size_t> places;
  places.reserve(names.size());
  for (const std::string& name : names) {
    places.push_back(std::ranges::find(op_cases(), name, &OpCase::name) - op_cases().begin());
  }
  return places;
}

/// All but those that are there for their size or their integers, and control flow, which has
/// tests of its own.
std::vector<std::size_t> small_cases() {
  const std::vector<std::size_t> left_out = places_of(
      {"large_map", "reduce_long", "reduce_long_inexact", "contract_remainders", "contract_inexact",
       "contract_mixed_bytes", "conv_deep", "conv_inexact", "gather_indices"});
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < op_cases().size() - control_cases().size(); ++i) {
    if (std::ranges::count(left_out, i) == 0) places.push_back(i);
  }
  return places;
}

std::string name_of_case(const testing::TestParamInfo<std::size_t>& test) {
  return op_cases().at(test.param).name;
}

INSTANTIATE_TEST_SUITE_P(Transformed, EachCase, testing::ValuesIn(small_cases()), name_of_case);

void expect_compiled_gradient(const OpCase& op_case, const driver::Options& options) {
  Random random;
  const Trial trial = op_case.symbolic(DType::f32);
  std::optional<driver::CompiledFunction> compiled;
  std::optional<Function> gradient;
  for (const sym::Values& sizes : trial.runs) {
    const Subject subject = moved({trial.function, trial.arguments(sizes)}, reals(-2, 2), random);
    const Arrays cotangents = samples_like(subject.run(), reals(-1, 1), random);
    if (!compiled) {
      compiled.emplace(gradient.emplace(reverse_of(subject, cotangents).function), options);
      if (options.target.gpu) expect_to_compile_for_cuda(*gradient, options);
    }
    const Arrays arguments = joined(subject.arguments, cotangents);
    const Arrays expected = interpret(gradient.value(), arguments);
    const Arrays actual = compiled->run(arguments, 2);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(difference(actual[i], expected[i], {.absolute = 1e-4 * (1 + largest(expected[i]))}),
                "")
          << "input " << i;
    }
  }
}

class GpuGradient : public EachCase {};

TEST_P(GpuGradient, MatchesTheInterpreterAtAllSizes) {
  expect_compiled_gradient(op_case(), for_large_gpu().options);
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuGradient, testing::ValuesIn(small_cases()), name_of_case);

class SampledCase : public EachCase {};

TEST_P(SampledCase, HasACompiledGradientThatMatchesTheInterpreterAtAllSizes) {
  expect_compiled_gradient(op_case(), {});
}

INSTANTIATE_TEST_SUITE_P(
    Transformed, SampledCase,
    testing::ValuesIn(places_of({"run_time_broadcast", "activations", "each_move", "slice",
                                 "gather", "to_extent", "softmax", "standardize",
                                 "contract_transposed", "contract_batched", "conv_run_time_weights",
                                 "conv_all_at_run_time", "conv_transpose", "pool_strided",
                                 "scatter", "cross_entropy", "attention_masked"})),
    name_of_case);

}  // namespace
}  // namespace plait::test
