#pragma once

// What the attention ops of all domains share. They work on [batch, heads, length, width].

#include "formats/onnx/ops/arguments.hpp"
#include "ops/attention_mask.hpp"

namespace plait::onnx {

/// From [batch, length, heads * width].
Value split_heads(const Value& x, const Expr& heads);
Value merge_heads(const Value& x);

/// Fails unless the attribute `name` is left out or `usual`.
void refuse_option(Call& call, std::string_view name, std::int64_t usual = 0);

/// An input, whose heads are split by the count in `attribute` if its rank is 3.
Value with_heads(Call& call, std::size_t position, std::string_view attribute);
/// Undoes `with_heads`, for a result that has the layout and the dtype of the first input.
Value like_first_input(Call& call, const Value& y);

/// Repeats each head of the keys or the values for the query heads that share it.
Value for_each_head(const Value& x, const Expr& heads);
/// The reciprocal root of the width.
Value default_scale(const Value& query);
/// The attribute `scale`, in which 0 stands for the default.
Value stated_scale(Call& call, const Value& query);

/// A mask that shows all the keys to all the queries.
ir::AttentionMask open_mask(const Value& query, const Value& keys);
/// Keys or values, with the dtype, the batch and the heads of `query`.
Value for_queries(const Value& x, const Value& query);
/// The products of queries and keys that have the same heads.
Value key_products(const Value& query, const Value& keys);
/// `scores`, bent to stay within the attribute `softcap`, if there is one.
Value soft_capped(Call& call, const Value& scores);

/// Turns pairs of the first `rotated` features by angles whose cosines and sines are
/// [batch, length, rotated / 2]. A pair is two neighbours if `interleaved`, and else half apart.
Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, const Expr& rotated,
                   bool interleaved);

}  // namespace plait::onnx
