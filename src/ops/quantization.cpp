#include "ops/quantization.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "ir/packed/factors.hpp"

namespace plait::ops {
namespace {

constexpr int nibble_bits = 4;

int bits_of(DType dtype) { return 8 * static_cast<int>(byte_size(dtype)); }

/// `round(steps) + zero`, within the range of an integer of `bits`.
Value round_and_saturate(const Value& steps, const Value& zero, int bits) {
  const double values = 1 << bits;
  const Value rounded = unary(UnaryOp::round, cast(steps, widened(steps.dtype())));
  const Value lowest = like(rounded, is_signed_integer(zero.dtype()) ? -values / 2 : 0);
  const Value highest = lowest + like(rounded, values - 1);
  Value y = rounded + cast(zero, rounded.dtype());
  y = select(compare(CompareOp::greater, y, lowest), y, lowest);
  y = select(compare(CompareOp::less, y, highest), y, highest);
  // From 1.5 / epsilon, floats are 1 apart, so the low bits are the integer. A cast would test the
  // range again.
  const Value shifted = y + like(y, 1.5 / traits(y.dtype()).epsilon);
  return cast(bitcast(shifted, y.dtype() == DType::f64 ? DType::i64 : DType::i32), zero.dtype());
}

/// A composite that applies `scaling` to `x` and `scale`, and then rounds and saturates.
Value quantizing(std::string kind, BinaryOp scaling, const Value& x, const Value& scale,
                 const Value& zero, int bits) {
  if (!is_integer(zero.dtype()) || bits > 16) {
    fail("{}{} gives integers of 16 bits or fewer, not {}",
         message_prefix(ir::OriginScope::current()), kind, to_string(zero.dtype()));
  }
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Value steps = binary(scaling, cast(operands[0], scale.dtype()), operands[1]);
    return {round_and_saturate(steps, operands[2], bits)};
  };
  const std::vector<Value> operands = {x, broadcast_to(scale, x.shape()),
                                       broadcast_to(zero, x.shape())};
  return ir::composite(std::move(kind), operands, trace).front();
}

/// Whether `x` is a slice that only shortens the last axis.
bool drops_padding(const Value& x) {
  const auto* op = x.as<ir::Slice>();
  if (op == nullptr) return false;
  Shape shape = x.operand(0).shape();
  shape.back() = x.shape().back();
  return op->shape == shape && op->starts == Shape(x.rank(), 0) && op->steps == Shape(x.rank(), 1);
}

}  // namespace

Value unpack_nibbles(const Value& bytes, DType dtype) {
  if (bytes.dtype() != DType::u8 || bytes.rank() == 0) {
    fail("{}packed nibbles must be u8 of rank 1 or more, not {}",
         message_prefix(ir::OriginScope::current()), to_string(bytes.type()));
  }
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    // Each nibble goes to the top of a byte and back, which extends its sign if it has one.
    const Value lifts = ir::constant(Array::from(std::vector<std::uint8_t>{nibble_bits, 0}, {2}));
    const Value lifted =
        binary(BinaryOp::shift_left, unsqueeze(operands[0], {bytes.rank()}), lifts);
    const Value pairs =
        binary(BinaryOp::shift_right, bitcast(lifted, dtype), ir::scalar(dtype, nibble_bits));
    Shape shape = bytes.shape();
    shape.back() = shape.back() * 2;
    return {reshape(pairs, shape)};
  };
  return ir::composite("unpack_nibbles", {bytes}, trace).front();
}

bool is_unpacked_nibbles(const Value& x) { return as_composite(x, "unpack_nibbles") != nullptr; }

Value nibbles_in_rows(const Value& codes) {
  const int last = codes.rank() - 1;
  const Expr& length = codes.shape()[last];
  if (drops_padding(codes) && is_unpacked_nibbles(codes.operand(0))) {
    return slice(codes.operand(0).operand(0), last, 0, ceil_div(length, 2));
  }
  const Value* source = &codes;
  while (source->as<ir::Reshape>() != nullptr) source = &source->operand(0);
  if (is_unpacked_nibbles(*source) && mod(length, 2) == 0) {
    return reshape(source->operand(0),
                   ir::joined(ir::first_of(codes.shape(), last), {floor_div(length, 2)}));
  }
  return pack_codes(codes, *ir::find_weight_format(nibble_bits, is_signed_integer(codes.dtype())));
}

bool holds_nibbles(const Value& x) {
  const Value* source = &x;
  while (is_view(source->node->op())) source = &source->operand(0);
  return is_unpacked_nibbles(*source) || as_composite(*source, "quantize_to_nibbles") != nullptr;
}

Value quantize(const Value& x, const Value& scale, const Value& zero) {
  return quantizing("quantize", BinaryOp::div, x, scale, zero, bits_of(zero.dtype()));
}

Value quantize_to_nibbles(const Value& x, const Value& scale, const Value& zero) {
  return quantizing("quantize_to_nibbles", BinaryOp::div, x, scale, zero, nibble_bits);
}

Value requantize(const Value& sums, const Value& factor, const Value& zero) {
  return quantizing("requantize", BinaryOp::mul, sums, factor, zero, bits_of(zero.dtype()));
}

Value dequantize(const Value& x, const Value& scale, const Value& zero, DType dtype) {
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const auto wide = [&](int i) { return cast(operands[i], widened(dtype)); };
    return {cast((wide(0) - wide(2)) * wide(1), dtype)};
  };
  const std::vector<Value> operands = {x, broadcast_to(scale, x.shape()),
                                       broadcast_to(zero, x.shape())};
  return ir::composite("dequantize", operands, trace).front();
}

Value dequantize_weights(const Value& codes, const Value& scale, const Value& zero) {
  if (codes.rank() == 0 || (codes.dtype() != DType::i8 && codes.dtype() != DType::u8)) {
    fail("{}quantized weights must be i8 or u8 of rank 1 or more, not {}",
         message_prefix(ir::OriginScope::current()), to_string(codes.type()));
  }
  const auto aligned = [&](const Value& table) {
    return unsqueeze(table, ir::axis_range(0, std::max(codes.rank() - table.rank(), 0)));
  };
  const ir::WeightFormat& format = *ir::find_weight_format(8, is_signed_integer(codes.dtype()));
  Values operands = {codes, aligned(scale)};
  if (format.implied_zero_point != 0 || !is_all_zeros(zero)) operands.push_back(aligned(zero));
  return ir::make(ir::Dequantize{std::string(format.name), codes.shape().back()}, operands);
}

}  // namespace plait::ops
