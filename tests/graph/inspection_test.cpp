#include <array>
#include <unordered_set>

#include "graph/fixture.hpp"

namespace plait::graph_test {
namespace {

struct TracedModels : On<Device::reference> {};
struct Inspection : On<Device::reference> {};
struct Symbols : On<Device::reference> {};
struct ComputeTypes : On<Device::reference> {};

Texts port_names(const std::vector<Port>& ports) {
  Texts names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

struct Affine {
  Tensor weight;
  Tensor bias;
  PLAIT_FIELDS(weight, bias)
};

Tensor affine_loss(const Affine& layer, const Tensor& x) {
  return sum(contract(x, layer.weight, pixel) + layer.bias);
}

TEST_F(TracedModels, NamesPortsByTheirPathsAndKeepsAxisNames) {
  const Affine layer = {pixels({3, 4}), scalar(1)};
  const Model model = trace(value_and_grad(affine_loss), {.dynamic = {batch}}, layer, rows(1));
  EXPECT_THAT(port_names(model.inputs()), ElementsAre("input0.weight", "input0.bias", "input1"));
  EXPECT_THAT(port_names(model.outputs()),
              ElementsAre("output0", "output1.weight", "output1.bias"));
  EXPECT_THAT(model.inputs()[2].axes, ElementsAre("batch", "pixel"));
  EXPECT_EQ(model.inputs()[2].shape[0].text, "batch");

  const Tensors outputs = call(model, {layer.weight, layer.bias, permute(rows(3), {pixel, batch})});
  EXPECT_THAT(floats(outputs[0]), ElementsAre(36));
  EXPECT_THAT(floats(outputs[1]), ElementsAre(3, 6));
  EXPECT_THAT(outputs[1].axes(), ElementsAre(pixel));
  EXPECT_THAT(error_of([&] { call(model, {layer.weight, layer.bias, layer.weight}); }),
              HasSubstr("input \"input1\" has the axes [batch, pixel], but got [pixel: 2]"));

  const Model named = trace(grad(affine_loss), {.names = {"layer", "x"}}, layer, rows(1));
  EXPECT_THAT(port_names(named.inputs()), ElementsAre("layer.weight", "layer.bias", "x"));
  EXPECT_THAT(port_names(named.outputs()), ElementsAre("weight", "bias"));
}

TEST_F(TracedModels, FreezesCapturedTensorsAndRefusesWhatCannotStandAlone) {
  Tensor scale = pixels({1, 2}) + 1;
  const auto scaled = [&](const Tensor& x) { return x * scale; };
  const Model model = trace(scaled, pixels({0, 0}));
  scale = pixels({0, 0});
  EXPECT_THAT(output_of(model, {pixels({5, 5})}), ElementsAre(10, 15));

  EXPECT_THAT(error_of([&] { trace(scaled, {.dynamic = {batch}}, scale); }),
              HasSubstr("no argument has the dynamic axis \"batch\""));
  EXPECT_THAT(error_of([&] { trace(scaled, {.names = {"a", "b"}}, scale); }),
              HasSubstr("2 names for 1 arguments"));
  const auto outer = [](const Tensor& x) { return call(trace([&] { return x; }), {}); };
  EXPECT_THAT(error_of([&] { jit(outer)(scale); }), HasSubstr("captures a tensor of the jit"));
}

TEST_F(TracedModels, HaveTheirCapturedTensorsAsWeights) {
  const Tensor w = vector_of({2, 3});
  const auto f = [&](const Tensor& x) {
    return until_large([&](const Tensor& y) { return y * w; }, x * w + 1);
  };
  const Model model = trace(f, w);
  ASSERT_EQ(weights(model).size(), 1);
  EXPECT_THAT(weights(model).at("weight0").to_vector<float>(), ElementsAre(2, 3));
  const Tensor y = call(model, {vector_of({1, 0})}, {{"weight0", vector_of({10, 1})}}).at(0);
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(110, 1));
}

TEST_F(TracedModels, TakeTheSymbolOfADynamicAxisForItsExtent) {
  const auto f = [](const Tensor& x) { return x * symbol("pixel"); };
  const Model model = trace(f, {.dynamic = {pixel}}, pixels({0, 0}));
  EXPECT_THAT(output_of(model, {pixels({1, 2, 3})}), ElementsAre(3, 6, 9));
}

TEST_F(Inspection, PrintsAFunctionThatTheVerifierWouldReject) {
  const auto same = [](const Tensor& x) { return x; };
  const Function f(trace(same, scalar(1)));
  const Function other(trace(same, scalar(1)));
  EXPECT_THAT(to_string(f.with_results(other.results())), HasSubstr("%1: f32[] = parameter("));
}

TEST_F(Inspection, GivesProducersConsumersAndWhatANodeKnows) {
  const int line = __LINE__ + 2;
  const auto body = [](const Tensor& x) {
    const Tensor y = exp(x);
    return sum(y * y + y, pixel);
  };
  const Function f(trace(body, {.dynamic = {batch}}, rows(1)));
  ASSERT_THAT(ops_of(f), ElementsAre("exp", "mul", "add", "reduce"));
  const std::vector<Node> nodes = f.nodes();
  const Value y = nodes[0].outputs().at(0);
  EXPECT_EQ(y.producer(), nodes[0]);
  EXPECT_EQ(nodes[0].inputs(), f.parameters());
  EXPECT_THAT(f.consumers(y), ElementsAre(nodes[1], nodes[2]));
  EXPECT_THAT(f.consumers(f.results()[0]), ElementsAre());
  EXPECT_EQ(std::unordered_set<Value>({y, nodes[1].inputs()[0], f.results()[0]}).size(), 2);

  EXPECT_EQ(to_string(y.type()), "f32[batch, 2]");
  EXPECT_EQ(f.parameters()[0].producer().label(), "input0");
  const Location location = nodes[0].location().value_or(Location{});
  EXPECT_THAT(location.file, testing::EndsWith("inspection_test.cpp"));
  EXPECT_EQ(location.line, line);
  EXPECT_EQ(to_string(nodes[0].operation_count()), "2*batch");
  EXPECT_EQ(evaluate(f.operation_count(), {{"batch", 10}}), 80);

  const Attributes attributes = nodes[3].attributes();
  EXPECT_EQ(attributes.get<std::string>("kind"), "add");
  EXPECT_THAT(attributes.get<std::vector<std::int64_t>>("axes"), ElementsAre(1));
  EXPECT_EQ(attributes.get<double>("alpha", 0.5), 0.5);
  EXPECT_EQ(error_of([&] { (void)attributes.get<double>("kind"); }),
            "the attribute \"kind\" is a text, not a real");
  EXPECT_THAT(floats(call(to_model(f.with_results({y})), {zeros({1, 2})})[0]), ElementsAre(1, 1));
}

Model growing_loop() {
  const auto loop = [](const Tensor& x, const Tensor& rate) {
    return until_large([&](const Tensor& y) { return y * rate; }, x);
  };
  return trace(loop, {.dynamic = {pixel}}, pixels({1, 2}), pixels({2, 2}));
}

TEST_F(Inspection, GivesALoopsBodyAndPhis) {
  const Function f(growing_loop());
  const Node loop = node_of(f, "while");
  const Function body = loop.regions().at(0);
  EXPECT_EQ(body.name(), "body");
  EXPECT_THAT(ops_of(body), testing::IsSupersetOf({"mul", "reduce", "less"}));
  EXPECT_THAT(body.symbols(), ElementsAre("pixel"));
  ASSERT_EQ(loop.phis().size(), 2);
  EXPECT_EQ(loop.phis()[0].first.type().dtype, DType::boolean);
  const Phi phi = loop.phis()[1];
  EXPECT_EQ(phi.first, f.parameters()[0]);
  EXPECT_THAT(body.consumers(phi.parameter), ElementsAre(phi.next.producer()));
  EXPECT_EQ(phi.last, f.results()[0]);
  EXPECT_THAT(error_of([&] { (void)f.consumers(phi.next); }),
              HasSubstr("not a value of the function"));
}

TEST_F(Inspection, VerifierRejectsAValueOutsideItsRegionAndATypeThatDoesNotFollow) {
  const Function f(growing_loop());
  const Node loop = node_of(f, "while");
  const Function body = loop.regions().at(0);
  verify(f);
  verify(body);
  EXPECT_THAT(error_of([&] { verify(f.with_results({loop.phis()[1].next})); }),
              HasSubstr("outside its function or region"));
  EXPECT_THAT(error_of([&] { verify(body.with_results(f.parameters())); }),
              HasSubstr("outside its function or region"));
  const Node product = node_of(body, "mul");
  EXPECT_THAT(
      error_of([&] { (void)product.with_inputs({product.inputs()[0], body.parameters()[0]}); }),
      HasSubstr("mul of f32[pixel] and bool[]: dtypes do not mix"));
}

TEST_F(Symbols, AreListedSubstitutedAndEvaluated) {
  const Size area = symbol("width") * (symbol("height") + 1);
  EXPECT_THAT(symbols(area), ElementsAre("height", "width"));
  EXPECT_EQ(substitute(area, {{"height", symbol("width")}, {"width", 2}}), 2 * symbol("width") + 2);
  EXPECT_EQ(evaluate(area, {{"height", 2}, {"width", 5}, {"other", 1}}), 15);
  EXPECT_THAT(error_of([&] { evaluate(area, {{"height", 2}}); }), HasSubstr("a number for width"));

  const auto flat = [](const Tensor& x) { return merge(x, {batch, pixel}, pixel); };
  const Model model = trace(flat, {.dynamic = {batch, pixel}}, rows(1));
  EXPECT_THAT(symbols(model), ElementsAre("batch", "pixel"));
  EXPECT_EQ(substitute(model, {{"batch", 3}, {"pixel", 2}}).outputs()[0].shape[0].size, 6);
  const Model tied = substitute(model, {{"pixel", symbol("batch") + 1}});
  EXPECT_THAT(symbols(tied), ElementsAre("batch"));
  EXPECT_THAT(output_of(tied, {rows(1)}, {}), ElementsAre(1, 2));
  EXPECT_THAT(error_of([&] { output_of(tied, {rows(2)}, {}); }), HasSubstr("input0"));
  EXPECT_THAT(error_of([&] { substitute(model, {{"time", 1}}); }),
              HasSubstr("no symbol \"time\"; it has [batch, pixel]"));
  EXPECT_THAT(error_of([&] { substitute(model, {{"batch", -1}}); }), HasSubstr("cannot be -1"));

  const Model loop = substitute(growing_loop(), {{"pixel", 1}});
  EXPECT_THAT(node_of(loop, "while").regions()[0].symbols(), ElementsAre());
  EXPECT_THAT(output_of(loop, {pixels({1}), pixels({2})}), ElementsAre(128));
}

constexpr Axis image_row{"row"};
constexpr Axis image_column{"column"};
constexpr Axis feature{"feature"};

/// The kernel of the convolution is that of `w`.
Tensors slide(const Tensor& x, const Tensor& w, const Size& dilation, const Size& kernel,
              const Size& padding, const Size& stride) {
  const Axes image = {image_row, image_column};
  const PoolOptions pool = {kernel, stride, padding, {padding, 0}, dilation};
  return {conv(x, w, image, pixel, {stride, padding, {padding, 0}, dilation}),
          max_pool(x, image, pool), average_pool(x, image, pool)};
}

Model symbolic_windows() {
  const auto f = [](const Tensor& x, const Tensor& w) {
    return slide(rename(x, batch, image_row), rename(w, Axis("taps"), image_row), symbol("d"),
                 symbol("k"), symbol("p"), symbol("s"));
  };
  return trace(f, {.dynamic = {batch, Axis("taps")}}, zeros({batch(9), image_column(8), pixel(3)}),
               zeros({Axis("taps")(1), image_column(2), pixel(3), feature(5)}));
}

TEST_F(Symbols, StandForEveryPartOfAWindow) {
  const Model model = symbolic_windows();
  EXPECT_THAT(symbols(model), ElementsAre("batch", "taps", "d", "k", "p", "s"));
  const Window window = node_of(model, "conv").window().value_or(Window{});
  ASSERT_EQ(window.spatial_axes(), 2);
  EXPECT_THAT(window.stride, ElementsAre(symbol("s"), symbol("s")));
  EXPECT_EQ(to_string(window.kernel_volume()), "2*taps");
  const Substitution values = {{"batch", 20}, {"taps", 3}, {"d", 2}, {"p", 1}, {"s", 3}};
  EXPECT_EQ(evaluate(window.output_extent(0), values), 6);
  EXPECT_EQ(evaluate(window.output_extent(1), values), 3);
  EXPECT_EQ(evaluate(window.output_volume(), values), 18);
  EXPECT_EQ(node_of(model, "pool").window().value_or(Window{}).kernel_volume(),
            symbol("k") * symbol("k"));
  EXPECT_THAT(error_of([&] { (void)window.output_extent(2); }), HasSubstr("has no axis 2"));
  EXPECT_THAT(error_of([&] { substitute(model, {{"s", 0}}); }), HasSubstr("the stride"));
}

TEST_F(Symbols, OfATransposedWindowMustBePositiveWhenItRuns) {
  const auto spread = [](const Tensor& x, const Tensor& w, const Size& stride,
                         const Size& dilation) {
    return conv_transpose(x, w, image_row, pixel, {.stride = stride, .dilation = dilation});
  };
  const auto f = [&](const Tensor& x, const Tensor& w) {
    return spread(x, rename(w, batch, image_row), symbol("s"), symbol("d"));
  };
  const Tensor x = varied({image_row(4), pixel(3)});
  const auto weights = [](Axis taps, int k) { return varied({taps(k), pixel(3), feature(2)}); };
  const Model model = trace(f, {.dynamic = {batch}}, x, weights(batch, 2));
  ASSERT_THAT(port_names(model.inputs()), ElementsAre("input0", "input1", "d", "s"));
  const auto number = [](std::int64_t n) { return Array::from<std::int64_t>({n}, {}); };
  for (const Device device : {Device::cpu, Device::reference}) {
    const Executable general = compile(model, {.device = device});
    const auto run = [&](int k, int d, int s) {
      const Array w = k > 0 ? weights(batch, k).to_array() : Array::allocate(DType::f32, {0, 3, 2});
      return general.run({x.to_array(), w, number(d), number(s)}).front().to_vector<float>();
    };
    EXPECT_THAT(run(3, 2, 2), testing::Pointwise(testing::FloatNear(1e-5F),
                                                 floats(spread(x, weights(image_row, 3), 2, 2))));
    EXPECT_THAT(error_of([&] { run(3, 2, 0); }), HasSubstr("conv_transpose: the stride"));
    EXPECT_THAT(error_of([&] { run(3, 0, 2); }), HasSubstr("conv_transpose: the dilation"));
    EXPECT_THAT(error_of([&] { run(0, 2, 2); }), HasSubstr("conv_transpose: the kernel"));
  }
  EXPECT_THAT(error_of([&] { substitute(model, {{"s", 0}}); }), HasSubstr("the stride"));
}

TEST_F(Symbols, OfAWindowAreInputsOfTheCompiledModelUntilTheyAreSubstituted) {
  const Model model = symbolic_windows();
  ASSERT_THAT(port_names(model.inputs()), ElementsAre("input0", "input1", "d", "k", "p", "s"));
  const Executable general = compile(model);
  const auto number = [](std::int64_t n) { return Array::from<std::int64_t>({n}, {}); };
  for (const auto [d, k, p, s] : {std::array{1, 1, 0, 1}, {2, 3, 1, 2}, {1, 2, 1, 3}}) {
    const Tensor x = varied({image_row(9 + k), image_column(8), pixel(3)});
    const Tensor w = varied({image_row(k), image_column(2), pixel(3), feature(5)});
    const Tensors expected = slide(x, w, d, k, p, s);
    const Model fixed = substitute(model, {{"d", d}, {"k", k}, {"s", s}});
    ASSERT_THAT(port_names(fixed.inputs()), ElementsAre("input0", "input1", "p"));
    for (const std::vector<Array>& outputs :
         {general.run({x.to_array(), w.to_array(), number(d), number(k), number(p), number(s)}),
          compile(fixed, {.device = Device::reference})
              .run({x.to_array(), w.to_array(), number(p)})}) {
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(outputs[i].shape(), expected[i].to_array().shape());
        EXPECT_THAT(outputs[i].to_vector<float>(),
                    testing::Pointwise(testing::FloatEq(), floats(expected[i])));
      }
    }
  }
}

Tensor dot(const Tensor& a, const Tensor& b) { return contract(a, b, pixel); }

TEST_F(ComputeTypes, AreFixedEffectiveAndUniform) {
  const Node unset = node_of(trace(dot, pixels({1}), pixels({1})), "contract");
  const auto types = [](const Node& node) {
    return std::array{node.fixed_compute_type(), node.effective_compute_type(),
                      node.uniform_compute_type()};
  };
  constexpr auto none = std::nullopt;
  using enum DType;
  EXPECT_THAT(types(unset), ElementsAre(none, f32, f32));
  EXPECT_THAT(types(unset.with_compute_type(f32)), ElementsAre(f32, f32, f32));
  EXPECT_THAT(types(unset.with_compute_type(f64)), ElementsAre(f64, f64, none));
  EXPECT_EQ(unset.with_compute_type(f64).outputs()[0].type().dtype, f32);
  const Model bytes = trace(dot, zeros({pixel(1)}, u8), zeros({pixel(1)}, i8));
  EXPECT_THAT(types(node_of(bytes, "contract")), ElementsAre(none, i32, none));
  EXPECT_THAT(types(node_of(set_compute_type(f16)(bytes), "contract")),
              ElementsAre(none, i32, none));
  const Node other = unset.inputs()[0].producer();
  EXPECT_THAT(types(other), ElementsAre(none, none, none));
  EXPECT_THAT(error_of([&] { (void)other.with_compute_type(f64); }),
              HasSubstr("has no compute type"));
}

TEST_F(ComputeTypes, AreSetByTensorCodeOrByAPassInEveryRegion) {
  // 257 is the first whole number that bf16 lacks.
  const Tensor x = pixels({257});
  const Tensor one = pixels({1});
  const auto rough = with_compute_type(dot, DType::bf16);
  EXPECT_THAT(floats(rough(x, one)), ElementsAre(256));
  EXPECT_THAT(floats(with_compute_type(rough, DType::f64)(x, one)), ElementsAre(256));

  const CustomOp wrapped = {.name = "dot", .body = [](const Tensors& in, const Attributes&) {
                              return Tensors{dot(in[0], in[1])};
                            }};
  const auto nested = [&](const Tensor& a, const Tensor& b) {
    const Tensor inner =
        cond(sum(a) > 0, [&] { return wrapped({a, b})[0]; }, [&] { return sum(a); });
    return inner + dot(a, b);
  };
  const Model model = trace(nested, x, one);
  const Pass narrow = set_compute_type(DType::bf16);
  EXPECT_THAT(output_of(model, {x, one}, {.passes = {narrow}}), ElementsAre(512));
  EXPECT_THAT(output_of(set_compute_type(std::nullopt)(narrow(model)), {x, one}), ElementsAre(514));
  const Node outer = node_of(model, "contract");
  const Pass just_one =
      set_compute_type(DType::bf16, [&](const Node& node) { return node == outer; });
  EXPECT_THAT(output_of(just_one(model), {x, one}), ElementsAre(513));
}

TEST_F(ComputeTypes, ReachTheProductsOfAnAttentionAndOfItsGradient) {
  // With one key, the result is its value.
  const auto attend = [](const Tensor& v) { return attention(v, v, v); };
  const Tensor x = Tensor::from<float>({257}, {1, 1});
  EXPECT_THAT(floats(attend(x)), ElementsAre(257));
  EXPECT_THAT(floats(with_compute_type(attend, DType::bf16)(x)), ElementsAre(256));

  const Model slope = trace(grad([&](const Tensor& v) { return sum(attend(v)) * 257; }), x);
  EXPECT_THAT(output_of(slope, {x}), ElementsAre(257));
  EXPECT_THAT(output_of(set_compute_type(DType::bf16)(slope), {x}), ElementsAre(256));
  // The dtype that it computes in anyway leaves it whole.
  EXPECT_THAT(ops_of(set_compute_type(DType::f32)(slope)), testing::ContainerEq(ops_of(slope)));
}

}  // namespace
}  // namespace plait::graph_test
