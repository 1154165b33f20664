#pragma once

// What the families of quantized ops share.

#include "formats/onnx/ops/arguments.hpp"
#include "ir/decomposable/dequantize.hpp"

namespace plait::onnx {

/// Integers that stand for `(integers - zero) * scale`.
struct Quantized {
  Value integers;
  Value scale;
  Value zero;
};

/// The input at `position`, which must have `dtype`; or 0, if it is left out.
Value zero_point(Call& call, std::size_t position, DType dtype);

/// The three inputs from `first` on. The scale is widened.
Quantized quantized_input(Call& call, std::size_t first);

/// `x` as u8, with one scale and zero point that cover its elements and 0.
Quantized quantize_to_range(const Value& x);

/// A value for each element of `shape`, from one for each block of `size` positions along `axis`.
/// The last block may be short.
Value repeat_for_blocks(Call& call, const Value& blocks, std::int64_t size, int axis,
                        const Shape& shape);

/// The row of the table of formats for codes of so many `bits`.
const ir::WeightFormat& format_with_bits(std::int64_t bits, bool is_signed = false);

/// `bytes` itself, if it can hold packed codes.
Value packed_codes(const Value& bytes);

/// What the node's `accuracy_level` allows, as in `ir::Dequantize`.
int activation_bits(Call& call);

}  // namespace plait::onnx
