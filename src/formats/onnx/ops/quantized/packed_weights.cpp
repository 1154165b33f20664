// Ops on codes that are packed several to a byte, or quantized in blocks.

#include <bit>

#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

// Weights in blocks.

int weight_bits(Call& call) {
  const std::int64_t bits = call.integer("bits", 4);
  if (bits != 4 && bits != 8) fail("{}-bit weights are not supported, only 4 and 8 bits", bits);
  return static_cast<int>(bits);
}

/// The unsigned codes of `bits` that lie along the last axis of `bytes`.
Value codes_in(const Value& bytes, int bits) {
  if (bytes.dtype() != DType::u8) fail("packed codes must be u8, not {}", to_string(bytes.type()));
  return bits == 4 ? unpack_nibbles(bytes, DType::u8) : bytes;
}

Value first_of_last_axis(const Value& x, const Expr& count) {
  return slice(x, x.rank() - 1, 0, count);
}

Value middle_code(int bits) { return ir::scalar(DType::u8, 1 << (bits - 1)); }

/// The weights of a MatMulNBits, as [N, K].
Value block_weights(Call& call, DType dtype) {
  const int bits = weight_bits(call);
  const Expr features = positive_attribute(call, "N");
  const Expr depth = positive_attribute(call, "K");
  const std::int64_t block_size = positive_attribute(call, "block_size");
  const Expr blocks = ceil_div(depth, block_size);
  const auto rows_of_codes = [&](const Value& bytes, const Expr& stored, const Expr& wanted) {
    const Value rows = reshape(bytes, {features, ceil_div(stored * bits, 8)});
    return first_of_last_axis(codes_in(rows, bits), wanted);
  };
  const Value codes = rows_of_codes(call.input(1), blocks * block_size, depth);
  const auto for_each_code = [&](const Value& parameter) {
    const Value table = reshape(parameter, {features, blocks});
    const std::optional<Value> groups = call.optional_input(4);
    if (!groups) return repeat_for_blocks(call, table, block_size, 1, codes.shape());
    require_rank(*groups, 1, 1);
    return take(table, first_of_last_axis(*groups, depth), 1);
  };
  Value zero = middle_code(bits);
  if (const auto given = call.optional_input(3)) {
    zero = for_each_code(is_float(given->dtype()) ? *given : rows_of_codes(*given, blocks, blocks));
  }
  return dequantize(codes, for_each_code(call.float_input(2)), zero, dtype);
}

Value matmul_n_bits(Call& call) {
  call.ignore("accuracy_level");  // A narrower precision is a licence, and not a demand.
  if (call.flag("weight_prepacked")) fail("weights that are packed for a GPU are not supported");
  const Value a = widen(call.float_input(0));
  Value y = matmul(a, move_axis(block_weights(call, a.dtype()), 1, 0));
  if (const auto bias = call.optional_input(5)) y = y + broadcast_to(widen(*bias), y.shape());
  return cast(y, call.input(0).dtype());
}

/// Only what is taken is dequantized. By the op's definition, an index out of range gives zeros.
Value gather_block_quantized(Call& call) {
  const int bits = weight_bits(call);
  const Value& data = call.input(0);
  const bool is_in_bytes = !holds_nibbles(data);
  const Value codes = is_in_bytes ? codes_in(data, bits) : data;
  const int axis = settle_axis(call.integer("gather_axis", 0), codes.rank());
  const int block_axis = settle_axis(call.integer("quantize_axis", 1), codes.rank());

  const Value indices = cast(call.input(1), DType::i64);
  const Value extent = ir::from_extent(codes.shape()[axis]);
  const Value is_inside = (indices < extent) & ~(indices < -extent);
  const auto taken = [&](const Value& table) {
    return take(table, select(is_inside, indices, like(indices, 0)), axis);
  };
  const auto for_each_code = [&](const Value& parameter) {
    const std::int64_t block_size = call.integer("block_size", 128);
    return taken(repeat_for_blocks(call, parameter, block_size, block_axis, codes.shape()));
  };
  const Value scale = for_each_code(call.float_input(2));
  Value zero = is_in_bytes ? middle_code(bits) : like(codes, 0);
  if (const auto given = call.optional_input(3)) {
    const Expr& count = call.input(2).shape().back();
    zero = for_each_code(is_in_bytes ? first_of_last_axis(codes_in(*given, bits), count) : *given);
  }
  const Value y = dequantize(taken(codes), scale, zero, scale.dtype());
  const Shape mask_shape = ir::joined(indices.shape(), Shape(codes.rank() - axis - 1, 1));
  return select(reshape(is_inside, mask_shape), y, like(y, 0));
}

// Pack and Unpack. A row is read as the digits of numbers, lowest digit first.

/// How codes form groups, each of which is stored as a number of `width` bits.
struct Grouping {
  std::uint64_t radix;
  std::int64_t size;
  int width;
};

Grouping grouping_of(Call& call) {
  if (call.has("bits")) {
    const std::int64_t bits = call.integer("bits");
    if (bits < 1 || bits > 8) fail("bits must be from 1 to 8, not {}", bits);
    return {1U << bits, 1, static_cast<int>(bits)};
  }
  const std::int64_t radix = call.integer("radix");
  const std::int64_t size = positive_attribute(call, "group_size");
  if (radix < 2 || radix > 256) fail("radix must be from 2 to 256, not {}", radix);
  std::int64_t values = 1;
  for (std::int64_t i = 0; i < size; ++i) {
    if (__builtin_mul_overflow(values, radix, &values)) fail("a group does not fit in an i64");
  }
  const auto width = std::bit_width(static_cast<std::uint64_t>(values - 1));
  return {static_cast<std::uint64_t>(radix), size, static_cast<int>(width)};
}

Value place_values(std::uint64_t radix, std::int64_t digits) {
  std::vector<std::uint64_t> powers(digits, 1);
  for (std::int64_t i = 1; i < digits; ++i) powers[i] = powers[i - 1] * radix;
  return ir::constant(Array::from(powers, {digits}));
}

/// A number for each `digits` of the last axis, which is filled up with zeros.
Value from_digits(const Value& x, std::uint64_t radix, std::int64_t digits) {
  const Expr count = ceil_div(x.shape().back(), digits);
  const Shape none(x.rank(), 0);
  Shape after = none;
  after.back() = count * digits - x.shape().back();
  const Value groups = reshape(pad(cast(x, DType::u64), none, after, ir::scalar(DType::u64, 0)),
                               ir::joined(extents_between(x, 0, x.rank() - 1), {count, digits}));
  return reduce(BinaryOp::add, groups * place_values(radix, digits), {x.rank()});
}

/// `digits` in the place of each number of the last axis.
Value to_digits(const Value& x, std::uint64_t radix, std::int64_t digits) {
  const Value shifted = unsqueeze(cast(x, DType::u64), {x.rank()}) / place_values(radix, digits);
  Shape shape = x.shape();
  shape.back() = shape.back() * digits;
  return reshape(binary(BinaryOp::rem, shifted, like(shifted, static_cast<double>(radix))), shape);
}

std::int64_t word_bits(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32) {
    fail("the packed words must be u8 or u32, not {}", to_string(dtype));
  }
  return 8 * static_cast<std::int64_t>(byte_size(dtype));
}

Value pack_codes(Call& call) {
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", -1), x.rank());
  const DType dtype = call.has("output_type") ? to_dtype(call.integer("output_type")) : DType::u8;
  const auto [radix, size, width] = grouping_of(call);
  const Value groups = from_digits(move_axis(x, axis, x.rank() - 1), radix, size);
  const Value words = from_digits(to_digits(groups, 2, width), 2, word_bits(dtype));
  return move_axis(cast(words, dtype), x.rank() - 1, axis);
}

Value unpack_codes(Call& call) {
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", -1), x.rank());
  const Expr count = call.extent(single(call.input(1)), "count");
  const auto [radix, size, width] = grouping_of(call);
  const Expr bit_count = ceil_div(count, size) * width;
  call.require(Relation::equal, x.shape()[axis], ceil_div(bit_count, word_bits(x.dtype())),
               "the number of words");
  const Value bits = to_digits(move_axis(x, axis, x.rank() - 1), 2, word_bits(x.dtype()));
  const Value groups = from_digits(first_of_last_axis(bits, bit_count), 2, width);
  const Value codes = first_of_last_axis(to_digits(groups, radix, size), count);
  return move_axis(cast(codes, DType::u8), x.rank() - 1, axis);
}

}  // namespace

OpRows packed_weight_ops() {
  return {
      {"Pack", pack_codes},
      {"Unpack", unpack_codes},
      {"GatherBlockQuantized", gather_block_quantized, microsoft_domain},
      {"MatMulNBits", matmul_n_bits, microsoft_domain},
  };
}

}  // namespace plait::onnx
