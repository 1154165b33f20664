// Attention and rotary position embeddings.

#include "formats/onnx/ops/attention/heads.hpp"
#include "formats/onnx/ops/attention/kv_cache.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

/// From opset 24, a mask hides any keys that it is too short to cover.
Value for_all_keys(Call& call, const Value& given, const Value& query, const Expr& keys) {
  require_rank(given, 1, 4);
  const bool is_bool = given.dtype() == DType::boolean;
  Value mask = is_bool ? given : cast(given, query.dtype());
  if (call.opset() < 24) return mask;
  call.require(Relation::less_equal, mask.shape().back(), keys, "the mask's keys");
  const Shape none(mask.rank(), 0);
  Shape after = none;
  after.back() = keys - mask.shape().back();
  return pad(mask, none, after, like(mask, is_bool ? 0 : -infinity));
}

ir::AttentionMask stated_mask(Call& call, const Value& query, const Value& keys) {
  ir::AttentionMask mask = open_mask(query, keys);
  if (const auto given = call.optional_input(3)) {
    mask.add(for_all_keys(call, *given, query, keys.shape()[2]));
  }
  const std::optional<Value> past = call.optional_input(4);
  const std::optional<Value> lengths = call.optional_input(6);
  if (past && lengths) fail("it takes past keys or the keys' lengths, not both");
  const Expr earlier = past ? past->shape()[2] : 0;
  const Expr& queries = query.shape()[2];
  // The position of each query among the keys.
  Value own = along(ir::iota(queries), 0, 2) + ir::from_extent(earlier);
  if (lengths) {
    const Value length = along(*lengths, 0, 4);
    own = own + (length - ir::from_extent(queries));
    mask.hide_from(length);
    if (call.flag("is_causal")) mask.hide_from(own + 1);
  } else if (call.flag("is_causal")) {
    mask.make_causal(earlier);
  }
  // A window wider than all the positions hides nothing, and must not overflow.
  const auto reach = [&](std::int64_t window) {
    return ir::from_extent(min(Expr(window), keys.shape()[2] + queries));
  };
  const std::int64_t left = call.integer("left_window_size", -1);
  const std::int64_t right = call.integer("right_window_size", -1);
  if (left >= 0) mask.hide_before(own - reach(left));
  if (right >= 0) mask.hide_from(own + reach(right) + 1);
  return mask;
}

Values attention(Call& call) {
  const Value query = widen(with_heads(call, 0, "q_num_heads"));
  const Value keys = after_past(call, 4, with_heads(call, 1, "kv_num_heads"));
  const Value values = after_past(call, 5, with_heads(call, 2, "kv_num_heads"));
  const ir::AttentionMask mask = stated_mask(call, query, keys);
  const Value scaled =
      query * (call.has("scale") ? like(query, call.real("scale")) : default_scale(query));
  const Value scores =
      soft_capped(call, key_products(scaled, mask.cleaned(for_queries(keys, query))));
  // A narrower precision is a licence, and not a demand.
  const bool wants_f64 = to_dtype(call.integer("softmax_precision", 1)) == DType::f64;
  const Value weights =
      cast(mask.weights(wants_f64 ? cast(scores, DType::f64) : scores), query.dtype());

  // Before the mask, the keys count as they were given.
  const Value products = key_products(scaled, for_queries(keys, query));
  const Values stages = {products, soft_capped(call, products), mask.applied(scores),
                         mask.zero_if_blind(weights)};
  const std::int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode {} is not supported", shown);
  return {like_first_input(call, mask.mix(weights, for_queries(values, query))), keys, values,
          cast(stages[shown], call.input(0).dtype())};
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
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace plait::onnx
