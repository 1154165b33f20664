#pragma once

// Composites between floats and the integers that stand for them. Scales and zero points broadcast
// to the first operand's shape.

#include "ops/types.hpp"

namespace plait::ops {

/// The nibbles of u8 `bytes`, low one first, so that the last axis is twice as long. `dtype` is u8,
/// or i8 to read them as signed.
Value unpack_nibbles(const Value& bytes, DType dtype);
bool is_unpacked_nibbles(const Value& x);
/// The other way, with each row in bytes of its own. Mostly these are the very bytes that the codes
/// were unpacked from.
Value nibbles_in_rows(const Value& codes);
/// Whether `x` is a view of what `unpack_nibbles` or `quantize_to_nibbles` gave.
bool holds_nibbles(const Value& x);

/// `round(x / scale) + zero`, saturated to the dtype of `zero`, which has 8 or 16 bits. The
/// division is in the dtype of `x` and `scale`. Ties go to even, and NaN gives the lowest value.
Value quantize(const Value& x, const Value& scale, const Value& zero);
/// The same, saturated to 4 bits. Each element still takes a byte.
Value quantize_to_nibbles(const Value& x, const Value& scale, const Value& zero);
/// The same for the i32 sums of a product, which are multiplied by the f32 `factor`.
Value requantize(const Value& sums, const Value& factor, const Value& zero);

/// `(x - zero) * scale`, computed in f32 or better and rounded once to `dtype`.
Value dequantize(const Value& x, const Value& scale, const Value& zero, DType dtype);

/// The same in f32, for 8-bit weights, as an `ir::Dequantize`.
Value dequantize_weights(const Value& codes, const Value& scale, const Value& zero);

}  // namespace plait::ops
