#include "graph/fixture.hpp"

namespace plait::graph_test {
namespace {

struct UserRules : On<Device::reference> {};

using Body = Tensor (*)(const Tensor&, const Tensor&);

Model model_of(Body f) { return trace(f, vector_of({1, 2}), vector_of({3, 4})); }

/// It changes the result, so that a test can see where it has applied.
Rule sum_to_difference() {
  const Pattern x = any();
  const Pattern y = any();
  return {"sum_to_difference", op("add", x, y), [=](const Match& m) { return m[x] - m[y]; }};
}

Tensor plain_sum(const Tensor& a, const Tensor& b) { return a + b; }

TEST_F(UserRules, MatchWhatTheirPatternsSayAndNoNearMiss) {
  struct Case {
    const char* name;
    Pattern pattern;
    Body hit;
    Body miss;
  };
  using T = const Tensor&;
  const Pattern x = any();
  const Pattern exp_x = op("exp", x);
  const Pattern viewed_exp = viewed(exp_x);
  const auto is_first = [](const Value& value) { return value.producer().label() == "input0"; };
  const std::vector<Case> cases = {
      {"one capture twice", op("mul", x, x), [](T a, T) { return a * a; },
       [](T a, T b) { return a * b; }},
      {"commuting", op("add", exp_x, any()), [](T a, T b) { return b + exp(a); },
       [](T a, T b) { return b - exp(a); }},
      {"given order", op("sub", exp_x, any()), [](T a, T b) { return exp(a) - b; },
       [](T a, T b) { return b - exp(a); }},
      {"either order", either_order(op("sub", exp_x, any())), [](T a, T b) { return b - exp(a); },
       [](T a, T b) { return b - a; }},
      {"predicate", op("exp", x.where(is_first)), [](T a, T) { return exp(a); },
       [](T, T b) { return exp(b); }},
      {"uniform", op("mul", x, uniform(2)), [](T a, T) { return 2 * a; },
       [](T a, T) { return 3 * a; }},
      {"constant", op("mul", x, constant()), [](T a, T) { return a * exp(vector_of({1, 2})); },
       [](T a, T b) { return a * b; }},
      {"either", op("neg", either(exp_x, op("sin"))), [](T a, T) { return -sin(a); },
       [](T a, T) { return -cos(a); }},
      {"single use", op("neg", single_use(exp_x)), [](T a, T) { return -exp(a); },
       [](T a, T) {
         const Tensor e = exp(a);
         return -e + e;
       }},
      {"single use in two places", op("mul", single_use(viewed_exp), op("sin", viewed_exp)),
       [](T a, T) {
         const Tensor e = reshape(exp(a), {1, 2});
         return sin(e) * e;
       },
       [](T a, T) {
         const Tensor e = reshape(exp(a), {1, 2});
         return sin(e) * e + e;
       }},
      {"either order within a choice", either_order(either(op("tan"), op("sub", exp_x, any()))),
       [](T a, T b) { return b - exp(a); }, [](T a, T b) { return b - a; }},
      {"single use of a view", op("neg", single_use(viewed(exp_x))),
       [](T a, T) { return -permute(reshape(exp(a), {1, 2}), {1, 0}); },
       [](T a, T) {
         const Tensor e = reshape(exp(a), {1, 2});
         return -permute(e, {1, 0}) + e;
       }},
  };
  for (const auto& [name, pattern, hit, miss] : cases) {
    int matches = 0;
    const auto count = [&](const Match&) {
      ++matches;
      return std::nullopt;
    };
    const Pass pass = apply_once({{name, pattern, count}});
    pass(model_of(miss));
    EXPECT_EQ(matches, 0) << name;
    pass(model_of(hit));
    EXPECT_GT(matches, 0) << name;
  }
}

TEST_F(UserRules, BuildWithTensorOpsOnSymbolicShapesAndKeepTheLocation) {
  const Pattern x = any();
  const Tensor offsets = vector_of({10, 20});
  const Rule rule = {"anything", op("exp", x),
                     [=](const Match& m) { return m[x] * m[x].extent(0) + offsets + 0.5; }};
  const Model model = trace([](const Tensor& a) { return exp(a); }, {.dynamic = {batch}}, rows(1));
  const Model rewritten = apply_rules({rule})(model);
  EXPECT_THAT(output_of(rewritten, {rows(2)}, {}), ElementsAre(12.5, 24.5, 12.5, 24.5));
  EXPECT_THAT(rewritten.outputs()[0].axes, ElementsAre("batch", "pixel"));
  EXPECT_EQ(node_of(rewritten, "mul").location().value_or(Location{}).line,
            node_of(model, "exp").location().value_or(Location{"", -1}).line);
}

TEST_F(UserRules, ApplyAMatchedOpToOtherInputsAndPutItsViewsBack) {
  const Pattern x = any();
  const Pattern w = any();
  const Pattern conv_node = op("conv", x, w);
  const Pattern seen = viewed(conv_node);
  const Rule rule = {"negate_weights", op("neg", seen), [=](const Match& m) {
                       return m.view(seen, m.node(conv_node).apply({m[x], -m[w]})[0]);
                     }};
  const auto f = [](const Tensor& a, const Tensor& b) { return -conv(a, b, {.stride = 2}); };
  const Tensors inputs = {varied({1, 2, 5, 5}), varied({3, 2, 2, 2})};
  const Model rewritten = apply_rules({rule})(trace(f, inputs[0], inputs[1]));
  EXPECT_THAT(ops_of(rewritten), ElementsAre("permute", "permute", "neg", "conv", "permute"));
  EXPECT_EQ(output_of(rewritten, inputs), floats(f(inputs[0], inputs[1])));
}

TEST_F(UserRules, FuseWhatTheyMatchIntoACustomOpThatKeepsTheNodesNames) {
  const Pattern scaled = op("mul", op("sub", single_use(viewed(op("conv"))), any()), any());
  const auto fuse = [](const Match& match) {
    const auto body = [&](const Tensors& x, const Attributes&) { return match.replay(x); };
    return CustomOp{.name = "fused", .body = body}(match.inputs());
  };
  const Model model = load(PLAIT_TEST_CASES "/../../examples/fashion_mnist/classifier.onnx");
  const Pass pass = apply_rules({{"fuse", scaled, fuse}});
  const Node fused = node_of(pass(model), "fused");
  EXPECT_EQ(fused.label(), "/0/Conv + /1/BatchNormalization");
  EXPECT_EQ(fused.inputs().size(), 4);

  const std::vector<Array> image = {varied({1, 1, 28, 28}).to_array()};
  const Executable executable = compile(model, {.passes = {pass}});
  EXPECT_EQ(executable.run(image)[0].to_vector<float>(),
            compile(model).run(image)[0].to_vector<float>());
  EXPECT_THAT(executable.profile(image).kernels,
              testing::Contains(testing::Field(&KernelTime::name, HasSubstr("/0/Conv"))));
}

TEST_F(UserRules, ReachIntoLoopsAndBranches) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    const auto step = [&](const Tensor& y) {
      return cond(sum(y) > 0, [&] { return y * b + a; }, [&] { return y; });
    };
    return until_large(step, a);
  };
  const Model model = trace(f, scalar(1), scalar(10));
  EXPECT_THAT(output_of(model, {scalar(1), scalar(10)}), ElementsAre(111));
  EXPECT_THAT(
      output_of(model, {scalar(1), scalar(10)}, {.passes = {apply_rules({sum_to_difference()})}}),
      ElementsAre(889));
}

TEST_F(UserRules, SeeTheConstantsThatARegionCaptures) {
  const Tensor five = vector_of({5});
  const auto step = [&](const Tensor& y) {
    return cond(sum(y) > 0, [&] { return y * 2 + five; }, [&] { return y; });
  };
  const Model model = trace([&](const Tensor& a) { return until_large(step, a); }, five);
  const Pattern x = any();
  const Pass pass = apply_once({
      {"triple", op("mul", x, uniform(2)), [=](const Match& m) { return m[x] * 3; }},
      {"drop_shift", op("add", x, constant()), [=](const Match& m) { return m[x]; }},
  });
  EXPECT_THAT(output_of(pass(model), {five}), ElementsAre(135));
  EXPECT_THAT(output_of(model, {five}, {.passes = {pass}}), ElementsAre(135));
}

TEST_F(UserRules, RefuseAnOnnxNameForAnOp) {
  EXPECT_THAT(error_of([] { op("Conv"); }), HasSubstr("there is no op \"Conv\""));
}

TEST_F(UserRules, MatchAndReplaceNodesWithSeveralOutputs) {
  const CustomOp both = {.name = "both", .body = [](const Tensors& x, const Attributes&) {
                           return Tensors{x[0], x[0]};
                         }};
  const auto f = [&](const Tensor& a) {
    const Tensors y = both({a});
    return y[0] * exp(y[1]);
  };
  const Model model = trace(f, scalar(0));
  const Pattern x = any();
  const auto pass_of = [&](const Pattern& pattern, auto replace) {
    return apply_rules({{"several", pattern, replace}});
  };
  const Pattern second = custom("both", x).where([](const Value& y) { return y.index() == 1; });
  EXPECT_THAT(output_of(pass_of(op("exp", second), [=](const Match& m) { return m[x]; })(model),
                        {scalar(3)}),
              ElementsAre(9));
  const auto replace_both = [=](const Match& m) { return Tensors{-m[x], m[x] * 0}; };
  EXPECT_THAT(output_of(pass_of(custom("both", x), replace_both)(model), {scalar(3)}),
              ElementsAre(-3));
  EXPECT_THAT(
      error_of([&] { pass_of(custom("both", x), [=](const Match& m) { return m[x]; })(model); }),
      HasSubstr("replaces the 2 results of custom.both with 1"));
}

TEST_F(UserRules, ThatGoWrongAreNamed) {
  const Pattern x = any();
  const Pattern y = any();
  const auto error_from = [&](auto replace) {
    return error_of(
        [&] { apply_rules({{"faulty", op("add", x, y), replace}})(model_of(plain_sum)); });
  };
  EXPECT_THAT(
      error_from([=](const Match& m) { return sum(m[x]); }),
      HasSubstr("the rule \"faulty\" replaces add of type f32[2] with a value of type f32[]"));
  const auto swap = [=](const Match& m) { return m[y] + m[x]; };
  EXPECT_THAT(error_from(swap), HasSubstr("\"faulty\" applies again and again"));
  EXPECT_THAT(ops_of(apply_once({{"swap", op("add", x, y), swap}})(model_of(plain_sum))),
              ElementsAre("add"));
  EXPECT_THAT(error_from([](const Match& m) { return m[any()]; }), HasSubstr("not in its pattern"));
  EXPECT_THAT(error_from([=](const Match& m) { return vector_of(floats(m[x])); }),
              HasSubstr("has no value to read"));
}

TEST_F(UserRules, AndPlaitsOwnAreTurnedOffByNameOrByCount) {
  const Model model = model_of([](const Tensor& a, const Tensor& b) { return (a + b + b) * 1; });
  const auto rules_applied = [&](const CompileOptions& options) {
    Texts rules;
    for (const Rewrite& rewrite : optimized(model, options).rewrites) rules.push_back(rewrite.rule);
    return rules;
  };
  CompileOptions options = {.passes = {apply_rules({sum_to_difference()})}};
  EXPECT_THAT(rule_names(options),
              testing::IsSupersetOf({"sum_to_difference", "multiply_by_one", "cancel_permutes",
                                     "merge_common_subexpressions"}));
  const Texts all = rules_applied(options);
  ASSERT_THAT(all, testing::Contains("multiply_by_one"));
  for (std::int64_t count = 0; count <= std::ssize(all); ++count) {
    options.max_rewrites = count;
    EXPECT_EQ(rules_applied(options), Texts(all.begin(), all.begin() + count));
  }
  options.max_rewrites = 1;
  EXPECT_THAT(output_of(model, {vector_of({1, 2}), vector_of({3, 4})}, options), ElementsAre(1, 2));

  options.max_rewrites = std::nullopt;
  options.disabled_rules = {"sum_to_difference", "multiply_by_one"};
  EXPECT_THAT(ops_of(optimized(model, options).function),
              testing::AllOf(testing::Contains("mul"), testing::Not(testing::Contains("sub"))));
  EXPECT_THAT(error_of([&] { compile(model, {.disabled_rules = {"multiply_by_1"}}); }),
              testing::AllOf(HasSubstr("no rule \"multiply_by_1\""), HasSubstr("multiply_by_one")));
  EXPECT_THAT(error_of([&] { compile(model, {.max_rewrites = -1}); }),
              HasSubstr("cannot be negative"));
}

TEST_F(UserRules, RunEarlyOnCompositesOrLateOnPrimitives) {
  const Pattern x = any();
  const Pass drop_relu =
      apply_rules({{"drop", op("relu", x), [=](const Match& m) { return m[x]; }}});
  const Model model = trace([](const Tensor& a) { return relu(a) + a; }, scalar(0));
  const Pass subtract = apply_rules({sum_to_difference()});
  for (const Device device : {Device::cpu, Device::reference}) {
    EXPECT_THAT(output_of(model, {scalar(-1)}, {.device = device, .passes = {drop_relu}}),
                ElementsAre(-2));
    EXPECT_THAT(
        output_of(model, {scalar(-1)}, {.device = device, .late_passes = {drop_relu, subtract}}),
        ElementsAre(1));
  }
}

TEST_F(UserRules, ServeTensorCodeWhoseProgramsAreKeptApartByOptions) {
  const auto jitted = jit(plain_sum);
  const auto results = [&] {
    return Floats{floats(scalar(5) + scalar(3))[0], floats(jitted(scalar(5), scalar(3)))[0]};
  };
  const Pass pass = apply_rules({sum_to_difference()});
  set_tensor_options({});
  EXPECT_THAT(results(), ElementsAre(8, 8));
  set_tensor_options({.passes = {pass}});
  EXPECT_THAT(results(), ElementsAre(2, 2));
  new_compilations();
  EXPECT_THAT(results(), ElementsAre(2, 2));
  EXPECT_EQ(new_compilations(), 0);
  set_tensor_options({.passes = {pass}, .disabled_rules = {"sum_to_difference"}});
  EXPECT_THAT(results(), ElementsAre(8, 8));
  set_tensor_options({.passes = {pass}, .max_rewrites = 0});
  EXPECT_THAT(results(), ElementsAre(8, 8));

  // The rule's own read is of the very kind that it rewrites.
  const auto by_reading = [](const Match&) { return scalar(floats(scalar(1) + scalar(1))[0]); };
  set_tensor_options({.passes = {apply_rules({{"read", op("add"), by_reading}})}});
  EXPECT_THAT(results(), ElementsAre(2, 2));
}

TEST_F(UserRules, MayBeAnyFunctionOfTheGraphWhichIsVerified) {
  const auto pass_of = [](auto results_of) {
    return apply_function("by_hand",
                          [=](const Function& f) { return f.with_results(results_of(f)); });
  };
  const Pass doubling = pass_of([](const Function& f) {
    return f.nodes().back().with_inputs({f.parameters()[0], f.parameters()[0]}).outputs();
  });
  const Model model = model_of(plain_sum);
  const Tensors inputs = {vector_of({1, 2}), vector_of({3, 4})};
  EXPECT_THAT(output_of(doubling(model), inputs), ElementsAre(2, 4));
  EXPECT_THAT(output_of(model, inputs, {.passes = {doubling}, .disabled_rules = {"by_hand"}}),
              ElementsAre(4, 6));
  EXPECT_THAT(error_of([&] { pass_of([](const Function& f) { return f.parameters(); })(model); }),
              HasSubstr("must give results of the types [f32[2]], not [f32[2], f32[2]]"));
  const Function other(model_of(plain_sum));
  EXPECT_THAT(error_of([&] { pass_of([&](const Function&) { return other.results(); })(model); }),
              HasSubstr("outside its function or region"));
}

}  // namespace
}  // namespace plait::graph_test
