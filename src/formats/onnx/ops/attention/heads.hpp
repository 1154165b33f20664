#pragma once

// What the attention ops of all domains share. They work on [batch, heads, length, width].

#include "formats/onnx/ops/arguments.hpp"
#include "ops/attention.hpp"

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
/// The attribute `scale`, in which 0 stands for the reciprocal root of the width.
Value stated_scale(Call& call, const Value& query);

}  // namespace plait::onnx
