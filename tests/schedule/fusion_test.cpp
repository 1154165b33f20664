// What becomes one kernel, and where results and temporaries are put.

#include <gmock/gmock.h>
#include <plait/error.hpp>

#include "driver/run/compiled_function.hpp"
#include "ir/build.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "reference/interpreter.hpp"
#include "schedule/plan/memory_plan.hpp"
#include "support/samples.hpp"

namespace plait::test {
namespace {

using ir::Value;
using testing::ElementsAre;
using testing::SizeIs;

struct Fusion : testing::Test {
  Value input(ir::Shape shape, DType dtype = DType::f32) {
    return parameters.emplace_back(ir::parameter("", {dtype, std::move(shape)}));
  }

  Value weights(const std::vector<std::int64_t>& shape) {
    return ir::constant(sample(DType::f32, shape, {}, random));
  }

  std::vector<std::string> kernels(std::vector<Value> results,
                                   std::vector<driver::InPlace> in_place = {}) {
    const ir::Function prepared = driver::optimized_graph({parameters, std::move(results)});
    std::vector<std::string> names;
    for (const auto& site :
         schedule::schedule(prepared, {avx2_target(), true, std::move(in_place)}).sites) {
      names.push_back(site.name);
    }
    return names;
  }

  /// Result `i` overwrites argument `i`, and must be what the interpreter gives.
  void expect_right_in_place(const std::vector<Value>& results) {
    const ir::Function function(parameters, results);
    std::vector<Array> arguments;
    arguments.reserve(parameters.size());
    for (const Value& x : parameters) {
      arguments.push_back(
          sample(x.dtype(), ir::static_extents(x.shape()).value(), integers(0, 3), random));
    }
    const std::vector<Array> expected = reference::interpret(function, arguments);
    driver::Options options;
    options.in_place.reserve(results.size());
    for (int i = 0; i < std::ssize(results); ++i) options.in_place.push_back({i, i});
    const std::vector<Array> actual = driver::CompiledFunction(function, options).run(arguments, 2);
    for (std::size_t i = 0; i < results.size(); ++i) {
      EXPECT_EQ(actual[i].data(), arguments[i].data());
      EXPECT_EQ(difference(actual[i], expected[i], {}), "") << to_string(function);
    }
  }

  const ir::Symbol n = ir::Symbol::extent("n");
  std::vector<Value> parameters;
  Random random{1};
};

TEST_F(Fusion, ConvolutionWithBiasResidualAndReluIsOneKernel) {
  const Value image = input({n, 8, 8, 16});
  const Value conv = ir::make(ir::Conv{ir::Window(2)}, {image, weights({1, 1, 16, 16})});
  EXPECT_THAT(kernels({ops::relu(conv + weights({16}) + image)}), ElementsAre("conv+add+max"));
}

TEST_F(Fusion, ATransposedTableThatRowsShareIsPutInOrderOnce) {
  const auto kernels_for = [](std::int64_t heads) {
    const Value angles = ir::parameter("", {DType::f32, {1, 64, 100}});
    const Value x = ir::parameter("", {DType::f32, {100, heads, 64}});
    const Value y = x * permute(unary(UnaryOp::cos, angles), {2, 0, 1});
    std::vector<std::string> names;
    for (const auto& site : schedule::schedule({{angles, x}, {y}}, {avx2_target()}).sites) {
      names.push_back(site.name);
    }
    return names;
  };
  EXPECT_THAT(kernels_for(9), ElementsAre("cos+permute", "mul"));
  EXPECT_THAT(kernels_for(1), ElementsAre("cos+mul"));
}

TEST_F(Fusion, ATableIsTransposedBeforeItIsBroadcastOverMergedRows) {
  const Value cosines = broadcast_to(unary(UnaryOp::cos, input({1, 64, 100})), {9, 64, 100});
  const Value y = input({100, 9, 64}) * permute(cosines, {2, 0, 1});
  EXPECT_THAT(kernels({reshape(y, {100, 576}) + input({100, 576})}),
              ElementsAre("cos+permute", "mul+add"));
}

TEST_F(Fusion, ATableWhoseRowsStayRowsIsReadWhereItLies) {
  const Value table = broadcast_to(input({1, 100, 64}), {9, 100, 64});
  EXPECT_THAT(kernels({input({100, 9, 64}) * permute(table, {1, 0, 2})}), ElementsAre("mul"));
}

TEST_F(Fusion, AnActivationThatUsesItsInputTwiceIsAnEpilogue) {
  const Value sums = ir::matmul(input({n, 16}), weights({16, 32}));
  const Value active = ops::silu(sums, 1);
  const Value total = ir::reduce(BinaryOp::add, active, {0}) + input({3, 1, 32});
  EXPECT_THAT(kernels({active * total}), testing::Contains("contract+neg+exp+add+div"));
}

TEST_F(Fusion, AScaleFromDataLeavesAProductItsEpilogue) {
  const Value x = input({64, 32});
  const Value scale = reduce(BinaryOp::max, input({64}), {0}) * input({});
  EXPECT_THAT(kernels({matmul(x, weights({32, 48})) * scale}),
              ElementsAre("reduce+mul", "contract+mul"));
}

TEST_F(Fusion, OfTwoProductsThatMeetOneIsStoredAsItsCodes) {
  const Value x = input({64, 32});
  const auto layer = [&] {
    return cast(cast(matmul(x, weights({32, 48})), DType::u8), DType::f32);
  };
  const Value first = layer();
  EXPECT_THAT(kernels({first + layer()}), ElementsAre("contract+cast", testing::HasSubstr("add")));
}

TEST_F(Fusion, SoftmaxAndNormsAreOneKernelOverAnyAxes) {
  const Value x = input({n, 12, 20});
  for (const ir::AxisList& axes : {ir::AxisList{2}, {1}, {1, 2}}) {
    EXPECT_THAT(kernels({ops::softmax(x * weights({20}), axes)}), SizeIs(1));
    EXPECT_THAT(kernels({ops::standardize(x + x, axes, 1e-5) * weights({20})}), SizeIs(1));
  }
}

TEST_F(Fusion, AProductReadsItsLeftOperandThroughViews) {
  const Value x = ir::slice(ir::permute(input({24, n}), {1, 0}), 1, 4, 10, 2);
  EXPECT_THAT(kernels({ir::matmul(x, weights({10, 32}))}), ElementsAre("contract"));
}

TEST_F(Fusion, AValueThatIsBroadcastIsComputedOnce) {
  EXPECT_THAT(kernels({input({n, 32}) * ir::unary(UnaryOp::exp, input({32}))}),
              ElementsAre("exp", "mul"));
}

TEST_F(Fusion, AValueThatIsNeededLaterIsStoredOnTheWay) {
  const Value sum = ir::matmul(input({n, 8}), weights({8, 32})) + weights({32});
  EXPECT_THAT(kernels({sum, ops::relu(sum)}), ElementsAre("contract+add+max"));
}

TEST_F(Fusion, AValueThatIsReadInPartIsNotStoredOnTheWay) {
  const Value all = ir::unary(UnaryOp::exp, input({8}));
  EXPECT_THAT(kernels({all, -ir::slice(all, 0, 0, 4)}), ElementsAre("exp", "neg"));
}

TEST_F(Fusion, AnOptimizersUpdateIsOneKernelInPlace) {
  const Value w = input({5, 7});
  const Value velocity = input({5, 7});
  const Value next = velocity + velocity + ir::reduce(BinaryOp::add, input({3, 5, 7}), {0});
  EXPECT_THAT(kernels({w - next, next}, {{0, 0}, {1, 1}}), ElementsAre("reduce", "add+sub"));
  expect_right_in_place({w - next, next});
}

TEST_F(Fusion, AResultIsComputedAsSoonAsWhatItReadsIsThere) {
  const Value hidden = ir::matmul(input({n, 16}), weights({16, 16}));
  const Value deeper = ir::matmul(ir::matmul(hidden, weights({16, 16})), weights({16, 16}));
  EXPECT_THAT(kernels({deeper, ir::reduce(BinaryOp::add, hidden, {0})}),
              ElementsAre("contract", "reduce", "contract", "contract"));
}

TEST_F(Fusion, ResultsInPlaceNeverSpoilWhatIsStillToBeRead) {
  const Value a = input({19, 19});
  const Value b = input({19, 19});
  expect_right_in_place({b, a});
  expect_right_in_place({a, a});
  expect_right_in_place({a + b, a - b});
  expect_right_in_place({a + ir::permute(a, {1, 0}), b});
  expect_right_in_place({ir::matmul(a, b), ir::matmul(b, a) + b});
  expect_right_in_place({-b, -b + a});
  expect_right_in_place({a - ir::reduce(BinaryOp::max, a, {0}, true), -a});
  expect_right_in_place({ir::slice(a, 0, 18, 19, -1), ir::full({19, 19}, traits(DType::f32).one)});
}

TEST_F(Fusion, AFailedCallLeavesResultsInPlaceAsTheyWere) {
  const Value state = input({2});
  const Value table = input({2});
  const Value indices = input({2}, DType::i32);
  const ir::Function step(parameters, {state + state, ir::take(table, indices, 0)});
  const driver::CompiledFunction compiled(step, {.in_place = {{0, 0}, {1, 1}}});
  const std::vector arguments = {Array::from<float>({1, 2}, {2}), Array::from<float>({3, 4}, {2}),
                                 Array::from<int>({1, 7}, {2})};
  EXPECT_THROW(static_cast<void>(compiled.run(arguments)), Error);
  EXPECT_THAT(arguments[0].to_vector<float>(), ElementsAre(1, 2));
  EXPECT_THAT(arguments[1].to_vector<float>(), ElementsAre(3, 4));
}

TEST_F(Fusion, ASizeThatWouldOverflowIsRefused) {
  const Value empty = input({n, 0});
  const driver::CompiledFunction compiled({{empty}, {ir::full({n, n}, traits(DType::f32).one)}});
  EXPECT_THAT(
      [&] { return compiled.run({Array::allocate(DType::f32, {std::int64_t{1} << 32, 0})}); },
      testing::ThrowsMessage<Error>(testing::HasSubstr("too large")));
}

TEST_F(Fusion, TemporariesAreReusedAfterAnExtentFromData) {
  const Value count = input({}, DType::i64);
  Value x = ir::broadcast_to(ir::cast(count, DType::f32), {n, 16});
  for (int layer = 0; layer < 20; ++layer) x = ir::matmul(x, weights({16, 16}));
  const driver::CompiledFunction compiled(
      {parameters, {x}, {.binders = {ir::make_node(ir::ToExtent{n}, {count})}}});
  constexpr std::int64_t rows = 1000;
  EXPECT_LT(compiled.profile({Array::from<std::int64_t>({rows}, {})}).workspace_bytes,
            4 * rows * 16 * sizeof(float));
}

TEST_F(Fusion, NestedConcatsDoNotAllFuse) {
  Value grown = input({n, 3});
  for (int i = 0; i < 20; ++i) grown = ir::concat({-grown, parameters[0]}, 1);
  EXPECT_THAT(kernels({grown}), testing::Contains("concat+neg").Times(4));
}

TEST_F(Fusion, AWideConcatFindsEachPiece) {
  std::vector<Value> pieces;
  pieces.reserve(23);
  for (int i = 0; i < 23; ++i) {
    pieces.push_back(i % 7 == 3 ? input({2, n}) : -input({2, i % 5 * i % 11}));
  }
  const ir::Function function(parameters, {ir::concat(pieces, 1)});
  const driver::CompiledFunction compiled(function);
  for (const std::int64_t size : {0, 1, 19}) {
    std::vector<Array> arguments;
    arguments.reserve(parameters.size());
    for (const Value& x : parameters) {
      arguments.push_back(
          sample(DType::f32, {2, x.shape()[1].constant().value_or(size)}, {}, random));
    }
    EXPECT_EQ(
        difference(compiled.run(arguments)[0], reference::interpret(function, arguments)[0], {}),
        "");
  }
}

TEST_F(Fusion, TheSumOfALargeWindowDoesNotDrift) {
  const Value x = input({1, 160'000, 1});
  const driver::CompiledFunction compiled(
      {{x}, {ir::make(ir::Pool{BinaryOp::add, {{.kernel = 160'000}}}, {x})}});
  const Array tenths = Array::from(std::vector(160'000, 0.1F), {1, 160'000, 1});
  EXPECT_FLOAT_EQ(compiled.run({tenths})[0].to_vector<float>()[0], 16'000);
}

TEST_F(Fusion, TemporariesShareMemoryOnlyIfTheyAreNeverLiveTogether) {
  const auto plan = schedule::plan_memory({{n * 64, 0, 1}, {64, 1, 2}, {n * 128, 2, 3}});
  EXPECT_THAT(plan.slots, ElementsAre(0, 1, 0));
  EXPECT_THAT(plan.slot_bytes, ElementsAre(n * 128, 64));
}

}  // namespace
}  // namespace plait::test
