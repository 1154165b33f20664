#pragma once

// How the attention ops get from a past KV cache to the present one. A cache is
// [batch, heads, length, width]. driver/kv_cache/ keeps each of these from being copied.

#include "formats/onnx/ops/arguments.hpp"

namespace plait::onnx {

/// `x`, after the input at `position` if there is one.
Value after_past(Call& call, std::size_t position, const Value& x);

/// A cache of `length` or more: the input at `position` up to each example's entry of `starts`,
/// then `fresh`. What follows is zeros, unless the cache is updated in place.
Value written_into_past(Call& call, std::size_t position, const Value& fresh, const Value& starts,
                        const Expr& length);

/// The op TensorScatter.
Value tensor_scatter(Call& call);

}  // namespace plait::onnx
