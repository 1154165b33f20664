#include "ir/packed/rounded_blocks.hpp"

#include <limits>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

constexpr const char* rounded_blocks_kind = "from_rounded_blocks";
constexpr const char* rounded_panels_kind = "from_rounded_panels";

constexpr int i16_bits = 16;

/// `x`, with `axis` as two: the blocks, and the positions in each.
Value cut_into_blocks(const Value& x, int axis, const Expr& size) {
  Shape shape = x.shape();
  shape[axis] = floor_div(shape[axis], size);
  shape.insert(shape.begin() + axis + 1, size);
  return reshape(x, shape);
}

/// The other way.
Value with_blocks_merged(const Value& x, int axis) {
  Shape shape = x.shape();
  shape[axis] = shape[axis] * shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return reshape(x, shape);
}

/// The scale that brings the norm along `axis` to `norm`. No square overflows or underflows in f64.
/// The root is rounded to f32 first, as a kernel's is; a power of two keeps it in range.
Value scale_for_norm(const Value& x, int axis, double norm) {
  const Value wide = cast(x, DType::f64);
  const Value squares = reduce(BinaryOp::add, wide * wide, {axis}, true);
  constexpr double shrink = 0x1p-15;
  return cast(unary(UnaryOp::sqrt, squares) * like(wide, shrink), DType::f32) *
         like(x, 1 / norm / shrink);
}

Value scale_for_largest(const Value& x, int axis, double largest) {
  return reduce(BinaryOp::max, unary(UnaryOp::abs, x), {axis}, true) / like(x, largest);
}

/// A subnormal scale would be too coarse to keep the codes in range, and an infinite one would give
/// a result of either sign.
Value normal_or_nan(const Value& scale) {
  const Value least = like(scale, std::numeric_limits<float>::min());
  return binary(BinaryOp::max, scale, least) + scale * like(scale, 0);
}

/// As i32, whose low bits are the codes.
Value rounded_bits(const Value& x, const Value& scales) {
  return bitcast(x * (like(x, 1) / scales) + like(x, rounding_offset), DType::i32);
}

/// The body of each composite here ends by merging blocks.
std::int64_t last_extent_of_blocks(const Composite& op) {
  return op.body->results().front().operand(0).shape().back().offset();
}

}  // namespace

std::optional<Rounding> Rounding::of(const Node& node) {
  const auto* op = node.as<Composite>();
  if (op == nullptr || op->kind != rounding_kind) return std::nullopt;
  return Rounding{node.types().front().dtype, last_extent_of_blocks(*op), node.types().size() > 2};
}

std::vector<Value> round_blocks(const Value& x, const Rounding& rounding) {
  return composite(rounding_kind, {x}, [&](const std::vector<Value>& operands) {
    const int axis = x.rank() - 1;
    const Value blocks = cut_into_blocks(operands[0], axis, rounding.block_size);
    const Value scales = normal_or_nan(rounding.dtype == DType::i16
                                           ? scale_for_norm(blocks, axis + 1, left_norm)
                                           : scale_for_largest(blocks, axis + 1, largest_byte));
    const Value codes = cast(rounded_bits(blocks, scales), rounding.dtype);
    std::vector<Value> results = {with_blocks_merged(codes, axis),
                                  with_blocks_merged(scales, axis)};
    if (rounding.has_totals) {
      results.push_back(reduce(BinaryOp::add, cast(codes, DType::i32), {axis + 1}));
    }
    return results;
  });
}

Value through_rounded_blocks(const Value& x, const Rounding& rounding, const Shape& shape,
                             std::optional<DType> stored) {
  std::vector<Value> rounded = round_blocks(x, rounding);
  if (stored) rounded.front() = cast(rounded.front(), *stored);
  return unpacked_by(rounded_blocks_kind, rounded, [&](const std::vector<Value>& copies) {
    const Value codes = cut_into_blocks(copies[0], x.rank() - 1, rounding.block_size);
    return make(Reshape{shape}, {cast(codes, DType::f32) * unsqueeze(copies[1], {x.rank()})});
  });
}

bool is_from_rounded_blocks(const Value& x) {
  return as_composite(x, rounded_blocks_kind) != nullptr;
}

std::int64_t block_size_of(const Value& left) {
  return last_extent_of_blocks(*left.as<Composite>());
}

Value through_rounded_panels(const Value& x, const PanelLayout& layout, std::int64_t block_size) {
  const int axis = layout.depth.back();
  const Value blocks = cut_into_blocks(x, axis, block_size);
  const Value scales = normal_or_nan(
      binary(BinaryOp::max, scale_for_norm(blocks, axis + 1, right_norm),
             scale_for_largest(blocks, axis + 1, std::numeric_limits<std::int16_t>::max())));
  const auto half = [&](int which) {
    return rounded_bits(slice(blocks, axis + 1, which, block_size / 2, 2), scales);
  };
  const Value low = binary(BinaryOp::bit_and, half(0), scalar(DType::i32, 0xffff));
  const Value high = binary(BinaryOp::shift_left, half(1), scalar(DType::i32, i16_bits));
  const Value words = with_blocks_merged(binary(BinaryOp::bit_or, low, high), axis);
  const Value table = with_blocks_merged(scales, axis);

  const PanelCutter of_words(words.shape(), layout);
  const PanelCutter of_table(table.shape(), layout);
  const auto unpack = [&](const std::vector<Value>& copies) {
    const Value pairs = unsqueeze(of_words.unpack(copies[0]), {axis + 1});
    const Value seconds = binary(BinaryOp::shift_right, pairs, like(pairs, i16_bits));
    const Value codes = cast(concat({pairs, seconds}, axis + 1), DType::i16);
    return cast(reshape(codes, x.shape()), DType::f32) *
           repeat_blocks(of_table.unpack(copies[1]), axis, block_size, x.shape());
  };
  return unpacked_by(rounded_panels_kind, {of_words.pack(words), of_table.pack(table)}, unpack);
}

bool is_from_rounded_panels(const Value& x) {
  return as_composite(x, rounded_panels_kind) != nullptr;
}

}  // namespace plait::ir
