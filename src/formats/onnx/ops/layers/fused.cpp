// The ops into which ONNX Runtime's optimizer fuses the parts of a transformer.

#include "formats/onnx/ops/layers/activation.hpp"
#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/math/products.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

/// `x`, which is widened, plus the input at `position` if there is one.
Value plus_input(Call& call, const Value& x, std::size_t position) {
  const std::optional<Value> term = call.optional_input(position);
  return term ? x + broadcast_to(widen(*term), x.shape()) : x;
}

Value fused_matmul(Call& call) {
  const auto operand = [&](std::size_t position, std::string_view batch_moves,
                           std::string_view is_transposed) {
    Value x = widen(call.float_input(position));
    if (call.flag(batch_moves)) {
      require_rank(x, 3);
      x = move_axis(x, 0, x.rank() - 2);
    }
    return call.flag(is_transposed) ? ops::matrix_transpose(x) : x;
  };
  const Value y = matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"));
  return cast(y * call.real("alpha", 1), call.input(0).dtype());
}

/// What the op `name` of the default domain gives for this node, widened.
Value plain_result(Call& call, std::string_view name) {
  return widen(std::get<Value (*)(Call&)>(*find_builder("", name))(call));
}

/// `y` after the node's activation, if it has one. Clip takes `alpha` and `beta` as its bounds.
Value activated(Call& call, const Value& y, double alpha, double beta) {
  if (!call.has("activation")) return y;
  const std::string_view name = call.text("activation");
  return name == "Clip" ? clamp(y, alpha, beta) : find_activation(name).formula(y, alpha, beta);
}

Value fused_gemm(Call& call) {
  const DType dtype = call.float_input(0).dtype();
  const double alpha = call.real("activation_alpha", 0);
  const double beta = call.real("activation_beta", 0);
  return cast(activated(call, plain_result(call, "Gemm"), alpha, beta), dtype);
}

Value fused_conv(Call& call) {
  std::vector<float> parameters;
  if (call.has("activation_params")) parameters = call.reals("activation_params");
  parameters.resize(2);
  const Value y = plus_input(call, plain_result(call, "Conv"), 3);
  return cast(activated(call, y, parameters[0], parameters[1]), call.input(0).dtype());
}

template <Value (*activation)(const Value&)>
Value after_bias(Call& call) {
  const Value& x = call.float_input(0);
  return cast(activation(plus_input(call, widen(x), 1)), x.dtype());
}

Value quick_gelu(Call& call) { return ops::silu(call.float_input(0), call.real("alpha", 1.702)); }

Values simplified_layer_norm(Call& call) {
  const Value x = widen(call.float_input(0));
  const Value& scale = call.float_input(1);
  const AxisList axes = ir::axis_range(settle_axis(call.integer("axis", -1), x.rank()), x.rank());
  const double epsilon = call.real("epsilon", 1e-5);
  const Value y = ops::rms_norm(x, axes, epsilon) * broadcast_to(cast(scale, x.dtype()), x.shape());
  const Value inverse = ops::inverse_root_mean_square(x, axes, epsilon);
  return {cast(y, scale.dtype()), cast(inverse, to_dtype(call.integer("stash_type", 1)))};
}

/// The norm of the input plus the skip connection and a bias. The simplified one takes no mean off,
/// and has no shift.
template <bool is_simplified>
Values skip_layer_norm(Call& call) {
  const DType dtype = call.float_input(0).dtype();
  const Value x = widen(call.input(0));
  require_rank(x, 1);
  const Value sum =
      plus_input(call, x + broadcast_to(widen(call.input(1)), x.shape()), is_simplified ? 3 : 4);
  const AxisList axes = {x.rank() - 1};
  const double epsilon = call.real("epsilon", 1e-12);
  const Value center = is_simplified ? like(x, 0) : ir::mean(sum, axes, true);
  const Value inverse = ops::inverse_root_mean_square(sum - center, axes, epsilon);
  const Value scale = broadcast_to(widen(call.input(2)), x.shape());
  const Value y = is_simplified ? ops::rms_norm(sum, axes, epsilon) * scale
                                : plus_input(call, ops::standardize(sum, axes, epsilon) * scale, 3);
  return {cast(y, dtype), broadcast_to(center, inverse.shape()), inverse, cast(sum, dtype)};
}

/// The second output has the number of tokens that the mask shows in each example.
template <bool is_quantized>
Values embed_layer_norm(Call& call) {
  call.ignore("mask_index_type");
  const Value& words = call.input(0);
  require_rank(words, 2, 2);
  // The floats for `x`, which is all or part of the input at `position`.
  const auto floats = [&](std::size_t position, const Value& x) {
    if (!is_quantized) return cast(x, widened(call.float_input(position).dtype()));
    return ops::dequantize_weights(x, single(call.float_input(position + 6)),
                                   single(zero_point(call, position + 11, x.dtype())));
  };
  const auto rows = [&](std::size_t table, const Value& indices) {
    require_rank(call.input(table), 2, 2);
    return floats(table, take(call.input(table), indices, 0));
  };
  Value sum = rows(2, words);
  const Value in_order = ir::iota(words.shape()[1]);
  const Value positions = is_quantized ? in_order : call.optional_input(8).value_or(in_order);
  sum = sum + broadcast_to(rows(3, positions), sum.shape());
  if (const auto segments = call.optional_input(1)) {
    sum = sum + broadcast_to(rows(4, *segments), sum.shape());
  }
  Value y = ops::standardize(sum, {2}, call.real("epsilon", 1e-12)) *
            broadcast_to(floats(5, call.input(5)), sum.shape());
  if (const auto shift = call.optional_input(6)) y = y + broadcast_to(floats(6, *shift), y.shape());
  const Value mask = call.optional_input(7).value_or(ir::zeros(words.type()));
  const DType dtype = call.input(is_quantized ? 8 : 2).dtype();
  return {cast(y, dtype), reduce(BinaryOp::add, cast(equal(mask, 1), DType::i32), {1}),
          cast(sum, dtype)};
}

}  // namespace

OpRows fused_ops() {
  return {
      // Files have this one in the default domain, which does not define it.
      {"SimplifiedLayerNormalization", simplified_layer_norm},
      {"BiasGelu", after_bias<ops::gelu>, microsoft_domain},
      {"EmbedLayerNormalization", embed_layer_norm<false>, microsoft_domain},
      {"FastGelu", after_bias<ops::gelu_tanh>, microsoft_domain},
      {"FusedConv", fused_conv, microsoft_domain},
      {"FusedGemm", fused_gemm, microsoft_domain},
      {"FusedMatMul", fused_matmul, microsoft_domain},
      {"TransposeMatMul", fused_matmul, microsoft_domain},
      {"Gelu", [](Call& call) { return ops::gelu(call.float_input(0)); }, microsoft_domain},
      {"QEmbedLayerNormalization", embed_layer_norm<true>, microsoft_domain},
      {"QuickGelu", quick_gelu, microsoft_domain},
      {"SimplifiedLayerNormalization", simplified_layer_norm, microsoft_domain},
      {"SkipLayerNormalization", skip_layer_norm<false>, microsoft_domain},
      {"SkipSimplifiedLayerNormalization", skip_layer_norm<true>, microsoft_domain},
  };
}

}  // namespace plait::onnx
