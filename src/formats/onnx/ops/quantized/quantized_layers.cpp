// The ops that ONNX Runtime's quantizer writes between products. Each is a float op on dequantized
// inputs, whose result is quantized again.

#include "formats/onnx/ops/layers/activation.hpp"
#include "formats/onnx/ops/layers/window.hpp"
#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

/// The floats that the three inputs from `first` on stand for.
Value dequantized_input(Call& call, std::size_t first) {
  const auto [integers, scale, zero] = quantized_input(call, first);
  return ops::dequantize(integers, single(scale), single(zero), DType::f32);
}

/// `y` with the scale and the zero point at `first`, in the dtype of the input at `model`.
Value quantized_output(Call& call, const Value& y, std::size_t first, std::size_t model = 0) {
  const Value zero = zero_point(call, first + 1, call.input(model).dtype());
  return ops::quantize(y, single(call.float_input(first)), single(zero));
}

template <Value (*formula)(Call&, const Value&)>
Value qlinear_unary(Call& call) {
  return quantized_output(call, formula(call, dequantized_input(call, 0)), 3);
}

template <BinaryOp op>
Value qlinear_binary(Call& call) {
  const Value a = dequantized_input(call, 0);
  return quantized_output(call, binary(op, a, dequantized_input(call, 3)), 6);
}

Value qlinear_where(Call& call) {
  const Value a = dequantized_input(call, 1);
  return quantized_output(call, select(call.input(0), a, dequantized_input(call, 4)), 7, 1);
}

Value qlinear_concat(Call& call) {
  Values parts = {dequantized_input(call, 2)};
  for (std::size_t first = 5; call.optional_input(first); first += 3) {
    parts.push_back(dequantized_input(call, first));
  }
  const int axis = settle_axis(call.integer("axis"), parts.front().rank());
  return quantized_output(call, ir::concat(parts, axis), 0, 2);
}

Value sigmoid_layer(Call& /*call*/, const Value& x) { return ops::sigmoid(x); }

Value leaky_relu_layer(Call& call, const Value& x) {
  return named_activation(call, "LeakyRelu", x);
}

/// Before opset 13, a row is all the axes from `axis` on.
Value softmax_layer(Call& call, const Value& x) {
  const int axis = settle_axis(call.integer("axis", -1), x.rank());
  return ops::softmax(x, ir::axis_range(axis, call.integer("opset") < 13 ? x.rank() : axis + 1));
}

Value global_average_layer(Call& call, const Value& x) {
  require_rank(x, 3);
  const int first = call.flag("channels_last") ? 1 : 2;
  return ir::mean(x, ir::axis_range(first, first + x.rank() - 2), true);
}

Value average_layer(Call& call, const Value& x) {
  require_rank(x, 3);
  if (call.flag("channels_last")) return window_means(call, x);
  return channels_first(window_means(call, channels_last(x)));
}

}  // namespace

OpRows quantized_layer_ops() {
  return {
      {"QLinearAdd", qlinear_binary<BinaryOp::add>, microsoft_domain},
      {"QLinearAveragePool", qlinear_unary<average_layer>, microsoft_domain},
      {"QLinearConcat", qlinear_concat, microsoft_domain},
      {"QLinearGlobalAveragePool", qlinear_unary<global_average_layer>, microsoft_domain},
      {"QLinearLeakyRelu", qlinear_unary<leaky_relu_layer>, microsoft_domain},
      {"QLinearMul", qlinear_binary<BinaryOp::mul>, microsoft_domain},
      {"QLinearSigmoid", qlinear_unary<sigmoid_layer>, microsoft_domain},
      {"QLinearSoftmax", qlinear_unary<softmax_layer>, microsoft_domain},
      {"QLinearWhere", qlinear_where, microsoft_domain},
  };
}

}  // namespace plait::onnx
