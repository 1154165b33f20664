// Products and convolutions of 8-bit integers. The operands are multiplied as they are, and terms
// for their zero points are taken from the sums. All of it wraps in i32, so a result that fits is
// exact.

#include <algorithm>

#include "formats/onnx/ops/layers/window.hpp"
#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/packed/factors.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

Value to_i32(const Value& x) { return cast(x, DType::i32); }

void require_8_bits(const Value& a, const Value& b) {
  for (const Value& x : {a, b}) {
    if (is_integer(x.dtype()) && byte_size(x.dtype()) == 1) continue;
    fail("it takes 8-bit integers, not {}", to_string(x.type()));
  }
}

/// An operand whose zero point is input `zero_position`, and that has no scale.
Quantized unscaled_input(Call& call, std::size_t position, std::size_t zero_position) {
  const Value& x = call.input(position);
  return {x, ir::scalar(DType::f32, 1), zero_point(call, zero_position, x.dtype())};
}

// Matrices.

/// The left operand's scales or zero points, of which a list has one for each row. They go down the
/// rows of something that has columns if `x` does.
Value for_each_row(const Value& parameter, const Value& x) {
  return parameter.rank() == 1 && x.rank() > 1 ? unsqueeze(parameter, {1}) : parameter;
}

/// `matmul(a - a.zero, b - b.zero)`.
Value centered_product(const Quantized& a, const Quantized& b) {
  require_8_bits(a.integers, b.integers);
  Value sums = matmul(a.integers, b.integers);
  const bool are_matrices = a.integers.rank() > 1 && b.integers.rank() > 1;
  const auto subtract = [&](const Value& terms, int depth, const Value& zero) {
    const Value totals = reduce(BinaryOp::add, terms, {depth}, are_matrices);
    const Value factor = to_i32(zero.type().elements() == 1 ? single(zero) : zero);
    sums = sums - broadcast_to(totals, sums.shape()) * broadcast_to(factor, sums.shape());
  };
  if (!is_all_zeros(b.zero)) {
    const Value a_zero = for_each_row(a.zero, a.integers);
    const Value centered = to_i32(a.integers) - broadcast_to(to_i32(a_zero), a.integers.shape());
    subtract(centered, a.integers.rank() - 1, b.zero);
  }
  if (!is_all_zeros(a.zero)) {
    const int depth = std::max(b.integers.rank() - 2, 0);
    subtract(to_i32(b.integers), depth, for_each_row(a.zero, b.integers));
  }
  return sums;
}

/// What one unit of `centered_product` stands for.
Value product_scale(const Quantized& a, const Quantized& b) {
  const Value scale = for_each_row(a.scale, b.integers) * b.scale;
  return scale.type().elements() == 1 ? single(scale) : scale;
}

Value scaled_to_float(const Value& sums, const Value& scale) {
  return ops::dequantize(sums, scale, like(sums, 0), DType::f32);
}

/// `sums` of `scale`, in the quantization that the two inputs from `first` on give.
Value in_output_scale(Call& call, const Value& sums, const Value& scale, std::size_t first) {
  const Value factor = scale / single(widen(call.float_input(first)));
  return ops::requantize(sums, factor, single(call.input(first + 1)));
}

Value matmul_integer(Call& call) {
  return centered_product(unscaled_input(call, 0, 2), unscaled_input(call, 1, 3));
}

Value qlinear_matmul(Call& call) {
  const Quantized a = quantized_input(call, 0);
  const Quantized b = quantized_input(call, 3);
  return in_output_scale(call, centered_product(a, b), product_scale(a, b), 6);
}

Value quantized_gemm(Call& call) {
  const auto matrix = [&](std::size_t first, std::string_view transposed) {
    Quantized x = quantized_input(call, first);
    require_rank(x.integers, 2, 2);
    if (call.flag(transposed)) x.integers = move_axis(x.integers, 1, 0);
    return x;
  };
  const Quantized a = matrix(0, "transA");
  const Quantized b = matrix(3, "transB");
  Value sums = centered_product(a, b);
  if (const auto bias = call.optional_input(6)) sums = sums + broadcast_to(*bias, sums.shape());
  const Value scale = product_scale(a, b) * call.real("alpha", 1);
  if (!call.optional_input(7)) return scaled_to_float(sums, scale);
  return in_output_scale(call, sums, scale, 7);
}

/// The product in `dtype`, plus the input at `bias_position`.
Value float_product(Call& call, const Quantized& a, const Quantized& b, std::size_t bias_position,
                    DType dtype) {
  Value y = scaled_to_float(centered_product(a, b), product_scale(a, b));
  if (const auto bias = call.optional_input(bias_position)) {
    y = y + broadcast_to(widen(*bias), y.shape());
  }
  return cast(y, dtype);
}

Value dynamic_quantize_matmul(Call& call) {
  const Value& a = call.float_input(0);
  return float_product(call, quantize_to_range(a), quantized_input(call, 1), 4, a.dtype());
}

Value matmul_integer_to_float(Call& call) {
  const auto operand = [&](std::size_t position) {
    Quantized x = unscaled_input(call, position, position + 4);
    x.scale = widen(call.float_input(position + 2));
    return x;
  };
  return float_product(call, operand(0), operand(1), 6, call.input(2).dtype());
}

// Convolutions, with channels last.

/// The convolution of `input - input.zero` with `filter - filter.zero`.
Value centered_conv(Call& call, const Quantized& input, const Quantized& filter) {
  require_8_bits(input.integers, filter.integers);
  require_rank(filter.zero, 0, 1);
  const Value x = channels_last(input.integers);
  const ir::Factors factors = {conv_of(call, x, filter.integers), x, kernel_first(filter.integers)};
  return ir::centered_product(factors, single(input.zero), filter.zero);
}

Value conv_integer(Call& call) {
  return channels_first(
      centered_conv(call, unscaled_input(call, 0, 2), unscaled_input(call, 1, 3)));
}

Value qlinear_conv(Call& call) {
  const Quantized x = quantized_input(call, 0);
  const Quantized weights = quantized_input(call, 3);
  require_rank(weights.scale, 0, 1);
  Value sums = centered_conv(call, x, weights);
  if (const auto bias = call.optional_input(8)) {
    require_rank(*bias, 1, 1);
    sums = sums + broadcast_to(*bias, sums.shape());
  }
  return channels_first(in_output_scale(call, sums, single(x.scale) * weights.scale, 6));
}

}  // namespace

OpRows integer_product_ops() {
  return {
      {"ConvInteger", conv_integer},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"DynamicQuantizeMatMul", dynamic_quantize_matmul, microsoft_domain},
      {"MatMulIntegerToFloat", matmul_integer_to_float, microsoft_domain},
      {"QGemm", quantized_gemm, microsoft_domain},
  };
}

}  // namespace plait::onnx
