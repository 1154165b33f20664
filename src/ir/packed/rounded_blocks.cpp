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
constexpr const char* panel_rounding_kind = "round_panels";
constexpr const char* column_rounding_kind = "round_columns";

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

/// Matrices, [batch, taps, K, columns], as [batch, taps, blocks, size, columns].
Value in_whole_blocks(const Value& matrices, std::int64_t size) {
  const Expr& depth = matrices.shape()[2];
  const Shape after = {0, 0, ceil_div(depth, size) * size - depth, 0};
  return cut_into_blocks(pad(matrices, Shape(4, 0), after, like(matrices, 0)), 2, size);
}

/// Of a right operand, whose blocks lie along `axis`. That axis is halved in the words, and has an
/// extent of 1 in the scales.
std::vector<Value> words_and_scales(const Value& blocks, int axis) {
  const Value scales = normal_or_nan(
      binary(BinaryOp::max, scale_for_norm(blocks, axis, right_norm),
             scale_for_largest(blocks, axis, std::numeric_limits<std::int16_t>::max())));
  const auto half = [&](int which) {
    return rounded_bits(slice(blocks, axis, which, floor_div(blocks.shape()[axis], 2), 2), scales);
  };
  const Value low = binary(BinaryOp::bit_and, half(0), scalar(DType::i32, 0xffff));
  const Value high = binary(BinaryOp::shift_left, half(1), scalar(DType::i32, i16_bits));
  return {binary(BinaryOp::bit_or, low, high), scales};
}

/// `copies` are the codes, the scales and any totals.
Value from_rounded_blocks(const std::vector<Value>& copies, std::int64_t size, const Shape& shape) {
  return unpacked_by(rounded_blocks_kind, copies, [&](const std::vector<Value>& given) {
    const Value codes = reshape(given[0], joined(given[1].shape(), {size}));
    return make(Reshape{shape}, {cast(codes, DType::f32) * unsqueeze(given[1], {given[1].rank()})});
  });
}

/// `copies` are the panels of words and of scales of an operand of `shape`, which is given `as`.
Value from_rounded_panels(const std::vector<Value>& copies, const Shape& shape,
                          const PanelLayout& layout, std::int64_t size, const Shape& as) {
  const int axis = layout.depth.back();
  const auto unpack = [&](const Value& panels, std::int64_t terms_for_each) {
    Shape own = shape;
    own[axis] = floor_div(shape[axis], terms_for_each);
    return PanelCutter(own, layout).unpack(panels);
  };
  return unpacked_by(rounded_panels_kind, copies, [&](const std::vector<Value>& given) {
    const Value pairs = unsqueeze(unpack(given[0], 2), {axis + 1});
    const Value seconds = binary(BinaryOp::shift_right, pairs, like(pairs, i16_bits));
    const Value codes = cast(concat({pairs, seconds}, axis + 1), DType::i16);
    return reshape(cast(reshape(codes, shape), DType::f32) *
                       repeat_blocks(unpack(given[1], size), axis, size, shape),
                   as);
  });
}

/// The body of `round_blocks`, and of its inverse, ends by merging blocks.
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
  return from_rounded_blocks(rounded, rounding.block_size, shape);
}

bool is_from_rounded_blocks(const Value& x) {
  return as_composite(x, rounded_blocks_kind) != nullptr;
}

std::int64_t block_size_of(const Value& left) {
  return last_extent_of_blocks(*left.as<Composite>());
}

Value through_rounded_panels(const Value& x, const PanelLayout& layout, std::int64_t block_size) {
  const int axis = layout.depth.back();
  std::vector<Value> copies = words_and_scales(cut_into_blocks(x, axis, block_size), axis + 1);
  for (Value& copy : copies) {
    copy = with_blocks_merged(copy, axis);
    copy = PanelCutter(copy.shape(), layout).pack(copy);
  }
  return from_rounded_panels(copies, x.shape(), layout, block_size, x.shape());
}

bool is_from_rounded_panels(const Value& x) {
  return as_composite(x, rounded_panels_kind) != nullptr;
}

std::optional<TileRounding> TileRounding::of(const Node& node) {
  const auto* op = node.as<Composite>();
  if (op == nullptr) return std::nullopt;
  const Shape& shape = node.types().front().shape;
  if (op->kind == column_rounding_kind) return TileRounding{shape.back().offset()};
  if (op->kind != panel_rounding_kind) return std::nullopt;
  return TileRounding{2 * shape.end()[-2].offset(), static_cast<int>(shape.back().offset())};
}

Value through_rounded_tiles(const Value& x, const PanelLayout& layout, std::int64_t block_size,
                            const Shape& shape) {
  // Panels of one column are the operand in order, with nothing added.
  PanelLayout single = layout;
  single.width = 1;
  const Value lines = PanelCutter(x.shape(), single).pack(x);
  const std::size_t batch_axes = lines.shape().size() - layout.depth.size() - 2;
  const Shape batch = first_of(lines.shape(), batch_axes);
  const Shape taps = pick(x.shape(), first_of(layout.depth, layout.depth.size() - 1));
  const Expr& depth = x.shape()[layout.depth.back()];
  const Value matrices = move_axis(
      reshape(lines, {product(batch), lines.shape()[batch_axes], product(taps), depth}), 1, 3);

  const auto round = [&](const std::vector<Value>& operands) {
    const Value blocks = in_whole_blocks(operands[0], block_size);
    const PanelCutter cutter(blocks.shape(), {{0}, {1, 2, 3}, layout.width});
    std::vector<Value> results = words_and_scales(cutter.pack(blocks), 4);
    results[1] = with_blocks_merged(results[1], 3);
    return results;
  };
  std::vector<Value> copies = composite(panel_rounding_kind, {matrices}, round);
  const Shape outer = joined(joined(batch, {copies[0].shape()[1]}), taps);
  const Expr blocks = ceil_div(depth, block_size);
  copies = {reshape(copies[0], joined(outer, {blocks * (block_size / 2), layout.width})),
            reshape(copies[1], joined(outer, {blocks, layout.width}))};
  Shape filled = x.shape();
  filled[layout.depth.back()] = blocks * block_size;
  return from_rounded_panels(copies, filled, layout, block_size, shape);
}

Value through_rounded_columns(const Value& x, std::int64_t block_size) {
  const Shape outer = first_of(x.shape(), x.rank() - 2);
  const Expr& rows = x.shape().end()[-2];
  const Expr& depth = x.shape().back();
  const Value matrices = move_axis(reshape(x, {product(outer), 1, rows, depth}), 2, 3);
  const auto round = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    const Value blocks = move_axis(in_whole_blocks(operands[0], block_size), 3, 4);
    const Value scales = normal_or_nan(scale_for_norm(blocks, 4, left_norm));
    return {cast(rounded_bits(blocks, scales), DType::i16), with_blocks_merged(scales, 3)};
  };
  std::vector<Value> copies = composite(column_rounding_kind, {matrices}, round);
  const Shape lines = joined(outer, {ceil_div(depth, block_size), rows});
  return from_rounded_blocks(copies, block_size, joined(lines, {block_size}));
}

bool is_rounding(const Node& node) {
  const auto* op = node.as<Composite>();
  return op != nullptr && (op->kind == rounding_kind || op->kind == panel_rounding_kind ||
                           op->kind == column_rounding_kind);
}

}  // namespace plait::ir
