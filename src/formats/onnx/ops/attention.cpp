// Attention, linear attention and rotary position embeddings.

#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/composites.hpp"
#include "ir/control.hpp"

namespace plait::onnx {
namespace {

/// The given mask as a bias. From opset 24, it forbids any keys that it is too short to cover.
Value mask_bias(Call& call, const Value& mask, const Value& scores) {
  require_rank(mask, 1, 4);
  const Value forbidden = like(scores, -infinity);
  Value bias = mask.dtype() == DType::boolean ? select(mask, like(scores, 0), forbidden)
                                              : cast(mask, scores.dtype());
  if (call.opset() < 24) return bias;
  call.require(Relation::less_equal, mask.shape().back(), scores.shape().back(), "the mask's keys");
  const Shape none(mask.rank(), 0);
  Shape after = none;
  after.back() = scores.shape().back() - mask.shape().back();
  return pad(bias, none, after, forbidden);
}

/// What is added to the scores, if anything: minus infinity where a query may not see a key.
std::optional<Value> attention_bias(Call& call, const Value& scores) {
  std::optional<Value> bias;
  if (const auto mask = call.optional_input(3)) bias = mask_bias(call, *mask, scores);
  const auto forbid = [&](const Value& where) {
    bias = select(where, like(scores, -infinity), bias.value_or(like(scores, 0)));
  };
  const Expr& queries = scores.shape()[2];
  const Value key = ir::iota(scores.shape()[3]);
  Value query = along(ir::iota(queries), 0, 2);
  if (const auto past = call.optional_input(4)) query = query + ir::from_extent(past->shape()[2]);
  if (const auto lengths = call.optional_input(6)) {
    if (call.optional_input(4)) fail("it takes past keys or the keys' lengths, not both");
    const Value length = along(*lengths, 0, 4);
    query = query + (length - ir::from_extent(queries));
    forbid(~(key < length));
  }
  const std::int64_t left = call.integer("left_window_size", -1);
  const std::int64_t right = call.integer("right_window_size", -1);
  if (call.flag("is_causal")) forbid(key > query);
  if (left >= 0) forbid(query - key > ir::from_extent(left));
  if (right >= 0) forbid(key - query > ir::from_extent(right));
  return bias;
}

/// Zeroes the rows of the queries that see no key, whose softmax and its gradient would be NaN.
Value zero_if_blind(const Value& x, const std::optional<Value>& bias) {
  if (!bias) return x;
  const Value peak = reduce(BinaryOp::max, *bias, {bias->rank() - 1}, true);
  return select(equal(peak, -infinity), like(x, 0), x);
}

Values attention(Call& call) {
  const Value query = widen(with_heads(call, 0, "q_num_heads"));
  const Value keys = after_past(call, 4, with_heads(call, 1, "kv_num_heads"));
  const Value values = after_past(call, 5, with_heads(call, 2, "kv_num_heads"));
  const auto operand = [&](const Value& x) {
    return for_each_head(cast(x, query.dtype()), query.shape()[1]);
  };
  const Value scale = call.has("scale") ? like(query, call.real("scale")) : default_scale(query);
  const Value scores = matmul(query * scale, move_axis(operand(keys), 3, 2));
  const double cap = call.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const std::optional<Value> bias = attention_bias(call, scores);
  const Value biased = bias ? capped + broadcast_to(*bias, scores.shape()) : capped;

  // A narrower precision is a licence, and not a demand.
  const bool wants_f64 = to_dtype(call.integer("softmax_precision", 1)) == DType::f64;
  const Value logits = zero_if_blind(biased, bias);
  const Value weights = zero_if_blind(
      cast(softmax(wants_f64 ? cast(logits, DType::f64) : logits, {3}), query.dtype()), bias);
  const Values stages = {scores, capped, biased, weights};
  const std::int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode {} is not supported", shown);
  return {like_first_input(call, matmul(weights, operand(values))), keys, values,
          cast(stages[shown], call.input(0).dtype())};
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
Values linear_attention(Call& call) {
  call.ignore("chunk_size");
  for (const std::size_t position : {0, 1, 2}) require_rank(call.input(position), 3, 3);
  const bool has_value_heads = call.integer("v_num_heads", 0) != 0;
  const Value values = widen(with_heads(call, 2, has_value_heads ? "v_num_heads" : "kv_num_heads"));
  const Expr& heads = values.shape()[1];
  const Value keys = for_each_head(widen(with_heads(call, 1, "kv_num_heads")), heads);
  Value queries = widen(with_heads(call, 0, "q_num_heads"));
  if (has_value_heads) queries = for_each_head(queries, heads);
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

  const double stated = call.real("scale", 0);
  const Value scale = stated != 0 ? like(queries, stated) : default_scale(queries);
  Values outputs = {like_first_input(call, move_axis(results[1], 0, 2) * scale),
                    cast(results[0], past.dtype())};
  if (keeps_states) outputs.push_back(move_axis(results[2], 0, 1));
  return outputs;
}

Value rotary_embedding(Call& call) {
  const Value x = widen(with_heads(call, 0, "num_heads"));
  const std::int64_t stated = call.integer("rotary_embedding_dim", 0);
  const auto table = [&](std::size_t position) {
    const Value cache = widen(call.float_input(position));
    const std::optional<Value> positions = call.optional_input(3);
    return positions ? take(cache, *positions, 0) : cache;
  };
  const Expr rotated = stated == 0 ? x.shape()[3] : stated;
  return like_first_input(call,
                          rotate_pairs(x, table(1), table(2), rotated, call.flag("interleaved")));
}

}  // namespace

OpRows attention_ops() {
  return {
      {"Attention", attention},
      {"LinearAttention", linear_attention},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace plait::onnx
