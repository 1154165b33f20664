// Mixtures of experts. A loop visits the experts that were chosen, each with all its tokens, so the
// work and the weights that are read do not grow with the number of experts. An expert's weights
// are a slice at a run-time position, which the optimizer packs ahead for all positions.

#include <array>

#include "formats/onnx/ops/attention/heads.hpp"
#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/control/control.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"

namespace plait::onnx {
namespace {

/// One linear layer of every expert. Each tensor has the experts on its first axis.
struct ExpertLayer {
  /// [experts, outputs, inputs]: floats, or bytes of codes if there are scales.
  Value weights;
  std::optional<Value> bias;
  /// One for each output, or for each block of its inputs. Zero points are packed as codes are.
  std::optional<Value> scales = std::nullopt;
  std::optional<Value> zeros = std::nullopt;
  const ir::WeightFormat* format = nullptr;
  std::int64_t block = 1;
  int activation_bits = 0;
};

/// The layer into the activation, the one out of it, and perhaps one that multiplies its result.
using ExpertLayers = std::vector<ExpertLayer>;

/// [outputs, inputs], as floats.
Value expert_weights(const ExpertLayer& layer, const Expr& expert) {
  const auto own = [&](const Value& x) { return at(x, 0, expert); };
  if (!layer.scales) return widen(own(layer.weights));
  const ir::WeightFormat& format = *layer.format;
  const Expr& outputs = layer.weights.shape()[1];
  const Expr inputs = layer.weights.shape()[2] * format.codes_per_byte();
  const Expr blocks = layer.scales->rank() == 3 ? layer.scales->shape()[2] : 1;
  const auto for_blocks = [&](const Value& x) { return reshape(own(x), {outputs, blocks}); };
  Values operands = {own(layer.weights), for_blocks(*layer.scales)};
  if (layer.zeros) {
    operands.push_back(
        for_blocks(unpack_codes(*layer.zeros, format, layer.scales->shape().back())));
  }
  return ir::make(
      ir::Dequantize{std::string(format.name), inputs, 1, layer.block, layer.activation_bits},
      operands);
}

Value expert_product(const ExpertLayer& layer, const Expr& expert, const Value& x) {
  Value y = matmul(x, move_axis(expert_weights(layer, expert), 1, 0));
  return layer.bias ? y + broadcast_to(widen(at(*layer.bias, 0, expert)), y.shape()) : y;
}

/// `first` and `third` are the results of those layers. SwiGLU may have both in the first.
Value expert_activation(Call& call, Value first, std::optional<Value> third) {
  const std::string_view name =
      call.choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
  const double alpha = call.real("activation_alpha", 1);
  const double beta = call.real("activation_beta", 0);
  const double limit = call.real("swiglu_limit", infinity);
  const std::int64_t fusion = call.integer("swiglu_fusion", 0);
  if (name != "swiglu") {
    if (name == "relu") first = ops::relu(first);
    if (name == "gelu") first = ops::gelu_tanh(first);
    if (name == "silu") first = first * ops::sigmoid(first);
    return third ? first * *third : first;
  }
  if (third ? fusion != 0 : fusion != 1 && fusion != 2) {
    fail("swiglu_fusion must be 0 with a third layer, and 1 or 2 without, not {}", fusion);
  }
  if (!third) {
    const Expr half = floor_div(first.shape()[1], 2);
    const bool is_interleaved = fusion == 1;
    third = is_interleaved ? slice(first, 1, 1, half, 2) : slice(first, 1, half, half);
    first = slice(first, 1, 0, half, is_interleaved ? 2 : 1);
  }
  const Value gate = min(first, limit);
  return gate * ops::sigmoid(gate * alpha) * (min(max(*third, -limit), limit) + beta);
}

/// Each token's experts and their shares of its result, as lists of `tokens * k`.
struct Routing {
  Expr k;
  Value experts;
  Value shares;
};

/// `given_shares`, of [tokens, experts], stand in for the softmax of the router's logits.
Routing route(Call& call, const std::optional<Value>& given_shares) {
  refuse_option(call, "use_sparse_mixer");
  const Value logits = widen(call.float_input(1));
  require_rank(logits, 2, 2);
  const Expr k = positive_attribute(call, "k", 1);
  call.require(Relation::less_equal, k, logits.shape()[1], "k and the number of experts");
  const Value experts = ir::make(ir::Sort{1, k, /*descending=*/true}, {logits});
  const Value all = given_shares ? widen(*given_shares) : ops::softmax(logits, {1});
  require_shape(call, all, logits.shape(), "router_weights");
  Value shares = ir::make(ir::Gather{1}, {all, experts});
  if (call.flag("normalize_routing_weights")) {
    const Value total = reduce(BinaryOp::add, shares, {1}, true);
    shares = shares / select(equal(total, 0), like(total, 1), total);
  }
  const Shape list = {logits.shape()[0] * k};
  return {k, reshape(experts, list), reshape(shares, list)};
}

Value mix_experts(Call& call, const ExpertLayers& layers, const Routing& routing) {
  refuse_option(call, "swiglu_limit_after_activation");
  const Value& input = call.float_input(0);
  require_rank(input, 2, 3);
  const Shape& router = call.input(1).shape();
  const Expr tokens = product(extents_between(input, 0, input.rank() - 1));
  call.require(Relation::equal, router[0], tokens, "the router's rows and the tokens");
  for (const ExpertLayer& layer : layers) {
    require_rank(layer.weights, 3, 3);
    call.require(Relation::equal, layer.weights.shape()[0], router[1], "the number of experts");
  }
  const Value x = reshape(widen(input), {tokens, input.shape().back()});

  // The choices in order of their experts, and the stretch that each expert has in that order.
  const Expr choices = routing.experts.shape()[0];
  const Value order = ir::make(ir::Sort{0, choices}, {routing.experts});
  const Value counts =
      scatter_add(ir::zeros({DType::i64, {router[1]}}), routing.experts, ir::from_extent(1), 0);
  const Value starts = cumulate(BinaryOp::add, counts, 0) - counts;
  const Expr visits = min(router[1], choices);
  const Value busiest = ir::make(ir::Sort{0, visits, /*descending=*/true}, {counts});

  const auto add_expert = [&](const Values& given, ir::Effects& effects) {
    return call.in_region(effects, std::nullopt, [&](Call& inner) -> Values {
      const Expr expert = inner.extent(given[1], "expert");
      const Expr count = inner.extent(take(counts, given[1], 0), "tokens");
      const Value own = take(order, take(starts, given[1], 0) + ir::iota(count), 0);
      const Value rows = own / ir::from_extent(routing.k);
      const auto layer = [&](std::size_t i) {
        return expert_product(layers[i], expert, take(x, rows, 0));
      };
      const Value hidden = expert_activation(
          call, layer(0), layers.size() > 2 ? std::optional(layer(2)) : std::nullopt);
      const Value y = expert_product(layers[1], expert, hidden);
      return {scatter_add(given[0], rows, y * along(take(routing.shares, own, 0), 0, 2), 0)};
    });
  };
  const Values sums = ir::scan({ir::zeros(x.type())}, {{busiest}, visits}, add_expert,
                               call.effects(), ir::Extents::fixed);
  return cast(reshape(sums[0], input.shape()), input.dtype());
}

Value mixture_of_experts(Call& call) {
  ExpertLayers layers;
  for (const std::size_t first : {2, 4, 6}) {
    if (first == 6 && !call.optional_input(first)) break;
    layers.push_back({call.float_input(first), call.optional_input(first + 1)});
  }
  return mix_experts(call, layers, route(call, std::nullopt));
}

/// The inputs of a layer that share each of its `scales`. Their shape tells it, unless the last
/// block is short.
std::int64_t block_of(Call& call, const Expr& inputs, const Value& scales, std::int64_t stated) {
  if (scales.rank() == 2 || scales.shape()[2] == 1) return 1;
  if (stated > 0 && ceil_div(inputs, stated) == scales.shape()[2]) return stated;
  const Expr size = floor_div(inputs, max(scales.shape()[2], 1));
  return call.decide(call.extent_value(size), "the size of a block must be known");
}

Value quantized_mixture_of_experts(Call& call) {
  const int allowed_bits = activation_bits(call);
  const std::int64_t stated_block = call.integer("block_size", 0);
  call.choice("quant_type", {"int"});
  if (call.integer("weights_prepacked", 0) > 0) {
    fail("weights that are packed for a GPU are not supported");
  }
  constexpr std::array bits_names = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                     "fc3_expert_weight_bits"};
  ExpertLayers layers;
  for (std::size_t i = 0; i < bits_names.size(); ++i) {
    const std::size_t first = 2 + 3 * i;
    const std::int64_t bits = call.integer(bits_names[i], call.integer("expert_weight_bits", 4));
    if (i == 2 && !call.optional_input(first)) break;
    const ir::WeightFormat& format = format_with_bits(bits);
    const Value& bytes = packed_codes(call.input(first));
    require_rank(bytes, 3, 3);
    const Value& scales = call.float_input(first + 1);
    require_rank(scales, 2, 3);
    const std::optional<Value> zeros = call.optional_input(11 + i);
    if (zeros) require_rank(packed_codes(*zeros), scales.rank(), scales.rank());
    layers.push_back(
        {bytes, call.optional_input(first + 2), scales, zeros, &format,
         block_of(call, bytes.shape()[2] * format.codes_per_byte(), scales, stated_block),
         allowed_bits});
  }
  return mix_experts(call, layers, route(call, call.optional_input(14)));
}

}  // namespace

OpRows expert_ops() {
  return {
      {"MoE", mixture_of_experts, microsoft_domain},
      {"QMoE", quantized_mixture_of_experts, microsoft_domain},
  };
}

}  // namespace plait::onnx
