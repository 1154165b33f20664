// From floats to integers and back.

#include "formats/onnx/ops/quantized/quantization.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/detach.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

constexpr std::int64_t uint8_number = 2;

/// Lines a scale or a zero point up with the first input: per tensor, per axis or per block.
Value by_granularity(Call& call, const Value& parameter) {
  const Value& x = call.input(0);
  const std::int64_t axis = call.integer("axis", 1);
  const std::int64_t block_size = call.integer("block_size", 0);
  if (parameter.rank() <= 1 && parameter.type().elements() == 1) return single(parameter);
  if (block_size != 0) {
    return repeat_for_blocks(call, parameter, block_size, settle_axis(axis, x.rank()), x.shape());
  }
  require_rank(parameter, 1, 1);
  return along(parameter, settle_axis(axis, x.rank()), x.rank());
}

/// The dtype that the attribute `name` gives. 0 stands for none.
DType stated_dtype(Call& call, std::string_view name, DType fallback) {
  const std::int64_t number = call.integer(name, 0);
  return number == 0 ? fallback : to_dtype(number);
}

Value quantize_linear(Call& call) {
  call.ignore("saturate");  // Integers always do.
  const Value& x = call.input(0);
  const Value scale = by_granularity(call, call.input(1));
  const DType precision = stated_dtype(call, "precision", scale.dtype());
  const Value divisor = cast(scale, is_float(precision) ? precision : DType::f64);

  const std::int64_t stated = call.integer("output_dtype", 0);
  const std::optional<Value> given_zero = call.optional_input(2);
  const std::optional<DType> nibbles = nibble_dtype(stated);
  const DType dtype = nibbles                     ? *nibbles
                      : stated == 0 && given_zero ? given_zero->dtype()
                                                  : to_dtype(stated == 0 ? uint8_number : stated);
  const Value zero = zero_point(call, 2, dtype);
  const auto quantize =
      nibbles || ops::holds_nibbles(zero) ? ops::quantize_to_nibbles : ops::quantize;
  return quantize(x, divisor, by_granularity(call, zero));
}

Value dequantize_linear(Call& call) {
  const auto [integers, scale, zero] = quantized_input(call, 0);
  const DType dtype = stated_dtype(call, "output_dtype", call.input(1).dtype());
  if (!is_float(dtype)) fail("output_dtype must be a float, not {}", to_string(dtype));
  return ops::dequantize(integers, by_granularity(call, scale), by_granularity(call, zero), dtype);
}

Values dynamic_quantize_linear(Call& call) {
  const auto [integers, scale, zero] = quantize_to_range(call.float_input(0));
  return {integers, scale, zero};
}

}  // namespace

Value zero_point(Call& call, std::size_t position, DType dtype) {
  Value zero = call.optional_input(position).value_or(ir::scalar(dtype, 0));
  if (zero.dtype() != dtype) {
    fail("input {} is the zero point of {} values, but is {}", position, to_string(dtype),
         to_string(zero.type()));
  }
  return zero;
}

Quantized quantized_input(Call& call, std::size_t first) {
  const Value& x = call.input(first);
  if (!is_integer(x.dtype())) fail("input {} must be integers, not {}", first, to_string(x.type()));
  return {x, widen(call.float_input(first + 1)), zero_point(call, first + 2, x.dtype())};
}

Quantized quantize_to_range(const Value& x) {
  // The range is a measurement: a gradient through it would reach only the extreme elements.
  const Value measured = ops::detach(widen(x));
  // Rows first, so that threads can share that work and it can join the kernel that computes `x`.
  constexpr std::int64_t least_row = 256;
  const bool has_long_rows = x.rank() > 0 && likely(x.shape().back()) >= least_row;
  // The two ends are one value, so that one pass finds both.
  const auto of_rows = [&](BinaryOp op) {
    const Value rows =
        reduce(op, measured, ir::axis_range(has_long_rows ? x.rank() - 1 : 0, x.rank()));
    return unsqueeze(rows, {rows.rank()});
  };
  const Value ends = select(equal(ir::iota(2), 0), of_rows(BinaryOp::min), of_rows(BinaryOp::max));
  const auto extreme = [&](BinaryOp op, int end) {
    return reduce(op, at(ends, ends.rank() - 1, end), ir::axis_range(0, ends.rank() - 1));
  };
  const Value lowest = min(extreme(BinaryOp::min, 0), 0);
  const Value span = max(extreme(BinaryOp::max, 1), 0) - lowest;
  const Value scale = select(equal(span, 0), like(span, 1), span / 255);
  const Value zero = ops::quantize(-lowest, scale, ir::scalar(DType::u8, 0));
  return {ops::quantize(x, scale, zero), scale, zero};
}

Value repeat_for_blocks(Call& call, const Value& blocks, std::int64_t size, int axis,
                        const Shape& shape) {
  if (size < 1) fail("block_size must be positive, not {}", size);
  const int rank = static_cast<int>(shape.size());
  require_rank(blocks, rank, rank);
  const Expr& count = blocks.shape()[axis];
  call.require(Relation::equal, count, ceil_div(shape[axis], size), "the number of blocks");
  return ir::repeat_blocks(blocks, axis, size, shape);
}

const ir::WeightFormat& format_with_bits(std::int64_t bits, bool is_signed) {
  if (const ir::WeightFormat* format = ir::find_weight_format(bits, is_signed)) return *format;
  std::set<int> supported;
  for (const ir::WeightFormat& row : ir::weight_formats()) {
    if (row.is_signed == is_signed && !row.is_split()) supported.insert(row.bits);
  }
  fail("{}-bit weights are not supported, only those of {} bits", bits,
       join(supported, ", ", [](int count) { return std::to_string(count); }));
}

Value packed_codes(const Value& bytes) {
  if (bytes.dtype() != DType::u8) fail("packed codes must be u8, not {}", to_string(bytes.type()));
  require_rank(bytes, 1);
  return bytes;
}

int activation_bits(Call& call) {
  constexpr std::int64_t level_of_int8 = 4;
  // The other levels allow narrower floats, which Plait has no use for.
  return call.integer("accuracy_level", 0) == level_of_int8 ? 8 : 0;
}

OpRows quantization_ops() {
  return {
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"QuantizeLinear", quantize_linear},
      {"DequantizeLinear", dequantize_linear, microsoft_domain},
      {"QuantizeLinear", quantize_linear, microsoft_domain},
  };
}

}  // namespace plait::onnx
