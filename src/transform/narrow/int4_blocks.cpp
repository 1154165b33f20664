#include "transform/narrow/int4_blocks.hpp"

#include <vector>

#include "ir/build.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "ops/quantization.hpp"

namespace plait::transform {
namespace {

using ir::Value;

constexpr double lowest_int4 = -8;
constexpr double highest_int4 = 7;

/// The search puts a block's extreme weight at each of these levels. At -8 it has the finest grid
/// that holds it exactly, but another often fits the other 31 weights better.
constexpr double first_level = -7;
constexpr double level_step = -0.125;
constexpr int level_count = 16;

/// A weight's squared error counts by this plus its own square, in units of the block's extreme.
/// Plain least squares clips the large weights, which matter most: a language model then does worse
/// than without any search.
constexpr double least_importance = 0.2;

const ir::WeightFormat& int4_format() { return *ir::find_weight_format("u4"); }

/// The axes of the tensor, with those of a channel last.
ir::AxisList channels_in_rows(const Channels& channels) {
  const auto rank = static_cast<int>(channels.shape.size());
  const ir::AxisList apart = ir::other_axes(rank, channels.along);
  return ir::joined(apart, ir::other_axes(rank, apart));
}

Value along_last(BinaryOp op, const Value& x) { return reduce(op, x, {x.rank() - 1}, true); }

/// The element of the largest magnitude in each block, with its sign.
Value extremes_of(const Value& blocks) {
  const Value highest = along_last(BinaryOp::max, blocks);
  const Value lowest = along_last(BinaryOp::min, blocks);
  return select(compare(CompareOp::greater, highest, -lowest), highest, lowest);
}

Value codes_at(const Value& x, const Value& levels) {
  const Value rounded = unary(UnaryOp::round, x * levels);
  return binary(BinaryOp::min, binary(BinaryOp::max, rounded, like(x, lowest_int4)),
                like(x, highest_int4));
}

/// For [blocks, 32], gives [blocks, 1]. The level that errs least gives the codes, and least
/// squares the scale for those.
Value best_scales(const Value& blocks) {
  const Value extremes = extremes_of(blocks);
  const Value is_zero = compare(CompareOp::equal, extremes, like(extremes, 0));
  // From -1 to 1, so that no square overflows.
  const Value x = blocks / select(is_zero, like(extremes, 1), extremes);
  const Value importance = x * x + like(x, least_importance);

  // [blocks, 32, levels]
  const Value levels =
      cast(ir::iota(level_count), DType::f32) * like(x, level_step) + like(x, first_level);
  const Value each = unsqueeze(x, {2});
  const Value change = codes_at(each, levels) / levels - each;
  const Value errors = reduce(BinaryOp::add, unsqueeze(importance, {2}) * change * change, {1});
  const Value is_best = compare(CompareOp::equal, errors, along_last(BinaryOp::min, errors));
  const Value codes = codes_at(x, along_last(BinaryOp::min, select(is_best, levels, like(x, 0))));

  const Value fitted = along_last(BinaryOp::add, importance * codes * x) /
                       along_last(BinaryOp::add, importance * codes * codes);
  return select(is_zero, like(x, 0), fitted * extremes);
}

}  // namespace

Int4Blocks round_to_int4(const Value& x, const Channels& channels) {
  const Value ordered = permute(x, channels_in_rows(channels));
  const ir::Shape apart = ir::first_of(ordered.shape(), x.rank() - std::ssize(channels.along));
  const auto last = static_cast<int>(apart.size());
  const Value rows = reshape(ordered, ir::joined(apart, {channels.length()}));

  const ir::Expr count = ceil_div(rows.shape().back(), int4_block);
  const ir::Shape none(last, 0);
  const Value filled = pad(rows, ir::joined(none, {0}),
                           ir::joined(none, {count * int4_block - channels.length()}), like(x, 0));
  const Value blocks = reshape(filled, {product(apart) * count, int4_block});
  const Value scales = cast(best_scales(blocks), DType::bf16);

  // The codes are those for the scale as it is stored.
  const Value codes = ops::quantize_to_nibbles(
      blocks, cast(scales, DType::f32), ir::scalar(DType::u8, int4_format().implied_zero_point));
  return {
      pack_codes(slice(reshape(codes, filled.shape()), last, 0, channels.length()), int4_format()),
      reshape(scales, ir::joined(apart, {count}))};
}

Value widen_int4(const Int4Blocks& blocks, const Channels& channels) {
  const ir::Dequantize op = {.format = std::string(int4_format().name),
                             .length = channels.length(),
                             .axis = blocks.bytes.rank() - 1,
                             .block = int4_block};
  const Value rows = ir::make(op, {blocks.bytes, blocks.scales});
  const ir::AxisList order = channels_in_rows(channels);
  return permute(reshape(rows, ir::pick(ir::to_shape(channels.shape), order)),
                 ir::inverse_permutation(order));
}

}  // namespace plait::transform
