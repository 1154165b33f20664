// The attention ops of com.microsoft. Tensors are [batch, heads, length, width].

#include "formats/onnx/ops/attention/heads.hpp"
#include "formats/onnx/ops/attention/kv_cache.hpp"
#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/rotary.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

Value attend(Call& call, const Value& query, const Value& keys, const Value& values,
             ops::AttentionSettings settings) {
  if (const double scale = call.real("scale", 0); scale != 0) settings.scale = scale;
  settings.soft_cap = call.real("softcap", 0);
  return ops::GroupedAttention(query, keys, values, settings).result();
}

// Attention, QAttention and MultiHeadAttention.

/// A list has each example's end. If it is twice as long, their starts follow. If it has
/// `3 * batch + 2` entries, the rest are offsets in memory that a GPU's kernel wants.
Value keys_in_range(Call& call, const Value& list, const Expr& batch, const Expr& keys) {
  const Expr& length = list.shape()[0];
  const auto exceeds = [&](const Expr& x) { return min(max(length - x, 0), 1); };
  call.require(Relation::equal, length,
               batch + exceeds(batch) * batch + exceeds(batch * 2) * (batch + 2),
               "the length of a mask of one axis, which is batch, 2 * batch or 3 * batch + 2");
  const Value both = with_extent(cast(list, DType::i64), 0, batch * 2);
  const Value starts = slice(both, 0, batch, batch) * ir::from_extent(1 - exceeds(batch * 2));
  const Value key = ir::iota(keys);
  return (key < along(slice(both, 0, 0, batch), 0, 4)) & ~(key < along(starts, 0, 4));
}

/// Which keys a mask shows. One of four axes has a row and a column for every position.
Value shown_keys(Call& call, const Value& mask, const Value& query, const Expr& keys) {
  require_rank(mask, 1, 4);
  if (mask.rank() == 1) return keys_in_range(call, mask, query.shape()[0], keys);
  if (mask.rank() < 4) return unsqueeze(mask > 0, mask.rank() == 2 ? AxisList{1, 2} : AxisList{1});
  for (const int axis : {2, 3}) {
    call.require(Relation::less_equal, keys, mask.shape()[axis], "the keys, and the mask's extent");
  }
  const Expr& queries = query.shape()[2];
  return slice(slice(mask, 2, keys - queries, queries), 3, 0, keys) > 0;
}

/// The keys that `padding` hides get a finite penalty, so a query that sees none weighs them all.
Value attend_with_mask(Call& call, const Value& query, const Value& keys, const Value& values,
                       const std::optional<Value>& padding, std::optional<Value> bias) {
  const Expr& length = keys.shape()[2];
  const Value penalty = like(query, call.real("mask_filter_value", -10000));
  if (bias) bias = widen(*bias);
  if (padding) {
    const Value term = select(shown_keys(call, *padding, query, length), like(query, 0), penalty);
    bias = bias ? *bias + term : term;
  }
  ops::AttentionSettings settings = {.mask = bias};
  if (call.flag("unidirectional")) settings.causal_offset = length - query.shape()[2];
  return attend(call, query, keys, values, settings);
}

/// The optional inputs of Attention and QAttention.
struct AttentionExtras {
  std::optional<Value> padding;
  std::optional<Value> past;
  std::optional<Value> score_bias;
};

/// `x` and `weights` are widened. The results have `dtype`.
Values project_and_attend(Call& call, const Value& x, const Value& weights,
                          const AttentionExtras& extras, DType dtype) {
  refuse_option(call, "do_rotary");
  refuse_option(call, "past_present_share_buffer");
  require_rank(x, 3, 3);
  require_rank(weights, 2, 2);
  Value all = matmul(x, weights);
  if (const auto bias = call.optional_input(2)) all = all + broadcast_to(widen(*bias), all.shape());
  const Shape widths = call.has("qkv_hidden_sizes")
                           ? ir::to_shape(call.integers("qkv_hidden_sizes"))
                           : Shape(3, floor_div(all.shape()[2], 3));
  require_length(widths.size(), 3, "qkv_hidden_sizes");
  Values parts;
  parts.reserve(widths.size());
  Expr start = 0;
  for (const Expr& width : widths) {
    parts.push_back(
        split_heads(slice(all, 2, start, width), positive_attribute(call, "num_heads")));
    start = start + width;
  }
  call.require(Relation::equal, start, all.shape()[2], "the width of the weights");

  if (const std::optional<Value>& past = extras.past) {
    require_rank(*past, 5, 5);
    for (const int i : {1, 2}) {
      const Value earlier = reshape(slice(*past, 0, i - 1, 1), extents_between(*past, 1, 5));
      parts[i] = ir::concat({earlier, cast(parts[i], earlier.dtype())}, 2);
    }
  }
  const Value y =
      attend_with_mask(call, parts[0], parts[1], parts[2], extras.padding, extras.score_bias);
  Values results = {cast(merge_heads(y), dtype)};
  if (call.output_count() > 1) {
    const Value present = ir::concat({unsqueeze(parts[1], {0}), unsqueeze(parts[2], {0})}, 0);
    results.push_back(cast(present, dtype));
  }
  return results;
}

Values attention_with_projections(Call& call) {
  const Value& x = call.float_input(0);
  const AttentionExtras extras = {call.optional_input(3), call.optional_input(4),
                                  call.optional_input(5)};
  return project_and_attend(call, widen(x), widen(call.input(1)), extras, x.dtype());
}

/// Only the projection is quantized. The optimizer multiplies its operands as integers.
Values quantized_attention(Call& call) {
  const auto operand = [&](std::size_t position) {
    const Value& x = call.input(position);
    const auto for_columns = [](const Value& parameter) {
      return parameter.type().elements() == 1 ? single(parameter) : parameter;
    };
    const Value scale = for_columns(widen(call.float_input(position + 3)));
    const Value zero = for_columns(zero_point(call, position + 6, x.dtype()));
    return position == 0 ? ops::dequantize(x, scale, zero, DType::f32)
                         : ops::dequantize_weights(x, scale, zero);
  };
  const AttentionExtras extras = {call.optional_input(5), call.optional_input(8), std::nullopt};
  return project_and_attend(call, operand(0), operand(1), extras, call.float_input(2).dtype());
}

Values multi_head_attention(Call& call) {
  require_rank(call.input(0), 3, 3);
  // Keys and values that have their heads already have had their bias too.
  const auto projection = [&](int position) {
    Value x = with_heads(call, position, "num_heads");
    const std::optional<Value> bias = call.optional_input(3);
    if (!bias || call.input(position).rank() == 4) return x;
    const Value own =
        slice(*bias, 0, call.input(0).shape()[2] * position, call.input(position).shape()[2]);
    return x + reshape(own, {x.shape()[1], 1, x.shape()[3]});
  };
  const Value keys = after_past(call, 6, projection(1));
  const Value values = after_past(call, 7, projection(2));
  const Value y = attend_with_mask(call, widen(projection(0)), keys, values, call.optional_input(4),
                                   call.optional_input(5));
  return {like_first_input(call, y), keys, values};
}

// Rotary embeddings and GroupQueryAttention.

/// `x`, turned by the angles of `positions` in the tables that are the two inputs from `first` on.
Value rotated_at(Call& call, const Value& x, const Value& positions, std::size_t first,
                 bool interleaved) {
  const auto table = [&](std::size_t position) {
    require_rank(call.float_input(position), 2, 2);
    return widen(take(call.input(position), positions, 0));
  };
  const Value cosines = table(first);
  return ops::rotate_pairs(x, cosines, table(first + 1), cosines.shape().back() * 2, interleaved);
}

/// A single position is that of the first token.
Value rotary_embedding_at_positions(Call& call) {
  refuse_option(call, "is_packed_batching");
  if (call.real("scale", 1) != 1) fail("a scale other than 1 is not supported");
  Value x = widen(call.float_input(0));
  require_rank(x, 3, 4);
  require_rank(call.input(2), 2, 2);
  const Expr table_width = call.input(2).shape()[1] * 2;
  if (const std::int64_t stated = call.integer("rotary_embedding_dim", 0)) {
    call.require(Relation::equal, table_width, stated,
                 "rotary_embedding_dim and the tables' width");
  }
  const std::int64_t heads = call.integer("num_heads", 0);
  if (x.rank() == 3) x = split_heads(x, heads > 0 ? heads : floor_div(x.shape()[2], table_width));
  Value positions = cast(call.input(1), DType::i64);
  if (positions.rank() < 2) positions = single(positions) + along(ir::iota(x.shape()[2]), 1, 2);
  return like_first_input(call, rotated_at(call, x, positions, 2, call.flag("interleaved")));
}

/// The queries, the keys and the values, which may come side by side in the first input.
Values grouped_operands(Call& call) {
  require_rank(call.float_input(0), 3, 3);
  const Expr heads = positive_attribute(call, "num_heads");
  const Expr groups = positive_attribute(call, "kv_num_heads");
  if (call.optional_input(1)) {
    return {split_heads(call.input(0), heads), split_heads(call.input(1), groups),
            split_heads(call.input(2), groups)};
  }
  const Value all = split_heads(call.input(0), heads + groups * 2);
  return {slice(all, 1, 0, heads), slice(all, 1, heads, groups),
          slice(all, 1, heads + groups, groups)};
}

/// Each head's sink, if there are any: a score that joins the softmax, and weighs no value.
std::optional<Value> head_sinks(Call& call, const Value& query) {
  const bool is_smooth = call.integer("smooth_softmax", 0) > 0;
  std::optional<Value> sinks = call.optional_input(11);
  if (!sinks) return is_smooth ? std::optional(like(query, 0)) : std::nullopt;
  require_shape(call, *sinks, {query.shape()[1]}, "head_sink");
  return sinks;
}

/// The queries of each example come from `starts` on, among its `lengths` valid keys.
Value attend_in_groups(Call& call, const Value& query, const Value& keys, const Value& values,
                       const Value& starts, const Value& lengths) {
  ops::AttentionSettings settings = {.mask = call.optional_input(10),
                                     .query_starts = starts,
                                     .lengths = lengths,
                                     .sinks = head_sinks(call, query)};
  if (settings.mask) require_rank(*settings.mask, 4, 4);
  if (call.flag("causal", true)) settings.causal_offset = 0;
  if (const std::int64_t window = call.integer("local_window_size", -1); window >= 0) {
    // A window wider than all the positions hides nothing, and must not overflow.
    settings.window_offset = 1 - min(Expr(window), keys.shape()[2] + query.shape()[2]);
  }
  return attend(call, query, keys, values, settings);
}

/// As many as there are queries; or none, in a layer that reads the cache of another.
Expr count_of_new_keys(Call& call, const Value& query, const Value& key, const Value& value) {
  const Expr& queries = query.shape()[2];
  const Expr& keys = key.shape()[2];
  call.require(Relation::equal, value.shape()[2], keys, "the lengths of the value and the key");
  if (keys != queries) {
    call.require(Relation::equal, keys, queries * min(keys, 1),
                 "the lengths of the key, which may also be 0, and the query");
  }
  return keys;
}

/// The positions of `count` tokens. Of those for a first prompt, only the very first counts.
Value stated_positions(Call& call, const Value& given, const Expr& count, const Expr& total) {
  require_rank(given, 2, 2);
  call.require(Relation::less_equal, count, given.shape()[1], "the queries, and position_ids");
  const Value ids = slice(cast(given, DType::i64), 1, 0, count);
  const Value first = with_extent(with_extent(ids, 0, 1), 1, 1);
  return select(ir::from_extent(count) < ir::from_extent(total), ids, first + ir::iota(count));
}

/// Exporters may spell out that the cache is a plain one.
void refuse_other_caches(Call& call) {
  for (const char* name : {"sliding_window_cache", "kv_cache_bit_width"}) refuse_option(call, name);
  for (const char* name : {"k_quant_type", "v_quant_type"}) call.choice(name, {"NONE"});
}

Values group_query_attention(Call& call) {
  refuse_option(call, "qk_output");
  refuse_other_caches(call);
  const DType dtype = call.input(0).dtype();
  const Values operands = grouped_operands(call);
  Value query = widen(operands[0]);
  Value key = widen(operands[1]);
  const Expr batch = query.shape()[0];
  const Expr count = query.shape()[2];
  const Expr new_keys = count_of_new_keys(call, query, key, operands[2]);
  const Expr total = call.extent(single(call.input(6)), "total_sequence_length");
  // A first prompt may be padded at its end, and so be longer than its example.
  const Value lengths = reshape(cast(call.input(5), DType::i64), {batch}) + 1;
  const auto start_of_last = [&](const Expr& n) { return max(lengths - ir::from_extent(n), 0); };
  const Value starts = start_of_last(count);
  const Value key_starts = new_keys == count ? starts : start_of_last(new_keys);

  const bool interleaved = call.flag("rotary_interleaved");
  const std::optional<Value> ids = call.optional_input(9);
  for (const std::size_t table : {7, 8}) call.optional_input(table);
  if (call.flag("do_rotary")) {
    const Value positions =
        ids ? stated_positions(call, *ids, count, total) : unsqueeze(starts, {1}) + ir::iota(count);
    query = rotated_at(call, query, positions, 7, interleaved);
    const Value of_keys = new_keys == count ? positions : with_extent(positions, 1, new_keys);
    key = rotated_at(call, key, of_keys, 7, interleaved);
  }
  const Value keys = written_into_past(call, 3, cast(key, dtype), key_starts, total);
  const Value values = written_into_past(call, 4, operands[2], key_starts, total);
  // A cache may declare its width by a symbol, where that of the new tokens is a number.
  const auto in_use = [&](const Value& cache, const Value& fresh) {
    return with_shape(cache, {cache.shape()[0], fresh.shape()[1], total, fresh.shape()[3]});
  };
  const Value y = attend_in_groups(call, query, in_use(keys, key), in_use(values, operands[2]),
                                   starts, lengths);
  return {like_first_input(call, y), keys, values};
}

}  // namespace

OpRows fused_attention_ops() {
  return {
      {"Attention", attention_with_projections, microsoft_domain},
      {"GroupQueryAttention", group_query_attention, microsoft_domain},
      {"MultiHeadAttention", multi_head_attention, microsoft_domain},
      {"QAttention", quantized_attention, microsoft_domain},
      {"RotaryEmbedding", rotary_embedding_at_positions, microsoft_domain},
  };
}

}  // namespace plait::onnx
