// Linear attention, and the convolution that comes before it. Both hand on a state of fixed size.

#include "ops/layers/linear_attention.hpp"

#include <span>

#include "formats/onnx/ops/attention/heads.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

/// An input of [batch, length, heads * width], with its heads split and widened.
Value packed_heads(Call& call, std::size_t position, std::string_view attribute) {
  return widen(split_heads(call.float_input(position), positive_attribute(call, attribute)));
}

/// A gate as [batch, heads, length, 1 or the width of `gated`]. One that the update rule lacks has
/// a width of 0.
Value gate_of(Call& call, std::size_t position, bool is_used, const Value& gated) {
  if (call.optional_input(position).has_value() != is_used) {
    fail("the update rule {} input {}", is_used ? "needs" : "does not take", position);
  }
  const Shape& shape = gated.shape();
  if (!is_used) return ir::zeros({gated.dtype(), {shape[0], shape[1], shape[2], 0}});
  const Value gate = widen(call.float_input(position));
  require_rank(gate, 3, 3);
  const Expr heads = min(gate.shape()[2], shape[1]);
  const Expr width = floor_div(gate.shape()[2], heads);
  return move_axis(reshape(gate, {shape[0], shape[2], heads, width}), 2, 1);
}

/// A gate for each head of `gated`, with a width that is 0, 1 or known to be the same.
Value spread_gate(const Value& gate, const Value& gated) {
  Shape shape = gated.shape();
  if (const Expr& width = gate.shape()[3]; width == 0 || width == 1) shape[3] = width;
  return broadcast_to(gate, shape);
}

Values attend_linearly(Call& call, const Value& queries, const Value& shared_keys,
                       const Value& values) {
  call.ignore("chunk_size");
  const std::string_view rule =
      call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const Shape& shape = values.shape();
  const Expr& width = shared_keys.shape()[3];
  const auto by_heads = [&](const Value& x, const Expr& heads, const char* what) {
    const Shape wanted = {shape[0], heads, shape[2], width};
    require_shape(call, x, wanted, what);
    return with_shape(x, wanted);
  };
  const Value keys = by_heads(for_each_head(shared_keys, shape[1]), shape[1], "the keys");
  const Expr query_heads = floor_div(queries.shape()[1], shape[1]) * shape[1];

  const Shape state_shape = {shape[0], shape[1], width, shape[3]};
  const Value past =
      call.optional_input(3).value_or(ir::zeros({call.input(0).dtype(), state_shape}));
  require_shape(call, past, state_shape, "past_state");
  const Values operands = {
      by_heads(queries, query_heads, "the queries"),
      keys,
      values,
      spread_gate(exp(gate_of(call, 4, rule.starts_with("gated"), keys)), keys),
      spread_gate(gate_of(call, 5, rule.ends_with("delta"), values), values),
      with_shape(widen(past), state_shape)};

  Values outputs = call.output_count() > 2
                       ? ops::linear_attention_with_states(operands, call.effects())
                       : ops::linear_attention(operands);
  outputs[0] = like_first_input(call, outputs[0] * stated_scale(call, queries));
  for (Value& state : std::span(outputs).subspan(1)) state = cast(state, past.dtype());
  return outputs;
}

Values linear_attention(Call& call) {
  const bool has_value_heads = call.integer("v_num_heads", 0) != 0;
  const Value values = packed_heads(call, 2, has_value_heads ? "v_num_heads" : "kv_num_heads");
  Value queries = packed_heads(call, 0, "q_num_heads");
  if (has_value_heads) queries = for_each_head(queries, values.shape()[1]);
  return attend_linearly(call, queries, packed_heads(call, 1, "kv_num_heads"), values);
}

/// Here `kv_num_heads` counts the values' heads. The queries and the keys may have fewer.
Values microsoft_linear_attention(Call& call) {
  refuse_option(call, "state_window");
  const Value values = packed_heads(call, 2, "kv_num_heads");
  const Value queries = packed_heads(call, 0, "q_num_heads");
  const Value keys = widen(call.float_input(1));
  require_rank(keys, 3, 3);
  const Expr& width = queries.shape()[3];
  const Shape by_head = {keys.shape()[0], keys.shape()[1], floor_div(keys.shape()[2], width),
                         width};
  return attend_linearly(call, for_each_head(queries, max(queries.shape()[1], values.shape()[1])),
                         move_axis(reshape(keys, by_head), 2, 1), values);
}

Items microsoft_causal_conv(Call& call) {
  refuse_option(call, "ndim", 1);
  refuse_option(call, "channels_last");
  refuse_option(call, "state_window");
  return build(*find_builder(default_domain, "CausalConvWithState"), call);
}

}  // namespace

OpRows linear_attention_ops() {
  return {
      {"LinearAttention", linear_attention},
      {"CausalConvWithState", microsoft_causal_conv, microsoft_domain},
      {"LinearAttention", microsoft_linear_attention, microsoft_domain},
  };
}

}  // namespace plait::onnx
