// Pack and Unpack. A row is read as the digits of numbers, lowest digit first.

#include <bit>

#include "formats/onnx/ops/quantized/quantization.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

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

Value pack_digits(Call& call) {
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", -1), x.rank());
  const DType dtype = call.has("output_type") ? to_dtype(call.integer("output_type")) : DType::u8;
  const auto [radix, size, width] = grouping_of(call);
  const Value groups = from_digits(move_axis(x, axis, x.rank() - 1), radix, size);
  const Value words = from_digits(to_digits(groups, 2, width), 2, word_bits(dtype));
  return move_axis(cast(words, dtype), x.rank() - 1, axis);
}

Value unpack_digits(Call& call) {
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", -1), x.rank());
  const Expr count = call.extent(single(call.input(1)), "count");
  const auto [radix, size, width] = grouping_of(call);
  const Expr bit_count = ceil_div(count, size) * width;
  call.require(Relation::equal, x.shape()[axis], ceil_div(bit_count, word_bits(x.dtype())),
               "the number of words");
  const Value bits = to_digits(move_axis(x, axis, x.rank() - 1), 2, word_bits(x.dtype()));
  const Value groups = from_digits(slice(bits, x.rank() - 1, 0, bit_count), 2, width);
  const Value codes = slice(to_digits(groups, radix, size), x.rank() - 1, 0, count);
  return move_axis(cast(codes, DType::u8), x.rank() - 1, axis);
}

}  // namespace

OpRows bit_packing_ops() {
  return {
      {"Pack", pack_digits},
      {"Unpack", unpack_digits},
  };
}

}  // namespace plait::onnx
