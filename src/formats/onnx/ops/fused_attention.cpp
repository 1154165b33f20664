// The attention ops of com.microsoft. Tensors are [batch, heads, length, width].

#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/composites.hpp"

namespace plait::onnx {
namespace {

void refuse_flag(Call& call, std::string_view name) {
  if (call.integer(name, 0) > 0) fail("{} is not supported", name);
}

/// The attention of widened operands, with `bias` added to the scores.
Value attend(Call& call, const Value& query, const Value& keys, const Value& values,
             const Value& bias) {
  const double stated = call.real("scale", 0);
  const Value scaled = query * (stated != 0 ? like(query, stated) : default_scale(query));
  const auto operand = [&](const Value& x) { return for_each_head(widen(x), query.shape()[1]); };
  Value scores = matmul(scaled, move_axis(operand(keys), 3, 2));
  if (const double cap = call.real("softcap", 0); cap > 0) scores = tanh(scores / cap) * cap;
  const Value weights = ir::softmax(scores + broadcast_to(bias, scores.shape()), {3});
  return like_first_input(call, matmul(weights, operand(values)));
}

Value optional_bias(Call& call, std::size_t position, const Value& query) {
  return widen(call.optional_input(position).value_or(like(query, -0.0)));
}

Value hidden_unless(const Value& is_seen, const Value& bias) {
  return select(is_seen, bias, like(bias, -infinity));
}

// Attention and MultiHeadAttention.

/// Which keys a mask shows: it has a length for each example, or a flag for each key or score.
Value shown_keys(const Value& mask, const Expr& keys) {
  require_rank(mask, 1, 3);
  if (mask.rank() == 1) return ir::iota(keys) < along(cast(mask, DType::i64), 0, 4);
  return unsqueeze(mask > 0, mask.rank() == 2 ? AxisList{1, 2} : AxisList{1});
}

/// Input 5 is a bias, and the one at `mask_position` a mask.
Value attend_with_mask(Call& call, const Value& query, const Value& keys, const Value& values,
                       std::size_t mask_position) {
  const Expr& queries = query.shape()[2];
  const Expr& length = keys.shape()[2];
  Value bias = optional_bias(call, 5, query);
  const Value penalty = like(bias, call.real("mask_filter_value", -10000));
  if (const auto mask = call.optional_input(mask_position)) {
    bias = bias + select(shown_keys(*mask, length), like(bias, 0), penalty);
  }
  if (call.flag("unidirectional")) {
    const Value own = along(ir::iota(queries), 0, 2) + ir::from_extent(length - queries);
    bias = hidden_unless(~(ir::iota(length) > own), bias);
  }
  return attend(call, query, keys, values, bias);
}

Values attention_with_projections(Call& call) {
  refuse_flag(call, "do_rotary");
  refuse_flag(call, "past_present_share_buffer");
  const Value& x = call.float_input(0);
  require_rank(x, 3, 3);
  require_rank(call.input(1), 2, 2);
  Value all = matmul(widen(x), widen(call.input(1)));
  all = all + broadcast_to(optional_bias(call, 2, all), all.shape());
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

  if (const auto past = call.optional_input(4)) {
    require_rank(*past, 5, 5);
    for (const int i : {1, 2}) {
      const Value earlier = reshape(slice(*past, 0, i - 1, 1), extents_between(*past, 1, 5));
      parts[i] = ir::concat({widen(earlier), parts[i]}, 2);
    }
  }
  Values results = {attend_with_mask(call, parts[0], parts[1], parts[2], 3)};
  if (call.output_count() > 1) {
    const Value present = ir::concat({unsqueeze(parts[1], {0}), unsqueeze(parts[2], {0})}, 0);
    results.push_back(cast(present, x.dtype()));
  }
  return results;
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
  return {attend_with_mask(call, widen(projection(0)), keys, values, 4), keys, values};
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
  return rotate_pairs(x, cosines, table(first + 1), cosines.shape().back() * 2, interleaved);
}

/// A single position is that of the first token.
Value rotary_embedding_at_positions(Call& call) {
  refuse_flag(call, "is_packed_batching");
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

/// A cache of `length` or more: the input at `position` up to `starts`, then `fresh`, then zeros.
Value appended(Call& call, std::size_t position, const Value& fresh, const Value& starts,
               const Expr& length) {
  Shape empty = fresh.shape();
  empty[2] = 0;
  const Value past = call.optional_input(position).value_or(ir::zeros({fresh.dtype(), empty}));
  require_rank(past, 4, 4);
  const Expr room = max(length - past.shape()[2], 0);
  const Value grown = pad(past, Shape(4, 0), {0, 0, room, 0}, like(past, 0));
  const Value kept =
      select(along(ir::iota(grown.shape()[2]), 2, 4) < starts, grown, like(grown, 0));
  const Value places = starts + along(ir::iota(fresh.shape()[2]), 2, 4);
  return ir::make(ir::Scatter{2, std::nullopt}, {kept, broadcast_to(places, fresh.shape()), fresh});
}

Values group_query_attention(Call& call) {
  refuse_flag(call, "smooth_softmax");
  refuse_flag(call, "qk_output");
  const DType dtype = call.input(0).dtype();
  const Values operands = grouped_operands(call);
  Value query = widen(operands[0]);
  Value key = widen(operands[1]);
  const Expr batch = query.shape()[0];
  const Expr count = query.shape()[2];
  const Expr total = call.extent(single(call.input(6)), "total_sequence_length");
  // A first prompt may be padded at its end, and so be longer than its example.
  const Value lengths = reshape(cast(call.input(5), DType::i64), {batch, 1, 1, 1}) + 1;
  const Value starts = max(lengths - ir::from_extent(count), 0);
  const Value own = starts + along(ir::iota(count), 2, 4);

  const bool interleaved = call.flag("rotary_interleaved");
  const Value positions = call.optional_input(9).value_or(reshape(own, {batch, count}));
  for (const std::size_t table : {7, 8}) call.optional_input(table);
  if (call.flag("do_rotary")) {
    query = rotated_at(call, query, positions, 7, interleaved);
    key = rotated_at(call, key, positions, 7, interleaved);
  }
  const Value keys = appended(call, 3, cast(key, dtype), starts, total);
  const Value values = appended(call, 4, operands[2], starts, total);

  const Value other = ir::iota(total);
  Value is_seen = call.flag("causal", true) ? ~(other > own) : other < lengths;
  if (const std::int64_t window = call.integer("local_window_size", -1); window >= 0) {
    is_seen = is_seen & (own - other < ir::from_extent(window));
  }
  const Value bias = hidden_unless(is_seen, optional_bias(call, 10, query));
  return {attend(call, query, slice(keys, 2, 0, total), slice(values, 2, 0, total), bias), keys,
          values};
}

}  // namespace

OpRows fused_attention_ops() {
  return {
      {"Attention", attention_with_projections, microsoft_domain},
      {"GroupQueryAttention", group_query_attention, microsoft_domain},
      {"MultiHeadAttention", multi_head_attention, microsoft_domain},
      {"RotaryEmbedding", rotary_embedding_at_positions, microsoft_domain},
  };
}

}  // namespace plait::onnx
