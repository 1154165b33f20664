// Random stacks of real layers against the interpreter, under default options. They are large
// enough for what the small random graphs never reach: whole tiles with tails, several blocks of
// the depth, Winograd's method, fused attention, quantized weights and many threads.

#include <gtest/gtest.h>

#include <cmath>

#include "ir/windows.hpp"
#include "ops/attention.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/convolution.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/quantization.hpp"
#include "support/comparison.hpp"
#include "support/op_cases/quantized_cases.hpp"
#include "support/random_graph.hpp"

namespace plait::test {
namespace {

class RandomLayers : public testing::TestWithParam<int> {
 protected:
  using Value = ir::Value;

  std::int64_t from(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random_() % (most - least + 1));
  }

  /// Mostly a whole number of vectors, as in real models.
  std::int64_t width(std::int64_t least, std::int64_t most) {
    const std::int64_t any = from(least, most);
    return from(0, 2) == 0 ? any : (any + 15) / 16 * 16;
  }

  /// Two runs, at sizes that are fixed for a quarter of the seeds.
  TrialBuilder start(const Sizes& first, const Sizes& second) {
    return from(0, 3) == 0 ? TrialBuilder::fixed(first) : TrialBuilder::symbolic({first, second});
  }

  Fill data() { return from(0, 2) == 0 ? Fill{Fill::Kind::holed, -1, 1} : reals(-1, 1); }

  /// Stored, narrow or given, and scaled so that a sum of `terms` stays near 1.
  Value weights(TrialBuilder& t, const ir::Shape& shape, std::int64_t terms) {
    const Value scale = ir::scalar(DType::f32, 1 / std::sqrt(static_cast<double>(terms)));
    switch (from(0, 4)) {
      case 0: return t.input(DType::f32, shape, reals(-1, 1)) * scale;
      case 1: return cast(t.weights(DType::f16, shape, reals(-1, 1)), DType::f32);
      case 2:
        return ops::dequantize(t.weights(DType::i8, shape, integers(-3, 3)), scale,
                               ir::scalar(DType::i8, 0), DType::f32);
      default: return t.weights(DType::f32, shape, reals(-1, 1)) * scale;
    }
  }

  Value with_epilogue(TrialBuilder& t, Value y, const Value& x) {
    if (from(0, 1) == 0) y = y + t.weights(DType::f32, {y.shape().back()}, reals(-1, 1));
    if (y.shape() == x.shape()) y = y + x;
    return from(0, 1) == 0 ? ops::relu(y) : y;
  }

  Value convolution(TrialBuilder& t, const Value& x) {
    const std::int64_t channels = x.shape().back().offset();
    const std::int64_t kind = from(0, 5);
    const std::int64_t groups = kind == 0 ? channels : 1;
    const std::int64_t features = kind < 3 ? channels : width(32, 70);
    const std::int64_t kernel = kind == 3 ? 1 : 3;
    const ir::WindowAxis axis = {
        .kernel = kernel, .stride = kind == 4 ? 2 : 1, .before = kernel / 2, .after = kernel / 2};
    const Value w = weights(t, {kernel, kernel, channels / groups, features},
                            kernel * kernel * channels / groups);
    return with_epilogue(t, ir::make(ir::Conv{{axis, axis}, groups}, {x, w}), x);
  }

  Value linear(TrialBuilder& t, const Value& x, std::int64_t features) {
    const std::int64_t depth = x.shape().back().offset();
    return from(0, 1) == 0 ? matmul(x, weights(t, {depth, features}, depth))
                           : matmul(x, permute(weights(t, {features, depth}, depth), {1, 0}));
  }

  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[from(0, std::ssize(choices) - 1)];
  }

  /// A product by weights of any format. Most are stored as [N, K], with blocks along K.
  Value quantized_linear(TrialBuilder& t, const Value& x, int activation_bits) {
    const auto formats = ir::weight_formats();
    const ir::WeightFormat& format = formats[(GetParam() + layers_++) % formats.size()];
    const std::int64_t k = x.shape().back().offset();
    const std::int64_t n = width(40, 280);
    const bool is_transposed = from(0, 3) > 0;
    const bool has_blocks_along_k = activation_bits > 0 || from(0, 3) > 0;
    const ScaleBlocks blocks = {
        one_of<std::int64_t>({16, 32, 32, 64, 128, 256, 24, k}),
        is_transposed == has_blocks_along_k ? 1 : 0,
        one_of<DType>({DType::f32, DType::f16, DType::bf16}),
        one_of<std::optional<DType>>({std::nullopt, std::nullopt, DType::u8, DType::f16}),
        activation_bits};
    if (!is_transposed) return matmul(x, quantized_weights(t, format, {k, n}, blocks));
    return matmul(x, permute(quantized_weights(t, format, {n, k}, blocks), {1, 0}));
  }

  void expect_agreement(TrialBuilder& t, const Value& result) {
    t.result(result, {.of_largest = 1e-4});
    std::vector<Variant> variants = ir::joined({for_host()}, for_other_targets());
    Variant& variant = variants[GetParam() % variants.size()];
    variant.options.precise = false;
    variant.most_threads = static_cast<int>(from(3, 17));
    Comparison(t.finish()).expect_agreement(variant);
  }

 private:
  Random random_{static_cast<std::uint64_t>(GetParam())};
  int layers_ = 0;
};

TEST_P(RandomLayers, OfAConvolutionalNetworkMatchTheInterpreter) {
  TrialBuilder t = start({from(1, 2), from(7, 14), from(7, 14)}, {1, from(1, 6), from(1, 20)});
  Value x = t.input(DType::f32, {t.size(0), t.size(1), t.size(2), width(32, 50)}, data());
  for (std::int64_t layers = from(1, 3); layers > 0; --layers) x = convolution(t, x);
  expect_agreement(t, from(0, 1) == 0 ? x : permute(x, {0, 3, 1, 2}));
}

// As ONNX has it: the result is transposed, and has from one feature to several panels of them.
TEST_P(RandomLayers, OfAConvolutionWithItsChannelsFirstMatchTheInterpreter) {
  for (int round = 0; round < 3; ++round) {
    TrialBuilder t = start({from(1, 2), from(9, 20), one_of<std::int64_t>({9, 16, 23})}, {2, 9, 9});
    const auto groups = one_of<std::int64_t>({1, 1, 1, 3});
    const auto channels = one_of<std::int64_t>({3, 4, 8, 16, 37});
    const auto features = one_of<std::int64_t>({1, 2, 3, 4, 8, 12, 16, 21, 24, 70});
    const auto kernel = one_of<std::int64_t>({1, 1, 2, 3});
    const std::int64_t dilation = kernel == 3 && from(0, 2) == 0 ? 7 : 1;
    const ir::Expr border = kernel / 2 * dilation;
    const ir::WindowAxis axis = {kernel, from(0, 3) == 0 ? 2 : 1, border, border, dilation};
    const Value x =
        t.input(DType::f32, {t.size(0), groups * channels, t.size(1), t.size(2)}, data());
    const Value w =
        weights(t, {kernel, kernel, channels, groups * features}, kernel * kernel * channels);
    const Value y = ir::make(ir::Conv{{axis, axis}, groups}, {permute(x, {0, 2, 3, 1}), w});
    expect_agreement(t, with_epilogue(t, permute(y, {0, 3, 1, 2}), x));
  }
}

// With a kernel as large as its stride, the epilogue interleaves the phases.
TEST_P(RandomLayers, OfATransposedConvolutionMatchTheInterpreter) {
  TrialBuilder t = start({from(1, 2), from(3, 9), one_of<std::int64_t>({8, 13, 24})}, {1, 2, 1});
  const std::int64_t channels = from(5, 24);
  const auto features = one_of<std::int64_t>({1, 3, 16, 24, 32});
  const auto stride = one_of<std::int64_t>({2, 2, 3, 4});
  const std::int64_t overlap = from(0, 2) == 0 ? from(1, 2) : 0;
  const ir::WindowAxis axis = {stride + overlap, stride, overlap / 2, overlap / 2};
  const Value x = t.input(DType::f32, {t.size(0), channels, t.size(1), t.size(2)}, data());
  const Value w = weights(t, {axis.kernel, axis.kernel, features, channels}, channels);
  const Value y = ops::transposed_conv(permute(x, {0, 2, 3, 1}), w, {{axis, axis}});
  expect_agreement(t, permute(with_epilogue(t, y, x), {0, 3, 1, 2}));
}

// Few rows, few columns or a short K, with both operands given, and each perhaps transposed.
TEST_P(RandomLayers, OfAProductOfInputsMatchTheInterpreter) {
  for (int round = 0; round < 4; ++round) {
    const auto extent = [&] {
      return one_of<std::int64_t>({2, 3, 4, 8, from(9, 40), width(60, 200)});
    };
    const Sizes sizes = {from(0, 1) == 0 ? 1 : from(2, 30), extent(), extent(), extent()};
    TrialBuilder t = start(sizes, {2, 1, 3, from(1, 70)});
    const auto dtype = one_of<DType>({DType::f32, DType::f32, DType::f64, DType::i32});
    ir::Shape shape;
    for (std::size_t i = 0; i < sizes.size(); ++i)
      shape.push_back(from(0, 2) == 0 ? t.size(i) : sizes[i]);
    const auto operand = [&](const ir::Expr& rows, const ir::Expr& columns) {
      const Fill fill = is_float(dtype) ? data() : integers(-9, 9);
      return from(0, 3) > 0 ? t.input(dtype, {shape[0], rows, columns}, fill)
                            : permute(t.input(dtype, {shape[0], columns, rows}, fill), {0, 2, 1});
    };
    const Value left = operand(shape[1], shape[2]);
    const Value y = matmul(left, operand(shape[2], shape[3]));
    expect_agreement(t, from(0, 3) > 0 ? y : permute(y + y, {0, 2, 1}));
  }
}

// The cotangent has a second reader, as it has in a training step.
TEST_P(RandomLayers, OfAWeightsGradientMatchTheInterpreter) {
  TrialBuilder t = start({from(1, 3)}, {0});
  const bool is_pointwise = from(0, 2) > 0;
  const std::int64_t channels = from(0, 2) == 0 ? from(2, 24) : width(40, is_pointwise ? 300 : 70);
  const std::int64_t features = from(0, 2) == 0 ? from(2, 24) : width(40, 200);
  const ir::WindowAxis strided = {.kernel = from(1, 3), .stride = 2, .before = from(0, 1)};
  const ir::Conv op = {{is_pointwise ? ir::WindowAxis{} : strided}};
  const std::int64_t length = from(40, 150);
  const Value x = t.input(DType::f32, {t.size(0), length, channels}, reals(-1, 1));
  const Fill any = data();
  const bool fast = from(0, 1) == 0;
  // In i16, an infinity gives NaN.
  const Value dy = t.input(DType::f32, {t.size(0), op.window[0].output_extent(length), features},
                           fast ? reals(-1, 1) : any);
  t.result(conv_weight_transpose(x, dy, op), {.of_largest = fast ? 5e-4 : 1e-5});
  t.result(-dy);
  std::vector<Variant> variants = ir::joined({for_host()}, for_other_targets());
  Variant& variant = variants[GetParam() % variants.size()];
  variant.options.precise = false;
  variant.options.fast = fast;
  variant.options.target.level2_bytes = 128 << 10;
  Comparison(t.finish()).expect_agreement(variant);
}

// A depthwise convolution rounds the left operand of the next product.
TEST_P(RandomLayers, OfASeparableConvolutionAreCloseUnderFast) {
  const std::int64_t side = from(0, 3) == 0 ? 40 : 12;
  TrialBuilder t = start({from(1, 2), from(side / 2, side), from(side / 2, side)}, {1, 1, 3});
  const auto channels = one_of<std::int64_t>({24, 72, 96, 144, 272, 384});
  const Value x = t.input(DType::f32, {t.size(0), t.size(1), t.size(2), channels}, reals(-1, 1));
  const ir::WindowAxis axis = {.kernel = 3, .stride = from(1, 2), .before = 1, .after = 1};
  const Value taps = t.weights(DType::f32, {3, 3, 1, channels}, reals(-1, 1));
  const Value y = ops::silu(ir::make(ir::Conv{{axis, axis}, channels}, {x, taps}), 1);
  const Value mixing = t.weights(DType::f32, {channels, side == 40 ? 32 : 80}, reals(-1, 1));
  t.result(matmul(y, mixing), {.of_largest = 5e-4});
  std::vector<Variant> variants = ir::joined({for_host()}, for_other_targets());
  Variant& variant = variants[GetParam() % variants.size()];
  variant.options.precise = false;
  variant.options.fast = true;
  Comparison(t.finish()).expect_agreement(variant);
}

TEST_P(RandomLayers, OfAPerceptronMatchTheInterpreter) {
  const bool is_tall = from(0, 1) == 0;
  TrialBuilder t = start({is_tall ? from(300, 700) : from(7, 30)}, {from(1, 3)});
  Value x = t.input(DType::f32, {t.size(0), is_tall ? width(20, 70) : width(200, 700)}, data());
  for (int layer = 0; layer < 2; ++layer) {
    x = with_epilogue(t, linear(t, x, is_tall ? width(10, 100) : width(100, 500)), x);
  }
  expect_agreement(t, x);
}

TEST_P(RandomLayers, OfATransformerMatchTheInterpreter) {
  TrialBuilder t = start({from(1, 2), from(30, 140)}, {1, from(1, 4)});
  const std::int64_t heads = from(1, 3);
  const std::int64_t head = width(8, 32);
  const Value x = t.input(DType::f32, {t.size(0), t.size(1), heads * head}, reals(-1, 1));
  const Value normal = ops::standardize(x, {2}, 1e-5);
  std::vector<Value> parts;
  while (parts.size() < 3) {
    const Value projected = linear(t, normal, heads * head);
    parts.push_back(permute(reshape(projected, {t.size(0), t.size(1), heads, head}), {0, 2, 1, 3}));
  }
  // Scores that spread this little keep the softmax from magnifying their rounding.
  const Value mixed =
      ops::attention(parts[0], parts[1], parts[2], {.scale = 0.01, .causal = from(0, 1) == 0});
  const Value joined = reshape(permute(mixed, {0, 2, 1, 3}), x.shape());
  expect_agreement(t, ops::gelu(linear(t, joined, heads * head)) + x);
}

TEST_P(RandomLayers, OfQuantizedWeightsMatchTheInterpreter) {
  TrialBuilder t = from(0, 5) == 0 ? TrialBuilder::fixed({1}) : start({from(7, 30)}, {from(1, 3)});
  const Value x = t.input(DType::f32, {t.size(0), width(200, 700)}, data());
  const Value y = with_epilogue(t, quantized_linear(t, x, 0), x);
  t.result(y, {.of_largest = 1e-5});
  expect_agreement(t, quantized_linear(t, y, 0));
}

// Rounding these activations changes nothing, so the interpreter's f32 results hold.
TEST_P(RandomLayers, Of8BitActivationsMatchTheInterpreter) {
  const bool is_tall = from(0, 4) == 0;
  TrialBuilder t = start({is_tall ? from(280, 320) : from(2, 30)}, {1});
  const Value x = exact_activations(t, {t.size(0), is_tall ? width(20, 70) : width(200, 700)});
  t.result(quantized_linear(t, x, 8), {.of_largest = 1e-6});
  expect_agreement(t, with_epilogue(t, quantized_linear(t, x, 8), x));
}

INSTANTIATE_TEST_SUITE_P(Compiled, RandomLayers, testing::Range(0, seed_count(300) / 15));

}  // namespace
}  // namespace plait::test
