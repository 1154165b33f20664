// Derivatives and vmap through branches and loops.

#include "ir/control/control.hpp"

#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <algorithm>
#include <cmath>

#include "driver/run/compiled_function.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ops/detach.hpp"
#include "ops/layers/activation.hpp"
#include "support/op_cases/op_cases.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/autodiff/structural_zero.hpp"
#include "transform/subject.hpp"
#include "transform/vmap/vmap.hpp"

namespace plait::test {
namespace {

using namespace ir;
using testing::ElementsAre;
using testing::HasSubstr;
using Values = std::vector<Value>;

Value squash(const Value& x) { return unary(UnaryOp::tanh, x); }
Value total(const Value& x) { return reduce(BinaryOp::add, x, axis_range(0, x.rank())); }
Value exceeds(const Value& x, double limit) {
  return compare(CompareOp::greater, x, like(x, limit));
}
Value is_below(const Value& a, const Value& b) { return compare(CompareOp::less, a, b); }
Value whole(int number) { return from_extent(number); }

/// The parameters of every program here, and its means of control.
struct Scope {
  Expr n = Symbol::extent("n");
  Value xs = parameter("xs", {DType::f64, {n, 3}});
  Value w = parameter("w", {DType::f64, {3, 3}});
  Value h = parameter("h", {DType::f64, {3}});
  /// From 0 to 3.
  Value k = parameter("k", {DType::i64, {}});
  Effects effects = {};

  [[nodiscard]] Value cell(const Value& state) const { return squash(matmul(state, w)); }

  Values over_rows(const Values& initial, const StepBuilder& step, bool reverse = false) {
    return scan(initial, {{xs}, n, reverse}, step, effects);
  }
  /// Repeats `step` on `h`, `k` times.
  Value repeat(const std::optional<Expr>& bound, const std::function<Value(const Values&)>& step) {
    const auto counted = [&](const Values& v, Effects&) {
      return Values{is_below(v[1] + whole(1), k), v[1] + whole(1), step(rest_of(v, 1))};
    };
    return while_loop({exceeds(k, 0), whole(0), h}, bound, counted, effects).back();
  }
  [[nodiscard]] Function function(const Values& results) const {
    return {{xs, w, h, k}, results, effects};
  }
};

Value choose(const Value& condition, const std::function<Value()>& yes,
             const std::function<Value()>& no, Effects& effects) {
  return cond(
      condition, [&](Effects&) { return Values{yes()}; }, [&](Effects&) { return Values{no()}; },
      effects)[0];
}

Expr extent_of(const Value& count, Effects& effects) {
  const Symbol symbol = Symbol::extent("count");
  make_control(ToExtent{symbol}, {count}, effects);
  return symbol;
}

/// sin, whose rule for one mode says that its slope is `slope` times the true one.
Value ruled_sine(const Value& x, bool reverse, double slope = 1) {
  const Region rule = trace_region({x.type(), x.type(), x.type()}, [&](const Values& v) {
    return Values{v[2] * (unary(UnaryOp::cos, v[0]) * like(x, slope))};
  });
  const auto body = [](const Values& v) { return Values{unary(UnaryOp::sin, v[0])}; };
  return make(Composite{.kind = "sine",
                        .body = trace_region({x.type()}, body),
                        .jvp = reverse ? nullptr : rule,
                        .vjp = reverse ? rule : nullptr},
              {x});
}

Value native_double(const Value& x) {
  const auto twice = [](const Arrays& operands, Arrays& results) {
    for (std::int64_t i = 0; i < results[0].size(); ++i) {
      set_element(results[0], i,
                  Scalar::from_double(DType::f64, 2 * element(operands[0], i).to_double()));
    }
  };
  return make(Custom{"twice", {x.type()}, std::make_shared<const Native>(twice)}, {x});
}

Values recurrence(Scope& s, bool reverse = false) {
  const auto step = [&](const Values& v, Effects&) {
    const Value next = squash(matmul(v[0], permute(s.w, {1, 0})) + matmul(v[1], s.w) + s.h);
    return Values{next, next};
  };
  return s.over_rows({s.h}, step, reverse);
}

Values growing(Scope& s) {
  return s.over_rows({s.h}, [&](const Values& v, Effects&) {
    return Values{concat({squash(v[0]), v[1] * s.h}, 0)};
  });
}

struct Program {
  std::string name;
  std::function<Values(Scope&)> build;
  /// What reverse mode says, if it refuses.
  std::string refusal = {};
};

std::vector<Program> scan_programs() {
  return {
      {"recurrence", [](Scope& s) { return recurrence(s); }},
      {"reversed", [](Scope& s) { return recurrence(s, true); }},
      {"map",
       [](Scope& s) {
         return s.over_rows({}, [&](const Values& v, Effects&) {
           return Values{s.cell(v[0]), s.h, v[0], exceeds(v[0], 0)};
         });
       }},
      {"rotating_carries",
       [](Scope& s) {
         const Value ones = full({3}, traits(DType::f64).one);
         return s.over_rows({ones, ones, s.h, s.w}, [&](const Values& v, Effects&) {
           return Values{v[1], squash(v[2] * v[0]), matmul(v[0] + v[4], v[3]), v[3]};
         });
       }},
      {"integer_carry",
       [](Scope& s) {
         return s.over_rows({s.k, s.h}, [&](const Values& v, Effects&) {
           const Value row = take(s.w, binary(BinaryOp::rem, v[0], whole(3)), 0);
           return Values{v[0] + whole(1), squash(v[1] * row + v[2])};
         });
       }},
      {"nested_scans",
       [](Scope& s) {
         return s.over_rows({s.h}, [&](const Values& outer, Effects& effects) {
           const auto step = [&](const Values& v, Effects&) {
             return Values{s.cell(v[0] * v[1] + outer[1]), total(v[0])};
           };
           return scan({outer[0]}, {{s.xs}, s.n, true}, step, effects);
         });
       }},
      {"extent_within_a_step",
       [](Scope& s) {
         return s.over_rows({s.h}, [&](const Values& v, Effects& effects) {
           const Value part = slice(v[0] + v[1], 0, 0, extent_of(s.k, effects));
           return Values{s.cell(v[0] + total(squash(part) * part))};
         });
       }},
      {"custom_rules",
       [](Scope& s) {
         return s.over_rows({s.h}, [&](const Values& v, Effects&) {
           return Values{ruled_sine(matmul(v[0], s.w), true) * ruled_sine(v[1], false)};
         });
       }},
      {"within_a_composite",
       [](Scope& s) {
         return composite("layer", {s.xs, s.w, s.h}, [&](const Values& v) {
           Scope inner = {s.n, v[0], v[1], v[2]};
           return recurrence(inner);
         });
       }},
      {"growing", [](Scope& s) { return growing(s); }, "changes extent"},
      {"growing_aside",
       [](Scope& s) {
         const Values last = s.over_rows({iota(1), s.h}, [&](const Values& v, Effects&) {
           const Value count = cast(total(v[0]), DType::f64);
           return Values{concat({v[0], iota(2)}, 0), s.cell(v[1] * count + v[2])};
         });
         return Values{last[1], cast(last[0], DType::f64) * total(s.h)};
       }},
  };
}

std::vector<Program> branch_programs() {
  return {
      {"branches",
       [](Scope& s) {
         const auto yes = [&](Effects&) { return Values{s.cell(s.h), s.xs, s.k}; };
         const auto no = [&](Effects&) {
           return Values{zeros(s.h.type()), s.cell(s.xs), whole(1)};
         };
         return cond(exceeds(total(s.h), 0), yes, no, s.effects);
       }},
      {"branch_within_a_scan",
       [](Scope& s) {
         return s.over_rows({s.h}, [&](const Values& v, Effects& effects) {
           const Value x = total(v[1]);
           return Values{choose(
               exceeds(x, 0), [&] { return s.cell(v[0]) * unary(UnaryOp::sqrt, x); },
               [&] { return matmul(v[0], unary(UnaryOp::cos, s.w)) * unary(UnaryOp::log, -x); },
               effects)};
         });
       }},
      {"scan_within_a_branch",
       [](Scope& s) {
         return cond(
             exceeds(s.k, 1), [&](Effects&) { return recurrence(s); },
             [&](Effects&) { return Values{s.h * s.h, s.xs}; }, s.effects);
       }},
      {"branches_of_other_extents",
       [](Scope& s) {
         const Value y = choose(
             exceeds(s.k, 1), [&] { return s.cell(s.xs); }, [&] { return s.w * s.h; }, s.effects);
         return Values{total(squash(y) * y)};
       }},
      {"other_extents_within_a_scan",
       [](Scope& s) {
         return s.over_rows({s.h}, [&](const Values& v, Effects& effects) {
           const Value y = choose(
               exceeds(total(v[1]), 0), [&] { return squash(s.xs * v[0]); },
               [&] { return s.w * v[0]; }, effects);
           return Values{s.cell(reduce(BinaryOp::add, squash(y), {0}))};
         });
       }},
      {"branch_that_needs_rows",
       [](Scope& s) {
         return Values{choose(
             exceeds(from_extent(s.n) * s.k, 3),
             [&] { return total(s.cell(slice(s.xs, 0, 2, s.n - 2))); }, [&] { return total(s.h); },
             s.effects)};
       }},
      {"guarded_gather",
       [](Scope& s) {
         return Values{choose(
             is_below(s.k, from_extent(s.n)), [&] { return s.cell(take(s.xs, s.k, 0)); },
             [&] { return s.h; }, s.effects)};
       }},
  };
}

std::vector<Program> while_programs() {
  const auto with_bound = [](const std::optional<Expr>& bound) {
    return [=](Scope& s) {
      return Values{
          s.repeat(bound, [&](const Values& v) { return s.cell(v[1] * take(s.w, v[0], 0)); })};
    };
  };
  return {
      {"while_within_its_bound", with_bound(5)},
      {"while_cut_short", with_bound(2)},
      {"while_without_a_bound", with_bound(std::nullopt), "needs a bound"},
      {"while_with_a_symbolic_bound",
       [](Scope& s) {
         return Values{s.repeat(s.n - 1, [&](const Values& v) { return s.cell(v[1]); })};
       }},
      {"while_within_a_scan",
       [](Scope& s) {
         return s.over_rows({s.h}, [&](const Values& outer, Effects& effects) {
           const auto step = [&](const Values& v, Effects&) {
             const Value next = s.cell(v[1]) * outer[1];
             return Values{exceeds(total(next * next), 0.2), next};
           };
           return Values{while_loop({exceeds(s.k, 0), outer[0]}, 3, step, effects)[1] + outer[1]};
         });
       }},
      {"while_that_grows",
       [](Scope& s) {
         return Values{
             total(s.repeat(5, [&](const Values& v) { return concat({squash(v[1]), s.h}, 0); }))};
       },
       "changes extent"},
      {"while_that_grows_aside",
       [](Scope& s) {
         const auto step = [&](const Values& v, Effects&) {
           const Value count = from_extent(v[1].shape()[0]);
           return Values{is_below(count, s.k), concat({v[1], iota(1)}, 0),
                         s.cell(v[2]) * cast(count, DType::f64)};
         };
         return Values{while_loop({exceeds(s.k, 0), iota(1), s.h}, 4, step, s.effects)[2]};
       }},
      {"loops_off_the_path",
       [](Scope& s) {
         const Value y = s.repeat(std::nullopt, [&](const Values& v) { return s.cell(v[1]); });
         const Value signs = cast(exceeds(native_double(y), 0.1), DType::f64);
         return Values{s.cell(s.h + signs) * total(unary(UnaryOp::floor, growing(s)[0]))};
       }},
  };
}

const std::vector<Program>& programs() {
  static const std::vector<Program> all =
      joined(joined(scan_programs(), branch_programs()), while_programs());
  return all;
}

Function function_of(const std::function<Values(Scope&)>& build, Scope scope = {}) {
  const Values results = build(scope);
  return scope.function(results);
}

auto fails_with(const std::string& cause) {
  return testing::ThrowsMessage<Error>(HasSubstr(cause));
}

Arrays arguments_at(std::int64_t rows, std::int64_t k, Random& random) {
  return {sample(DType::f64, {rows, 3}, reals(-1, 1), random),
          sample(DType::f64, {3, 3}, reals(-1, 1), random),
          sample(DType::f64, {3}, reals(-1, 1), random),
          to_array(Scalar::from_integer(DType::i64, k))};
}

struct EachControlProgram : testing::TestWithParam<std::size_t> {
  const Program& program = programs()[GetParam()];
  Function function = function_of(program.build);
  Random random;

  Subject at(std::int64_t rows, std::int64_t k) {
    return {function, arguments_at(rows, k, random)};
  }
  Arrays direction(const Subject& subject) {
    return samples_like(pick(subject.arguments, subject.inputs()), reals(-1, 1), random);
  }
  Subject derivative(const Subject& subject) {
    if (!program.refusal.empty()) return forward_of(subject, direction(subject));
    return reverse_of(subject, samples_like(subject.run(), reals(-1, 1), random));
  }

  /// Three lanes, whose `k` differ if it is among `inputs`.
  Subject mapped(const Subject& subject, const AxisList& inputs, const Expr& three) {
    std::vector<Arrays> lanes(3, subject.arguments);
    for (int lane = 1; lane < 3; ++lane) {
      const Arrays others = arguments_at(subject.arguments[0].shape()[0], 3 * lane - 3, random);
      for (const int i : inputs) lanes[lane][i] = others[i];
    }
    return expect_vmap_is_a_loop(subject.function, lanes, inputs, three);
  }
};

TEST_P(EachControlProgram, PassesFiniteDifferencesInBothModesToSecondOrder) {
  for (const auto& [rows, k] : {std::pair{4, 3}, {3, 1}, {1, 2}, {0, 0}}) {
    const Subject subject = at(rows, k);
    if (program.refusal.empty()) {
      const std::optional<Subject> reverse = expect_derivatives(subject, random);
      EXPECT_TRUE(reverse && expect_derivatives(*reverse, random));
    } else {
      EXPECT_TRUE(expect_tangents(subject, direction(subject)));
      EXPECT_THAT([&] { reverse_of(subject, subject.run()); }, fails_with(program.refusal));
    }
  }
}

TEST_P(EachControlProgram, AgreesWithALoopUnderVmap) {
  for (const int input : {0, 1, 2, 3}) mapped(at(3, 2), {input}, 3);
  for (const int rows : {3, 0}) mapped(at(rows, 1), {0, 1, 2, 3}, Symbol::extent("lanes"));
}

TEST_P(EachControlProgram, ComposesVmapAndDerivativesInEitherOrder) {
  mapped(derivative(at(3, 2)), {0, 2, 3}, 3);
  const Subject batch = mapped(at(3, 2), {0, 2, 3}, 3);
  EXPECT_TRUE(program.refusal.empty() ? expect_derivatives(batch, random).has_value()
                                      : expect_tangents(batch, direction(batch)).has_value());
}

void expect_agreement(const driver::CompiledFunction& compiled, const Subject& subject) {
  const Arrays expected = subject.run();
  const Arrays actual = compiled.run(subject.arguments);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(difference(actual[i], expected[i], {.absolute = 1e-10}), "") << "result " << i;
  }
}

TEST_P(EachControlProgram, HasACompiledDerivativeThatMatchesTheInterpreter) {
  const driver::CompiledFunction compiled(derivative(at(1, 1)).function);
  for (const auto& [rows, k] : {std::pair{4, 3}, {3, 1}, {0, 0}}) {
    expect_agreement(compiled, derivative(at(rows, k)));
  }
}

TEST_P(EachControlProgram, HasACompiledVmapThatMatchesTheInterpreter) {
  const Subject batch = mapped(at(3, 2), {0, 2, 3}, Symbol::extent("lanes"));
  expect_agreement(driver::CompiledFunction(batch.function), batch);
}

INSTANTIATE_TEST_SUITE_P(Transformed, EachControlProgram,
                         testing::Range<std::size_t>(0, programs().size()),
                         [](const auto& test) { return programs()[test.param].name; });

TEST(ControlOpCases, PassThroughVmapAndForwardMode) {
  Random random;
  for (const OpCase& op_case : control_cases()) {
    SCOPED_TRACE(op_case.name);
    const Trial trial = op_case.symbolic(DType::f64);
    Subject subject = {trial.function, trial.arguments(trial.runs.front())};
    const AxisList inputs = subject.inputs();
    const auto draw = [&] {
      for (const int i : inputs) {
        subject.arguments[i] = samples_like({subject.arguments[i]}, reals(-1, 1), random)[0];
      }
      return subject.arguments;
    };
    expect_vmap_is_a_loop(trial.function, {draw(), draw()}, inputs, 2);
    const Arrays direction = pick(draw(), inputs);
    if (op_case.name != "native_calls") {
      EXPECT_TRUE(expect_tangents({trial.function, draw()}, direction));
    }
  }
}

template <class Op>
std::vector<const Op*> ops_in(const Function& f) {
  std::vector<const Op*> found;
  for (const NodePtr& node : f.nodes()) {
    if (const auto* op = node->as<Op>()) found.push_back(op);
  }
  return found;
}

std::size_t count_stacks(const Scan& op) { return op.body->results().size() - op.carried; }

Values recurrent_loss(Scope& s) { return {total(recurrence(s)[1])}; }

Function gradient_of(const std::function<Values(Scope&)>& loss, const Scope& scope = {}) {
  return transform::value_and_grad(function_of(loss, scope), {0, 1, 2});
}

TEST(ControlDerivatives, RunThePrimalLoopOnce) {
  const Function f = function_of(recurrent_loss);
  EXPECT_EQ(ops_in<Scan>(transform::jvp(f, {1})).size(), 1);
  EXPECT_EQ(ops_in<Scan>(gradient_of(recurrent_loss)).size(), 2);
  const auto wrapped = std::ranges::find(programs(), "within_a_composite", &Program::name);
  const Function both = transform::vjp(function_of(wrapped->build), {1}, {0});
  EXPECT_EQ(ops_in<Scan>(both).size(), 2);
  EXPECT_TRUE(ops_in<Composite>(both).empty());
}

TEST(ControlDerivatives, LeaveOneProductInTheBackwardStepAndStackTheLeast) {
  const Function gradient = gradient_of(recurrent_loss);
  const std::vector<const Scan*> scans = ops_in<Scan>(gradient);
  ASSERT_EQ(scans.size(), 2);
  EXPECT_EQ(count_stacks(*scans[0]), 2);  // The state before and after a step.
  EXPECT_EQ(count_stacks(*scans[1]), 1);
  EXPECT_EQ(scans[1]->carried, 2);  // For the state and the bias.
  EXPECT_EQ(ops_in<Contract>(*scans[1]->body).size(), 1);
  EXPECT_EQ(ops_in<Contract>(gradient).size(), 3);
}

TEST(ControlDerivatives, StackTheGatesOfAnLstmAndNotTheirSlopes) {
  const Function gradient = gradient_of([](Scope& s) {
    const Value weights = concat({s.w, s.w, s.w, s.w}, 1);
    const auto step = [&](const Values& v, Effects&) {
      const Value sums = matmul(v[0], weights) + matmul(v[2], weights);
      const auto gate = [&](int which) { return slice(sums, 0, 3 * which, 3); };
      const Value memory = ops::sigmoid(gate(0)) * v[1] + ops::sigmoid(gate(1)) * squash(gate(2));
      const Value state = ops::sigmoid(gate(3)) * squash(memory);
      return Values{state, memory, state};
    };
    return Values{total(s.over_rows({s.h, s.h}, step)[2])};
  });
  const std::vector<const Scan*> scans = ops_in<Scan>(gradient);
  ASSERT_EQ(scans.size(), 2);
  // The output, four gates, both old values and the squashed memory.
  EXPECT_EQ(count_stacks(*scans[0]), 8);
  EXPECT_EQ(count_stacks(*scans[1]), 1);
  EXPECT_EQ(scans[1]->carried, 2);
  EXPECT_EQ(ops_in<Contract>(*scans[1]->body).size(), 1);
}

TEST(ControlDerivatives, FillTheGradientOfATableWithOneScatter) {
  const Function gradient = gradient_of([](Scope& s) {
    const auto step = [&](const Values& v, Effects&) {
      return Values{squash(v[0] + take(s.xs, v[1], 0))};
    };
    return Values{total(scan({s.h}, {{iota(s.n)}, s.n}, step, s.effects)[0])};
  });
  ASSERT_EQ(ops_in<Scatter>(gradient).size(), 1);
  EXPECT_EQ(ops_in<Scan>(gradient).back()->carried, 1);
  for (const NodePtr& node : gradient.nodes()) {
    EXPECT_LE(likely(node->types()[0].elements()), 3 * likely(gradient.parameters()[0].shape()[0]));
  }
}

TEST(ControlDerivatives, StackNoInvariantValueEvenFromABranch) {
  const auto branching = std::ranges::find(programs(), "branch_within_a_scan", &Program::name);
  const Function both = transform::vjp(function_of(branching->build), {0, 1, 2}, {0});
  for (const NodePtr& node : both.nodes()) {
    for (const Type& type : node->types()) EXPECT_LE(type.rank(), 2);
  }
}

TEST(ControlDerivatives, BuildNothingForATangentThatIsZeroOrUnused) {
  const Function f = function_of([](Scope& s) {
    const Value zero = zeros(s.h.type());
    const Values last = s.over_rows({zero, zero, s.h}, [&](const Values& v, Effects&) {
      return Values{v[0] + v[3], s.cell(v[1] + ops::detach(v[2])), squash(v[2]),
                    squash(v[1] * v[2])};
    });
    return Values{total(last[1]), last[0], last[3]};
  });
  EXPECT_EQ(ops_in<Scan>(transform::jvp(f, {0}))[0]->carried, 4);
  const Function gradient = transform::value_and_grad(f, {0, 1, 2});
  EXPECT_EQ(ops_in<Scan>(gradient).back()->carried, 1);
  EXPECT_TRUE(transform::is_structural_zero(gradient.results()[3]));
  EXPECT_TRUE(transform::is_structural_zero(gradient.results()[5]));
}

TEST(ControlDerivatives, HaveASizeThatDoesNotDependOnTheLength) {
  const auto size_at = [](std::int64_t length) {
    return std::ranges::count(to_string(gradient_of(recurrent_loss, {length})), '\n');
  };
  EXPECT_EQ(size_at(5), size_at(50000));
}

TEST(ControlDerivatives, HonourCustomRulesWithinRegions) {
  Random random;
  const Arrays arguments = arguments_at(2, 2, random);
  for (const bool reverse : {false, true}) {
    const auto gradient_with = [&](double slope) {
      const auto loss = [&](Scope& s) {
        return Values{
            total(s.repeat(4, [&](const Values& v) { return ruled_sine(v[1], reverse, slope); }))};
      };
      return element(reference::interpret(gradient_of(loss), arguments).back(), 0).to_double();
    };
    EXPECT_DOUBLE_EQ(gradient_with(3), 9 * gradient_with(1));
  }
}

TEST(ControlDerivatives, TransposeALoopInACustomRule) {
  const Function layer = function_of([](Scope& s) { return recurrence(s); });
  const Function both = transform::jvp(layer, {0, 1, 2});
  const Values& given = both.parameters();
  const Values results = {parameter("", layer.results()[0].type()),
                          parameter("", layer.results()[1].type())};
  const Function rule(joined(joined(first_of(given, 4), results), rest_of(given, 4)),
                      rest_of(both.results(), 2));
  const Composite op = {.kind = "layer",
                        .body = std::make_shared<const Function>(layer),
                        .jvp = std::make_shared<const Function>(rule)};
  Random random;
  const Function f(layer.parameters(), results_of(make_node(op, layer.parameters())));
  EXPECT_TRUE(expect_derivatives({f, arguments_at(3, 0, random)}, random));
}

TEST(ControlDerivatives, NameTheCustomOpThatHasNone) {
  const Function f = function_of([](Scope& s) {
    return s.over_rows({}, [](const Values& v, Effects&) { return Values{native_double(v[0])}; });
  });
  EXPECT_THAT([&] { transform::jvp(f, {0}); }, fails_with("\"twice\" has no derivative"));
  EXPECT_NO_THROW(transform::jvp(f, {1}));
}

TEST(ControlVmap, LeavesUnmappedWhatNoMappedValueReaches) {
  const Function f = function_of([](Scope& s) {
    return s.over_rows({s.h, s.h, s.h}, [&](const Values& v, Effects&) {
      return Values{s.cell(v[0]), v[2], v[3], v[0]};
    });
  });
  const Function mapped = transform::vmap(f, {0}, 7);
  EXPECT_THAT(types_of(ops_in<Scan>(mapped)[0]->body->results()),
              ElementsAre(Type{DType::f64, {3}}, Type{DType::f64, {7, 3}}, Type{DType::f64, {7, 3}},
                          Type{DType::f64, {3}}));
}

TEST(ControlVmap, RunsNothingThatNoLaneWouldRun) {
  const Value k = parameter("k", {DType::i64, {}});
  // Counting down to 0 would not end for a negative `k`.
  const auto count_down = [&](Effects& effects) {
    const auto step = [](const Values& v, Effects&) {
      return Values{compare(CompareOp::not_equal, v[1], whole(1)), v[1] - whole(1), v[2] + v[1]};
    };
    return rest_of(while_loop({scalar(DType::boolean, 1), k, k}, std::nullopt, step, effects), 2);
  };
  const auto otherwise = [&](Effects& effects) {
    return cond(
        exceeds(k, -5), [&](Effects&) { return Values{k}; },
        [&](Effects& inner) { return failure({k.type()}, "too low", inner); }, effects);
  };
  Effects effects;
  const Function mapped = transform::vmap(
      {{k}, cond(exceeds(k, 0), count_down, otherwise, effects)}, {0}, Symbol::extent("lanes"));
  const auto run = [&](const std::vector<std::int64_t>& lanes) {
    return reference::interpret(mapped, {Array::from<std::int64_t>(lanes, {std::ssize(lanes)})})[0];
  };
  EXPECT_EQ(difference(run({-2, 3, 0, 1}), Array::from<std::int64_t>({-2, 9, 0, 2}, {4})), "");
  EXPECT_EQ(run({}).size(), 0);
  EXPECT_THAT([&] { run({1, -7}); }, fails_with("too low"));
}

TEST(ControlVmap, RefusesAResultWhoseExtentDiffersBetweenLanes) {
  const Function f = function_of([](Scope& s) {
    return Values{choose(exceeds(s.k, 1), [&] { return s.xs; }, [&] { return s.w; }, s.effects)};
  });
  EXPECT_THAT([&] { transform::vmap(f, {3}, 2); },
              fails_with("would differ along the mapped axis"));
  Random random;
  const Arrays first = arguments_at(2, 3, random);
  Arrays second = first;
  second[0] = arguments_at(2, 3, random)[0];
  expect_vmap_is_a_loop(f, {first, second}, {0}, 2);
}

}  // namespace
}  // namespace plait::test
