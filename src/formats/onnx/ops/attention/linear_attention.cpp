// Linear attention, and the convolution that comes before it. Both hand on a state of fixed size.

#include "formats/onnx/ops/attention/heads.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/control/control.hpp"

namespace plait::onnx {
namespace {

/// An input of [batch, length, heads * width], with its heads split and widened.
Value packed_heads(Call& call, std::size_t position, std::string_view attribute) {
  return widen(split_heads(call.float_input(position), positive_attribute(call, attribute)));
}

/// A gate of linear attention as [batch, heads, length, 1 or the keys' width]. Zeros stand in
/// for one that the update rule lacks.
Value gate_of(Call& call, std::size_t position, bool is_used, const Value& keys) {
  if (call.optional_input(position).has_value() != is_used) {
    fail("the update rule {} input {}", is_used ? "needs" : "does not take", position);
  }
  const Shape& shape = keys.shape();
  if (!is_used) return ir::zeros({keys.dtype(), {1, 1, shape[2], 1}});
  const Value gate = widen(call.float_input(position));
  require_rank(gate, 3, 3);
  const Expr heads = min(gate.shape()[2], shape[1]);
  const Expr width = floor_div(gate.shape()[2], heads);
  return move_axis(reshape(gate, {shape[0], shape[2], heads, width}), 2, 1);
}

/// Each head's state is a matrix from keys to values, which every token updates in turn.
Values attend_linearly(Call& call, const Value& queries, const Value& shared_keys,
                       const Value& values) {
  call.ignore("chunk_size");
  const Expr& heads = values.shape()[1];
  const Value keys = for_each_head(shared_keys, heads);
  const std::string_view rule =
      call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule.starts_with("gated");
  const bool corrects = rule.ends_with("delta");

  const Shape state_shape = {values.shape()[0], heads, keys.shape()[3], values.shape()[3]};
  const Value past =
      call.optional_input(3).value_or(ir::zeros({call.input(0).dtype(), state_shape}));
  require_shape(call, past, state_shape, "past_state");
  const bool keeps_states = call.output_count() > 2;
  const auto step = [&](const Values& given, ir::Effects& /*effects*/) {
    const auto rows = [&](std::size_t i) { return unsqueeze(given[i], {3}); };
    const Value state = decays ? given[0] * exp(rows(4)) : given[0];
    Value update = given[3];
    if (corrects) update = (update - reduce(BinaryOp::add, state * rows(2), {2})) * given[5];
    const Value next = with_shape(state + rows(2) * unsqueeze(update, {2}), state_shape);
    const Value read = for_each_head(next, queries.shape()[1]) * rows(1);
    Values results = {next, reduce(BinaryOp::add, read, {2})};
    if (keeps_states) results.push_back(cast(next, past.dtype()));
    return results;
  };
  Values tokens = {queries, keys, values, gate_of(call, 4, decays, keys),
                   gate_of(call, 5, corrects, keys)};
  for (Value& x : tokens) x = move_axis(x, 2, 0);
  const Values results = ir::scan({with_shape(widen(past), state_shape)}, {tokens, keys.shape()[2]},
                                  step, call.effects(), ir::Extents::fixed);

  const Value scale = stated_scale(call, queries);
  Values outputs = {like_first_input(call, move_axis(results[1], 0, 2) * scale),
                    cast(results[0], past.dtype())};
  if (keeps_states) outputs.push_back(move_axis(results[2], 0, 1));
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
