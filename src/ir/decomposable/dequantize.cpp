#include "ir/decomposable/dequantize.hpp"

#include <fmt/format.h>

#include <limits>

#include "base/text.hpp"
#include "ir/build.hpp"
#include "ir/types/type_checker.hpp"

namespace plait::ir {
namespace {

/// So that no count of positions overflows.
constexpr std::int64_t largest_block = std::numeric_limits<std::int32_t>::max();

Shape with_last_extent(Shape shape, const Expr& extent) {
  shape.back() = extent;
  return shape;
}

void check_block_table(TypeChecker& checker, const Dequantize& op, const Type& table,
                       const Shape& shape, std::string_view what) {
  if (table.shape.size() != shape.size()) {
    checker.reject(fmt::format("the {} must have rank {}, as the codes do", what, shape.size()));
  }
  for (int axis = 0; axis < table.rank(); ++axis) {
    const Expr blocks = axis == op.axis ? ceil_div(shape[axis], op.block) : shape[axis];
    checker.need(TypeChecker::Relation::equal_or_one, table.shape[axis], blocks,
                 [&] { return fmt::format("the {} along axis {}", what, axis); });
  }
}

constexpr int bits_of_a_nibble = 4;
constexpr int bytes_of_a_word = 4;

/// `x`, with its last `count` axes in the shape `inner`.
Value with_inner_shape(const Value& x, int count, const Shape& inner) {
  return reshape(x, joined(first_of(x.shape(), x.rank() - count), inner));
}

/// The `bits` that some words hold of each code of a group: [..., bytes] becomes [..., codes].
Value unpack_words(const Value& bytes, int bits) {
  const std::int64_t words = bytes.shape().back().offset() / bytes_of_a_word;
  const int fields = 8 / bits;
  const Value shifts = reshape(cast(iota(fields), DType::u8) * like(bytes, bits), {fields, 1});
  const Value shifted = binary(BinaryOp::shift_right,
                               with_inner_shape(bytes, 1, {words, 1, bytes_of_a_word}), shifts);
  return with_inner_shape(binary(BinaryOp::bit_and, shifted, like(bytes, (1 << bits) - 1)), 3,
                          {words * fields * bytes_of_a_word});
}

/// The other way, for the lowest `bits` of each code.
Value pack_words(const Value& codes, int bits) {
  const int fields = 8 / bits;
  const std::int64_t words = codes.shape().back().offset() / fields / bytes_of_a_word;
  const Value masked = binary(BinaryOp::bit_and, codes, like(codes, (1 << bits) - 1));
  const Value apart = with_inner_shape(masked, 1, {words, fields, bytes_of_a_word});
  const auto field = [&](int i) {
    return binary(BinaryOp::shift_left, slice(apart, apart.rank() - 2, i, 1),
                  like(codes, i * bits));
  };
  Value bytes = field(0);
  for (int i = 1; i < fields; ++i) bytes = binary(BinaryOp::bit_or, bytes, field(i));
  return with_inner_shape(bytes, 3, {words * bytes_of_a_word});
}

Value unpack_split_codes(const Value& bytes, const WeightFormat& format, const Expr& length) {
  const Expr count = ceil_div(length, format.codes_per_group());
  const Value groups = with_inner_shape(bytes, 1, {count, format.bytes_per_group()});
  const int nibble_bytes = format.bytes_per_group() - bytes_of_a_word;
  const Value low = unpack_words(slice(groups, bytes.rank(), 0, nibble_bytes), bits_of_a_nibble);
  const Value high =
      unpack_words(slice(groups, bytes.rank(), nibble_bytes, bytes_of_a_word), format.high_bits());
  const Value codes = binary(BinaryOp::bit_or, low,
                             binary(BinaryOp::shift_left, high, like(high, bits_of_a_nibble)));
  return slice(with_inner_shape(codes, 2, {count * format.codes_per_group()}), bytes.rank() - 1, 0,
               length);
}

/// `codes` are whole groups.
Value pack_split_codes(const Value& codes, const WeightFormat& format, const Expr& count) {
  const Value groups = with_inner_shape(codes, 1, {count, format.codes_per_group()});
  const Value high = binary(BinaryOp::shift_right, groups, like(groups, bits_of_a_nibble));
  const Value bytes = concat(
      {pack_words(groups, bits_of_a_nibble), pack_words(high, format.high_bits())}, codes.rank());
  return with_inner_shape(bytes, 2, {count * format.bytes_per_group()});
}

}  // namespace

const WeightFormat& format_of(const Dequantize& op) { return *find_weight_format(op.format); }

Expr bytes_of_codes(const WeightFormat& format, const Expr& length) {
  return ceil_div(length, format.codes_per_group()) * format.bytes_per_group();
}

Value unpack_codes(const Value& bytes, const WeightFormat& format, const Expr& length) {
  if (format.is_split()) return unpack_split_codes(bytes, format, length);
  const int count = format.codes_per_byte();
  const int last = bytes.rank() - 1;
  if (count == 1) return slice(bytes, last, 0, length);
  // Each code goes to the top of a byte and back, which extends its sign if it has one.
  const Value top = scalar(DType::u8, 8 - format.bits);
  const Value lifts = top - cast(iota(count), DType::u8) * like(top, format.bits);
  const Value lifted = binary(BinaryOp::shift_left, unsqueeze(bytes, {last + 1}), lifts);
  const Value codes = binary(BinaryOp::shift_right, bitcast(lifted, format.code_dtype()),
                             scalar(format.code_dtype(), 8 - format.bits));
  const Shape whole_bytes = with_last_extent(bytes.shape(), bytes.shape().back() * count);
  return slice(reshape(codes, whole_bytes), last, 0, length);
}

Value pack_codes(const Value& codes, const WeightFormat& format) {
  const int count = format.codes_per_group();
  if (count == 1) return codes;
  const Expr size = ceil_div(codes.shape().back(), count);
  const Shape none(codes.rank(), 0);
  const Value low_bits = binary(BinaryOp::bit_and, bitcast(codes, DType::u8),
                                scalar(DType::u8, (1 << format.bits) - 1));
  const Value padded =
      pad(low_bits, none, with_last_extent(none, size * count - codes.shape().back()),
          like(low_bits, 0));
  if (format.is_split()) return pack_split_codes(padded, format, size);
  const auto part = [&](int i) {
    return binary(BinaryOp::shift_left, slice(padded, codes.rank() - 1, i, size, count),
                  like(padded, i * format.bits));
  };
  Value bytes = part(0);
  for (int i = 1; i < count; ++i) bytes = binary(BinaryOp::bit_or, bytes, part(i));
  return bytes;
}

Value repeat_blocks(const Value& table, int axis, std::int64_t block, const Shape& shape) {
  if (block == 1 || table.shape()[axis] == 1) return broadcast_to(table, shape);
  const Expr blocks = ceil_div(shape[axis], block);
  Shape copies = table.shape();
  copies[axis] = blocks;
  Shape whole_blocks = copies;
  whole_blocks[axis] = blocks * block;
  copies.insert(copies.begin() + axis + 1, block);
  const Value repeated = reshape(broadcast_to(unsqueeze(table, {axis + 1}), copies), whole_blocks);
  return broadcast_to(slice(repeated, axis, 0, shape[axis]), shape);
}

Value scaled_codes(const WeightFormat& format, const Value& codes, const Value& scales,
                   const std::optional<Value>& shifts) {
  Value x = cast(codes, DType::f32);
  if (shifts && format.shift == BlockShift::zero_point) return (x - *shifts) * scales;
  if (format.implied_zero_point != 0) x = x - like(x, format.implied_zero_point);
  return shifts ? x * scales + *shifts : x * scales;
}

std::vector<Type> Dequantize::infer(TypeChecker& checker) const {
  const WeightFormat* row = find_weight_format(format);
  if (row == nullptr) {
    const auto name_in = [](const WeightFormat& known) { return std::string(known.name); };
    checker.reject(fmt::format("the format \"{}\" is not one of {}", format,
                               join(weight_formats(), ", ", name_in)));
  }
  const std::size_t count = checker.operands().size();
  checker.require(count == 2 || count == 3, "it takes 2 or 3 operands");
  const Type& bytes = checker.type(0);
  if (bytes.dtype != row->stored_dtype()) {
    checker.reject(
        fmt::format("{} codes are stored as {}", format, to_string(row->stored_dtype())));
  }
  checker.require_axes({axis}, bytes);
  if (block < 1 || block > largest_block) {
    checker.reject(fmt::format("the block must be from 1 to {}, not {}", largest_block, block));
  }
  if (activation_bits != 0 && activation_bits != 8) {
    checker.reject(fmt::format("activation_bits must be 0 or 8, not {}", activation_bits));
  }
  checker.need(TypeChecker::Relation::less_equal, 0, length, "the length");
  checker.need(TypeChecker::Relation::equal, bytes.shape.back(), bytes_of_codes(*row, length),
               "the bytes of a row");

  const Shape shape = with_last_extent(bytes.shape, length);
  const auto fits_f32 = [](DType dtype) { return widened(dtype) == DType::f32; };
  checker.require(fits_f32(checker.type(1).dtype), "the scales must be f32, f16 or bf16");
  check_block_table(checker, *this, checker.type(1), shape, "scales");
  if (count == 3) {
    const Type& shifts = checker.type(2);
    const char* what = row->shift == BlockShift::offset ? "offsets" : "zero points";
    if (!fits_f32(shifts.dtype) && shifts.dtype != row->code_dtype()) {
      checker.reject(
          fmt::format("the {} must be {}, f32, f16 or bf16", what, to_string(row->code_dtype())));
    }
    check_block_table(checker, *this, shifts, shape, what);
  }
  return {{DType::f32, shape}};
}

std::vector<Value> Dequantize::decompose(const std::vector<Value>& operands) const {
  const Value codes = unpack_codes(operands[0], format_of(*this), length);
  const auto for_each_code = [&](const Value& table) {
    // A permute passes a plain broadcast, which matters for the activations between convolutions.
    const Value entries = table.type().elements() == 1 ? cast(table, DType::f32) : table;
    return cast(repeat_blocks(entries, axis, block, codes.shape()), DType::f32);
  };
  const auto shifts =
      operands.size() == 3 ? std::optional(for_each_code(operands[2])) : std::nullopt;
  return {scaled_codes(format_of(*this), codes, for_each_code(operands[1]), shifts)};
}

}  // namespace plait::ir
