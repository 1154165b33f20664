// Attention and rotary position embeddings.

#include "formats/onnx/ops/attention/heads.hpp"
#include "formats/onnx/ops/attention/kv_cache.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/rotary.hpp"

namespace plait::onnx {
namespace {

/// From opset 24, a mask hides any keys that it is too short to cover.
Value for_all_keys(Call& call, const Value& given, const Value& query, const Expr& keys) {
  require_rank(given, 1, 4);
  const bool is_bool = given.dtype() == DType::boolean;
  Value mask = is_bool || is_float(given.dtype()) ? given : cast(given, widened(query.dtype()));
  if (call.opset() < 24) return mask;
  call.require(Relation::less_equal, mask.shape().back(), keys, "the mask's keys");
  const Shape none(mask.rank(), 0);
  Shape after = none;
  after.back() = keys - mask.shape().back();
  return pad(mask, none, after, like(mask, is_bool ? 0 : -infinity));
}

ops::AttentionSettings stated_settings(Call& call, const Value& query, const Expr& keys) {
  ops::AttentionSettings settings = {.soft_cap = call.real("softcap", 0)};
  if (call.has("scale")) settings.scale = call.real("scale");
  if (const auto mask = call.optional_input(3)) {
    settings.mask = for_all_keys(call, *mask, query, keys);
  }
  const std::optional<Value> past = call.optional_input(4);
  settings.lengths = call.optional_input(6);
  if (past && settings.lengths) fail("it takes past keys or the keys' lengths, not both");

  const Expr earlier = past ? past->shape()[2] : 0;
  const Expr& queries = query.shape()[2];
  // A window wider than all the positions hides nothing, and must not overflow.
  const auto reach = [&](std::int64_t window) { return min(Expr(window), keys + queries); };
  const std::int64_t left = call.integer("left_window_size", -1);
  const std::int64_t right = call.integer("right_window_size", -1);
  if (left >= 0) settings.window_offset = earlier - reach(left);
  if (right >= 0) settings.causal_offset = earlier + reach(right);
  if (call.flag("is_causal")) settings.causal_offset = earlier;
  if (settings.lengths && (settings.window_offset || settings.causal_offset)) {
    settings.query_starts = *settings.lengths - ir::from_extent(queries);
  }
  return settings;
}

Values attention(Call& call) {
  Value query = with_heads(call, 0, "q_num_heads");
  const Value keys = after_past(call, 4, with_heads(call, 1, "kv_num_heads"));
  const Value values = after_past(call, 5, with_heads(call, 2, "kv_num_heads"));
  // A narrower precision is a licence, and not a demand.
  if (to_dtype(call.integer("softmax_precision", 1)) == DType::f64) query = cast(query, DType::f64);
  const ops::AttentionSettings settings = stated_settings(call, query, keys.shape()[2]);
  const ops::GroupedAttention attention(query, keys, values, settings);
  Values results = {like_first_input(call, attention.result()), keys, values};

  const std::int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode {} is not supported", shown);
  if (call.output_count() > results.size()) {
    const auto [products, scores, weights] = attention.stages();
    const Values stages = {products, ops::soft_capped(products, settings.soft_cap), scores,
                           weights};
    results.push_back(cast(stages[shown], call.input(0).dtype()));
  }
  return results;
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
  return like_first_input(
      call, ops::rotate_pairs(x, table(1), table(2), rotated, call.flag("interleaved")));
}

}  // namespace

OpRows attention_ops() {
  return {
      {"Attention", attention},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace plait::onnx
