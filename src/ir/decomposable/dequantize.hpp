#pragma once

// The parts of `Dequantize`, for those who build it and those who take it apart.

#include "ir/decomposable/weight_format.hpp"
#include "ir/node.hpp"

namespace plait::ir {

/// The row that `op` names. Its node's type rule has found that there is one.
const WeightFormat& format_of(const Dequantize& op);

/// The bytes of a row of `length` codes.
Expr bytes_of_codes(const WeightFormat& format, const Expr& length);

/// The first `length` codes along the last axis of `bytes`, one to a byte:
///
///     u4   [0x21, 0x03]   becomes, for a length of 3,   [1, 2, 3]
Value unpack_codes(const Value& bytes, const WeightFormat& format, const Expr& length);
/// The other way. Zeros fill the last group of each row.
Value pack_codes(const Value& codes, const WeightFormat& format);

/// A value for each element of `shape`, from one for each `block` positions along `axis`. The last
/// block may be short, and an extent of 1 broadcasts.
Value repeat_blocks(const Value& table, int axis, std::int64_t block, const Shape& shape);

/// The weights that `codes` stand for. The scales and the zero points or offsets are f32, and
/// broadcast to them.
Value scaled_codes(const WeightFormat& format, const Value& codes, const Value& scales,
                   const std::optional<Value>& shifts);

}  // namespace plait::ir
