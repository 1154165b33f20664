// Which kernels a GPU gets, and those of its schedules that only large sizes reach.

#include <gmock/gmock.h>

#include <numeric>

#include "ir/control/control.hpp"
#include "ops/attention.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "support/gpu.hpp"
#include "support/op_cases/op_cases.hpp"
#include "support/op_cases/quantized_cases.hpp"

namespace plait::test {
namespace {

using namespace ir;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Sums of these are exact in any order.
const Fill small_whole = integers(-2, 2);

std::vector<std::string> kernels_of(const Trial& trial, const Variant& variant) {
  const loop::Program program = driver::lower(trial.function, variant.options);
  std::vector<std::string> names;
  for (const loop::Instruction& instruction : program.host.body) {
    const auto* launch = std::get_if<loop::Launch>(&instruction.operation);
    if (launch != nullptr) names.push_back(program.routines[launch->routine].name);
  }
  return names;
}

std::string source_of(const Trial& trial, const Variant& variant) {
  const std::string text =
      driver::code_text(driver::lower(trial.function, variant.options), variant.options.target);
  return text.substr(text.find("\nKERNEL("));
}

Variant with_blas(bool has_blas) {
  Variant variant = for_large_gpu();
  variant.options.target.gpu->has_blas = has_blas;
  return variant;
}

void expect_few_arguments(const Trial& trial) {
  Variant variant = for_gpu();
  for (const bool fuse : {true, false}) {
    variant.options.fuse = fuse;
    for (const loop::Routine& kernel : driver::lower(trial.function, variant.options).routines) {
      EXPECT_LE(16 * (kernel.buffers.size() + 1) + 8 * kernel.integers.size(), 1024);
    }
  }
  Comparison(trial).expect_agreement(for_gpu());
}

/// A function of an input whose first extent is likely to be 1, as in an ONNX model.
Trial of_batch(const Shape& rest, const std::function<Value(const Value&)>& f) {
  const Symbol n = Symbol::extent("n", 1);
  const Value x = parameter("x", {DType::f32, joined({n}, rest)});
  return {{{x}, {f(x)}}, {small_whole}, {{}}, {{{n, 0}}, {{n, 1}}, {{n, 300}}}};
}

Trial dense_layer(const Sizes& sizes) {
  TrialBuilder t = TrialBuilder::fixed(sizes);
  const Value x = t.input(DType::f32, {t.size(0), t.size(1)}, small_whole);
  const Value w = t.weights(DType::f32, {t.size(1), t.size(2)}, small_whole);
  t.result(ops::relu(matmul(x, w) + t.weights(DType::f32, {t.size(2)}, small_whole)));
  return t.finish();
}

TEST(GpuKernels, SoftmaxAndLayerNormAreOneKernelEach) {
  TrialBuilder t = TrialBuilder::symbolic({{3, 1000}});
  const Value x = t.input(DType::f32, {t.size(0), t.size(1)});
  t.result(ops::softmax(x, {1}));
  t.result(ops::standardize(t.input(DType::f32, {t.size(0), 384}), {1}, 1e-5) *
           t.weights(DType::f32, {384}));
  const Trial trial = t.finish();
  EXPECT_THAT(kernels_of(trial, for_large_gpu()), ElementsAre("rows", "rows"));
  EXPECT_THAT(source_of(trial, for_large_gpu()),
              testing::AllOf(HasSubstr("LOCAL("), HasSubstr("load4(")));
}

TEST(GpuKernels, AProductHasItsEpilogue) {
  EXPECT_THAT(kernels_of(dense_layer({100, 64, 96}), with_blas(false)), ElementsAre("product"));
}

/// What the device holds between calls.
std::int64_t weight_bytes(const Trial& trial) {
  std::int64_t bytes = 0;
  const Function prepared = driver::optimized_graph(trial.function, for_gpu().options);
  for (const NodePtr& node : prepared.nodes()) {
    const auto* weights = node->as<Constant>();
    if (weights != nullptr) bytes += static_cast<std::int64_t>(weights->value.bytes());
  }
  return bytes;
}

TEST(GpuKernels, AProductWidensItsWeightsAsItLoadsThem) {
  constexpr std::int64_t count = std::int64_t{520} * 72;
  const auto expect_narrow = [](int bits, const std::function<Value(TrialBuilder&)>& weights) {
    TrialBuilder t = TrialBuilder::symbolic({{9}, {1}});
    const Value w = weights(t);
    t.result(matmul(t.input(DType::f32, {t.size(0), 72}, small_whole), permute(w, {1, 0})));
    const Trial trial = t.finish();
    EXPECT_THAT(kernels_of(trial, with_blas(true)), ElementsAre("product"));
    // A block of 16 has a scale and a zero point too.
    EXPECT_THAT(weight_bytes(trial),
                testing::AllOf(testing::Ge(count * bits / 8), testing::Lt(count * (bits + 5) / 8)));
    Comparison(trial).expect_agreement(for_gpu());
  };
  for (const char* name : {"u4", "i8"}) {
    const WeightFormat& format = *find_weight_format(name);
    expect_narrow(format.bits, [&](TrialBuilder& t) {
      return quantized_weights(t, format, {520, 72}, {16, 1, DType::f16, DType::u8});
    });
  }
  for (const DType dtype : {DType::f16, DType::bf16}) {
    expect_narrow(16, [&](TrialBuilder& t) {
      return cast(t.weights(dtype, {520, 72}, small_whole), DType::f32);
    });
  }
}

TEST(GpuKernels, NarrowFloatsAreWidenedForTheLibraryOnlyIfTheRowsAreMany) {
  const auto kernels_for = [](std::int64_t rows) {
    TrialBuilder t = TrialBuilder::fixed({rows});
    const Value w = cast(t.weights(DType::f16, {72, 520}), DType::f32);
    t.result(matmul(t.input(DType::f32, {rows, 72}), w));
    const Trial trial = t.finish();
    EXPECT_EQ(weight_bytes(trial), 2 * 72 * 520);
    return kernels_of(trial, with_blas(true));
  };
  EXPECT_THAT(kernels_for(128), ElementsAre("product"));
  EXPECT_THAT(kernels_for(256), ElementsAre("map", "blas"));
}

/// Eight heads of queries on two of keys.
Trial causal_attention(const Sizes& sizes) {
  TrialBuilder t = TrialBuilder::fixed(sizes);
  const auto heads = [&](int count, int length) {
    return t.input(DType::f32, {1, count, t.size(length), t.size(2)}, reals(-1, 1));
  };
  const Value q = heads(8, 0);
  const Value k = heads(2, 1);
  const ops::AttentionSettings settings = {.causal_offset = t.size(1) - t.size(0)};
  t.result(ops::GroupedAttention(q, k, heads(2, 1), settings).result(), {.absolute = 5e-6});
  return t.finish();
}

TEST(GpuKernels, AttentionSharesOutItsKeysOnlyForFewQueries) {
  EXPECT_THAT(kernels_of(causal_attention({1024, 1024, 64}), for_large_gpu()),
              ElementsAre("attention"));
  const Trial decoding = causal_attention({1, 700, 136});
  EXPECT_THAT(kernels_of(decoding, for_large_gpu()),
              ElementsAre("attention_parts", "attention_merge"));
  Comparison(decoding).expect_agreement(for_large_gpu());
}

TEST(GpuKernels, AttentionFitsTheLocalMemoryOfEveryGpu) {
  const Trial trial = causal_attention({1024, 1024, 512});
  for (const loop::Routine& kernel :
       driver::lower(trial.function, for_large_gpu().options).routines) {
    std::int64_t bytes = 0;
    for (const loop::Instruction& instruction : kernel.body) {
      if (const auto* local = std::get_if<loop::Local>(&instruction.operation)) {
        bytes += local->elements * static_cast<std::int64_t>(byte_size(local->buffer.dtype));
      }
    }
    EXPECT_THAT(bytes, testing::AllOf(testing::Gt(0), testing::Le(32 << 10)));
  }
}

TEST(GpuKernels, AttentionStoresNoScores) {
  constexpr std::int64_t length = 1500;
  const Value x = parameter("x", {DType::f32, {2, length, 4}});
  const Value y = matmul(ops::softmax(matmul(x, permute(x, {0, 2, 1})), {2}), x);
  const Array ones = Array::from(std::vector(8 * length, 1.0F), {2, length, 4});
  const driver::CompiledFunction compiled({{x}, {y}}, for_gpu().options);
  EXPECT_LT(compiled.profile({ones}).workspace_bytes, length * length);
  EXPECT_THAT(compiled.run({ones})[0].to_vector<float>(), testing::Each(testing::FloatEq(1)));
}

TEST(GpuKernels, AConvolutionCopiesNeitherPatchesNorPadding) {
  TrialBuilder t = TrialBuilder::symbolic({{2, 9}});
  const Value x = t.input(DType::f32, {t.size(0), t.size(1), t.size(1), 8});
  const WindowAxis same = {3, 1, 1, 1};
  t.result(ops::relu(make(Conv{{same, same}}, {x, t.weights(DType::f32, {3, 3, 8, 16})})));
  EXPECT_THAT(kernels_of(t.finish(), for_large_gpu()), ElementsAre("product"));
}

TEST(GpuKernels, TheTwoDialectsDifferOnlyInTheirPreludes) {
  Variant opencl = with_blas(false);
  Variant cuda = opencl;
  opencl.options.target.gpu->device = Device::opencl;
  cuda.options.target.gpu->device = Device::cuda;
  const Trial trial = dense_layer({100, 64, 96});
  EXPECT_EQ(source_of(trial, opencl), source_of(trial, cuda));
}

TEST(GpuKernels, FewTilesShareOutTheirDepth) {
  const Trial trial = dense_layer({33, 3000, 70});
  EXPECT_THAT(kernels_of(trial, with_blas(false)), ElementsAre("product", "epilogue"));
  Comparison(trial).expect_agreement(with_blas(false));
}

TEST(GpuKernels, ManyTilesAreLarger) {
  Variant variant = with_blas(false);
  variant.options.target.gpu->compute_units = 2;
  for (const int columns : {130, 101}) {
    const Trial trial = dense_layer({261, 37, columns});
    EXPECT_THAT(source_of(trial, variant), HasSubstr(", 2112)")) << "local memory for 128 rows";
    Comparison(trial).expect_agreement(variant);
  }
}

TEST(GpuKernels, TheLibraryTakesOnlyLargePlainProducts) {
  EXPECT_THAT(kernels_of(dense_layer({128, 384, 256}), with_blas(true)),
              ElementsAre("blas", "epilogue"));
  EXPECT_THAT(kernels_of(dense_layer({32, 64, 32}), with_blas(true)), Not(Contains("blas")));

  const auto kernels_for = [](const std::function<Value(const Value&)>& left) {
    TrialBuilder t = TrialBuilder::fixed({256});
    t.result(matmul(left(t.input(DType::f32, {256, 256})), t.input(DType::f32, {256, 256})));
    return kernels_of(t.finish(), with_blas(true));
  };
  EXPECT_THAT(kernels_for([](const Value& x) { return permute(x, {1, 0}); }), ElementsAre("blas"));
  EXPECT_THAT(kernels_for([](const Value& x) { return flip(x, 0); }), Not(Contains("blas")));
}

TEST(GpuKernels, LargeProductsMatchInEveryLayout) {
  TrialBuilder t = TrialBuilder::symbolic({{3, 70}, {1, 1}, {0, 5}, {2, 0}});
  const Expr batch = t.size(0);
  const Expr n = t.size(1);
  const auto input = [&](const Shape& shape) { return t.input(DType::f32, shape, small_whole); };
  const auto turned = [](const Value& x) { return move_axis(x, x.rank() - 1, x.rank() - 2); };
  const Value x = input({batch, n, 48});
  t.result(matmul(x, input({48, 40})));
  t.result(ops::relu(matmul(x, turned(input({batch, 36, 48})))));
  t.result(matmul(turned(x), x));
  t.result(matmul(slice(x, 2, 3, 40), slice(input({44, 50}), 0, 2, 40)));
  t.result(concat({matmul(input({batch * n, 48}), input({48, 32})), input({2, 32})}, 0));
  const Trial trial = t.finish();
  EXPECT_EQ(std::ranges::count(kernels_of(trial, with_blas(true)), "blas"), 5);
  Comparison(trial).expect_agreement(for_gpu());
}

TEST(GpuKernels, ALongReductionToFewResultsGoesInTwoStages) {
  for (const Shape& shape : {Shape{100'003}, Shape{5000, 3}}) {
    TrialBuilder t = TrialBuilder::fixed({1});
    t.result(reduce(BinaryOp::add, t.input(DType::f32, shape, small_whole), {0}));
    const Trial trial = t.finish();
    EXPECT_THAT(kernels_of(trial, for_large_gpu()), ElementsAre("rows", "rows"));
    Comparison(trial).expect_agreement(for_large_gpu());
  }
}

TEST(GpuKernels, TeamsSortAndCumulateLongLines) {
  TrialBuilder t = TrialBuilder::symbolic({{2, 3001}, {5, 257}, {1, 1}});
  const Value x = t.input(DType::f32, {t.size(0), t.size(1)}, integers(-500, 500));
  t.result(make(Sort{1, t.size(1), true}, {x}));
  t.result(cumulate(BinaryOp::add, x, 1, true));
  t.result(cumulate(BinaryOp::max, x, 1));
  Comparison(t.finish()).expect_agreement(for_large_gpu());
}

TEST(GpuKernels, NoKernelTakesMoreArgumentsThanOpenClPromises) {
  TrialBuilder t = TrialBuilder::symbolic({{5}});
  std::vector<Value> parts(300);
  for (Value& part : parts) part = t.input(DType::i32, {t.size(0)}, small_whole);
  t.result(concat(parts, 0));
  t.result(std::accumulate(parts.begin() + 1, parts.begin() + 120, parts[0]));
  expect_few_arguments(t.finish());
}

TEST(GpuKernels, NorDoesALoopOverManySingleElements) {
  TrialBuilder t = TrialBuilder::symbolic({{5}});
  std::vector<Value> terms(70);
  for (Value& term : terms) term = t.input(DType::i32, {}, small_whole);
  const auto step = [&](const std::vector<Value>& x, Effects&) {
    return std::vector{std::accumulate(terms.begin(), terms.end(), x[0] * x[1])};
  };
  t.result(scan({terms[0]}, {{t.input(DType::i32, {t.size(0)}, small_whole)}, t.size(0)}, step,
                t.effects())[0]);
  expect_few_arguments(t.finish());
}

TEST(GpuKernels, ABatchMayBeLarge) {
  for (const Shape& rest : {Shape{}, Shape{3}}) {
    const Trial sum = of_batch(rest, [](const Value& x) { return reduce(BinaryOp::add, x, {0}); });
    EXPECT_THAT(kernels_of(sum, for_large_gpu()), ElementsAre("rows", "rows"));
    Comparison(sum).expect_agreement(for_large_gpu());
  }
  const Trial many_results = of_batch(
      {5000}, [](const Value& x) { return reduce(BinaryOp::max, permute(x, {1, 0}), {1}); });
  EXPECT_THAT(kernels_of(many_results, for_large_gpu()), ElementsAre("rows"));

  const auto layer = [](std::int64_t width) {
    const Value w = constant(Array::from(std::vector<float>(width * width, 2), {width, width}));
    return of_batch({width}, [&](const Value& x) { return matmul(x, w); });
  };
  EXPECT_THAT(kernels_of(layer(512), with_blas(true)), ElementsAre("blas"));
  EXPECT_THAT(kernels_of(layer(32), with_blas(true)), Not(Contains("blas")));
}

TEST(GpuKernels, ALongDepthNeitherDriftsNorNeedsScratch) {
  constexpr std::int64_t depth = 50'000;
  Variant variant = with_blas(false);
  variant.options.target.gpu->compute_units = 1;
  const Value x = parameter("x", {DType::f32, {2, 9, depth}});
  const Trial trial = {{{x}, {matmul(x, permute(x, {0, 2, 1}))}}};
  EXPECT_THAT(kernels_of(trial, variant), ElementsAre("product"));
  const Array tenths = Array::from(std::vector(18 * depth, 0.1F), {2, 9, depth});
  EXPECT_THAT(
      driver::CompiledFunction(trial.function, variant.options).run({tenths})[0].to_vector<float>(),
      testing::Each(testing::FloatNear(500, 0.01)));
}

TEST(GpuOpenCl, SchedulesAgainForTheGroupsThatAKernelAllows) {
  const Value x = parameter("x", {DType::f32, {3}});
  driver::Options options = driver::options_of({.device = Device::opencl, .cache = false});
  options.target.gpu->group_size = 1 << 14;
  const driver::CompiledFunction doubled({{x}, {x + x}}, options);
  EXPECT_THAT(doubled.run({Array::from<float>({1, 2, 3}, {3})})[0].to_vector<float>(),
              ElementsAre(2, 4, 6));
}

}  // namespace
}  // namespace plait::test
