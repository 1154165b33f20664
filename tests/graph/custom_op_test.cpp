#include <span>

#include "graph/fixture.hpp"
#include "support/onnx_messages.hpp"
#include "support/temporary_folder.hpp"

namespace plait::graph_test {
namespace {

struct CustomOps : On<Device::cpu> {};

/// `x * factor`. It counts its calls in `context`, and fails for a negative factor.
int scale_in_c(void* context, const plait_call* call) {
  const plait_buffer* given = plait_find_attribute(call, "factor");
  const double factor = given == nullptr ? 2 : *static_cast<const double*>(given->data);
  if (factor < 0 || std::string_view(call->inputs[0].dtype) != "f32") return 7;
  if (context != nullptr) ++*static_cast<int*>(context);
  const auto* x = static_cast<const float*>(call->inputs[0].data);
  auto* y = static_cast<float*>(call->outputs[0].data);
  for (std::int64_t i = 0; i < call->outputs[0].size; ++i) y[i] = x[i] * static_cast<float>(factor);
  return 0;
}

Types same_types(const Types& inputs, const Attributes& /*attributes*/) { return inputs; }

Tensors scale_by_body(const Tensors& x, const Attributes& attributes) {
  return {x[0] * attributes.get<double>("factor", 2)};
}

CustomOp c_scale() {
  return {.name = "Scale", .domain = "com.example", .types = same_types, .function = scale_in_c};
}

TEST_F(CustomOps, WithABodyAreOneNodeAndDifferentiateThroughIt) {
  const CustomOp scale = {.name = "scale", .types = same_types, .body = scale_by_body};
  const auto f = [&](const Tensor& x) { return scale({x}, {{"factor", 3.0}})[0]; };
  const Function function(trace(f, rows(1)));
  ASSERT_THAT(ops_of(function), ElementsAre("scale"));
  EXPECT_TRUE(function.nodes()[0].is_custom());
  EXPECT_EQ(function.nodes()[0].inputs(), function.parameters());
  EXPECT_EQ(f(rows(1)).shape(), rows(1).shape());
  EXPECT_THAT(floats(vmap(f, batch)(rows(2))), ElementsAre(3, 6, 3, 6));
  EXPECT_THAT(floats(grad([&](const Tensor& x) { return sum(f(x)); })(rows(1))), ElementsAre(3, 3));
}

TEST_F(CustomOps, WithACFunctionCompileOnceAndReportItsStatus) {
  int calls = 0;
  CustomOp scale = c_scale();
  scale.context = &calls;
  const auto scaled = [&](double shift, double factor) {
    return floats(scale({rows(1) + shift}, {{"factor", factor}})[0] + 1);
  };
  EXPECT_THAT(scaled(1, 3), ElementsAre(7, 10));
  new_compilations();
  EXPECT_THAT(scaled(2, 3), ElementsAre(10, 13));
  EXPECT_EQ(new_compilations(), 0);
  EXPECT_THAT(scaled(2, 1), ElementsAre(4, 5));
  EXPECT_EQ(calls, 3);

  const auto in_a_loop = [&](const Tensor& x) {
    return until_large([&](const Tensor& y) { return scale({y})[0]; }, x);
  };
  EXPECT_THAT(floats(jit(in_a_loop, {.dynamic = {batch}})(rows(2))), ElementsAre(32, 64, 32, 64));
  EXPECT_THAT(error_of([&] { floats(scale({rows(1)}, {{"factor", -1.0}})[0]); }),
              testing::AllOf(HasSubstr("custom_op_test.cpp:"),
                             HasSubstr("Scale: its function failed with status 7")));
}

TEST_F(CustomOps, TakeTheirDerivativesFromTheirRules) {
  CustomOp scale = c_scale();
  const auto f = [&](const Tensor& x) { return scale({x * x}, {{"factor", 3.0}})[0]; };
  EXPECT_THAT(error_of([&] { grad(f)(scalar(1)); }), HasSubstr("Scale"));

  scale.vjp = [&](auto&, auto&, const Tensors& dy, const Attributes& a) { return scale(dy, a); };
  EXPECT_THAT(floats(grad(f)(scalar(5))), ElementsAre(30));
  EXPECT_THAT(floats(grad(grad(f))(scalar(5))), ElementsAre(6));

  scale.jvp = [](auto&, auto&, const Tensors& dx, auto&) { return Tensors{dx[0] * 100}; };
  EXPECT_THAT(floats(jvp(f, scalar(5), scalar(1)).second), ElementsAre(1000));
  EXPECT_THAT(floats(grad(f)(scalar(5))), ElementsAre(30));
  scale.vjp = nullptr;
  EXPECT_THAT(floats(grad(f)(scalar(5))), ElementsAre(1000));
}

TEST_F(CustomOps, AreNotTakenForPlaitsOwnOfTheSameName) {
  for (const char* name : {"relu", "softmax", "detach"}) {
    const CustomOp impostor = {.name = name, .body = scale_by_body};
    const auto f = [&](const Tensor& x) { return impostor({x})[0]; };
    EXPECT_THAT(floats(grad(f)(scalar(-1))), ElementsAre(2)) << name;
    const Pattern x = any();
    const auto drop = [=](const Match& match) { return match[x]; };
    const Model model = trace(f, scalar(0));
    EXPECT_THAT(ops_of(apply_rules({{"drop", op(name, x), drop}})(model)), ElementsAre(name));
    EXPECT_THAT(ops_of(apply_rules({{"drop", custom(name, x), drop}})(model)), ElementsAre());
  }
}

TEST_F(CustomOps, ThatAreIllMadeSayHow) {
  const auto to_scalar = [](auto&, auto&) { return Types{{DType::f32}}; };
  const auto no_derivative = [](auto&, auto&, auto&, auto&) { return Tensors(); };
  const std::vector<std::pair<CustomOp, std::string>> cases = {
      {{.name = "a"}, "custom op \"a\": it needs either a body or a function"},
      {{.name = "a", .function = scale_in_c}, "its function needs a type rule"},
      {{.name = "a", .types = to_scalar, .body = scale_by_body},
       "its type rule gives [f32[]], but its body gives [f32[pixel: 1]]"},
      {{.name = "a", .body = scale_by_body, .vjp = no_derivative},
       "must give 1 derivatives, not 0"},
  };
  for (const auto& item : cases) {
    EXPECT_THAT(error_of([&] { item.first({pixels({1})}); }), HasSubstr(item.second));
  }
}

/// ONNX for `y = Neg(Scale<factor = 3>(x))`. `x` is f32[n], and so is `y`; the result of Scale is
/// declared with the extent `middle`.
std::string onnx_with_scale(const char* middle) {
  using onnx::wire::Writer;
  const auto node = [](const std::string& op, const char* input, const char* output) {
    return Writer()
        .add_bytes(1, input)
        .add_bytes(2, output)
        .add_bytes(3, "/" + op)
        .add_bytes(4, op);
  };
  const Writer factor = Writer().add_bytes(1, "factor").add_float(2, 3).add_integer(20, 1);
  Writer graph;
  graph.add_message(
      1, node("Scale", "x", "scaled").add_bytes(7, "com.example").add_message(5, factor));
  graph.add_message(1, node("Neg", "scaled", "y"));
  graph.add_message(11, onnx::f32_value_info("x", {"n"}));
  graph.add_message(12, onnx::f32_value_info("y", {middle}));
  graph.add_message(13, onnx::f32_value_info("scaled", {middle}));
  return onnx::model_of_graph(graph);
}

Model load_scale(const char* middle, const LoadOptions& options = {}) {
  const std::string bytes = onnx_with_scale(middle);
  return load_bytes(std::as_bytes(std::span(bytes)), options);
}

TEST_F(CustomOps, DefineTheNodesOfAnOnnxFile) {
  for (const CustomOp& op :
       {c_scale(), {.name = "Scale", .domain = "com.example", .body = scale_by_body}}) {
    const Model model = load_scale("n", {{op}});
    EXPECT_EQ(node_of(model, "Scale").label(), "/Scale");
    EXPECT_THAT(output_of(model, {vector_of({1, 2})}, {}), ElementsAre(-3, -6));
  }
  const Model other_neg = load_scale("n", {{c_scale(), {.name = "Neg", .body = scale_by_body}}});
  EXPECT_THAT(output_of(other_neg, {vector_of({1})}), ElementsAre(6));
  const Model other_domain = load_scale("n", {{{.name = "Scale", .body = scale_by_body}}});
  EXPECT_THAT(error_of([&] { compile(other_domain); }), HasSubstr("opaque"));
}

TEST_F(CustomOps, ThatAreOpaqueCanBeInspectedAndReplacedByARule) {
  const Model model = load_scale("n");
  EXPECT_EQ(node_of(model, "Scale").attributes().get<double>("factor"), 3);
  const auto define = [](const Match& m) {
    return scale_by_body(m.inputs(), m.root().attributes());
  };
  const Pass pass = apply_rules({{"define", custom("Scale"), define}});
  EXPECT_THAT(output_of(model, {vector_of({1, 2})}, {.passes = {pass}}), ElementsAre(-3, -6));

  const Model open = load_scale("unknown");
  EXPECT_THAT(output_of(open, {vector_of({1, 2})}, {.passes = {pass}}), ElementsAre(-3, -6));
  const auto circular = [](const Match& m) { return zeros(m.root().outputs()[0].type().shape); };
  const Model same = apply_rules({{"circular", custom("Scale"), circular}})(open);
  EXPECT_EQ(ops_of(same), ops_of(open));
}

TEST_F(CustomOps, AreGivenAgainToAPlaitFile) {
  const TemporaryFolder folder;
  const auto path = folder / "model.plait";
  CustomOp with_rule = c_scale();
  with_rule.jvp = [&](auto&, auto&, const Tensors& dx, const Attributes& a) {
    return with_rule(dx, a);
  };
  for (const Model& model :
       {load_scale("n"), load_scale("unknown"), load_scale("n", {{with_rule}})}) {
    save(path, model);
    EXPECT_THAT(error_of([&] { compile(load(path)); }), HasSubstr("opaque"));
    EXPECT_THAT(output_of(load(path, {{c_scale()}}), {vector_of({1, 2})}, {}), ElementsAre(-3, -6));
  }
  CustomOp mistyped = c_scale();
  mistyped.types = [](auto&, auto&) { return Types{{DType::i32}}; };
  EXPECT_THAT(error_of([&] { load(path, {{mistyped}}); }),
              HasSubstr("its definition replaces Scale of type f32[n] with a value of type i32[]"));
}

TEST_F(CustomOps, BringTheirOwnDerivativesToAPlaitFile) {
  const auto with_slope = [](float slope) {
    CustomOp op = c_scale();
    op.vjp = [=](auto&, auto&, const Tensors& dy, auto&) { return Tensors{dy[0] * slope}; };
    return op;
  };
  const TemporaryFolder folder;
  save(folder / "model.plait", load_scale("n", {{with_slope(3)}}));
  const auto slope_with = [&](const CustomOp& op) {
    const Model model = load(folder / "model.plait", {{op}});
    const auto loss = [&](const Tensor& x) { return -sum(call(model, {x})[0]); };
    return grad(loss)(Tensor::from<float>({2}, {1})).item<float>();
  };
  const auto square = [](const Tensors& x, auto&) { return Tensors{x[0] * x[0]}; };
  EXPECT_EQ(slope_with({.name = "Scale", .domain = "com.example", .body = square}), 4);
  EXPECT_EQ(slope_with(with_slope(5)), 5);
  EXPECT_EQ(slope_with(c_scale()), 3);
}

}  // namespace
}  // namespace plait::graph_test
