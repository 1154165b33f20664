#include "schedule/cpu/attention/rounded_keys.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "loop/math.hpp"
#include "schedule/cpu/attention/pair_rounding.hpp"
#include "schedule/cpu/attention/rounded_values.hpp"
#include "schedule/cpu/attention/score_gain.hpp"
#include "schedule/cpu/rounding.hpp"

namespace plait::schedule::cpu {
namespace {

/// Rounding adds at most 32 to the norm of so many codes, and a product still fits an i32.
constexpr std::int64_t widest_rounded_head = 4096;
/// Added to each sum of squares, so that no scale is zero and no square's underflow matters.
constexpr double least_squares = 1e-24;

/// The greatest `|query| |key|` that is multiplied in i16. Its score is off by about 6e-4. Less
/// would send more heads of real models to f32.
constexpr double largest_rounded_product = 64;
/// Keeps the limit finite.
constexpr double least_gain = 1e-6;

/// The scale that gives a row the norm `rounded_norm`; infinite if its norm is NaN.
Register scale_for_norm(loop::Builder& builder, Register squares, double rounded_norm) {
  const Register norm = builder.unary(
      UnaryOp::sqrt,
      builder.binary(BinaryOp::add, squares, builder.literal(squares, least_squares)));
  return builder.select(
      is_finite(builder, norm),
      builder.binary(BinaryOp::mul, norm, builder.literal(norm, 1 / rounded_norm)),
      builder.literal(norm, std::numeric_limits<double>::infinity()));
}

}  // namespace

bool RoundedKeys::suits(const KernelWriter& writer, const AttentionHead& head) {
  return is_worth_rounding(writer, head, head.width) && head.width.constant() &&
         prove_less_equal(head.width, widest_rounded_head) && std::isfinite(score_gain(head.op));
}

RoundedKeys::RoundedKeys(KernelWriter& writer, const AttentionHead& head, const Panels& panels,
                         const KeyBlock& block)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      panels_(panels),
      block_(block),
      pairs_(ceil_div(head.width, 2)),
      query_words_(panels.allocate_for_each(DType::i32, pairs_)),
      query_scales_(panels.allocate_for_each(DType::f32, 1)),
      keys_(writer.scratch(DType::i16, block.key_stride * block_keys)),
      key_scales_(writer.scratch(DType::f32, block_keys + panels.lanes)) {}

void RoundedKeys::round_queries(const Expr& place, const Expr& column,
                                const loop::Address& queries) {
  const int lanes = panels_.lanes;
  const Expr lane = column + panels_.lane(lanes);
  const loop::Buffer rows = builder_.alias(DType::f32, queries);
  const Register zero = builder_.literal(traits(DType::f32).zero, lanes);
  const Register squares = builder_.variable(zero);
  const Register largest = builder_.variable(zero);
  builder_.repeat(pairs_, [&](const Expr& pair) {
    const Register a = panels_.load(rows, 2 * pair, lanes);
    const Register b = panels_.load(rows, 2 * pair + 1, lanes);
    const Register a_squared = builder_.binary(BinaryOp::mul, a, a);
    const Register both = builder_.multiply_add(b, b, a_squared);
    builder_.assign(squares, builder_.binary(BinaryOp::add, squares, both));
    builder_.assign(largest, greater_number(builder_, largest, both));
  });
  // No element exceeds the norm of its pair.
  const Register for_norm = scale_for_norm(builder_, squares, ir::right_norm);
  const Register scale =
      greater_number(builder_, for_norm, scale_for_norm(builder_, largest, ir::left_norm));
  builder_.store({query_scales_, place * panels_.size + lane}, scale);

  const Register factor = builder_.binary(BinaryOp::div, builder_.literal(scale, 1), scale);
  builder_.repeat(pairs_, [&](const Expr& pair) {
    const Register a = rounded_product(builder_, panels_.load(rows, 2 * pair, lanes), factor);
    const Register b = rounded_product(builder_, panels_.load(rows, 2 * pair + 1, lanes), factor);
    builder_.store({query_words_, (place * pairs_ + pair) * panels_.size + lane},
                   word_of_pair(builder_, a, b));
  });
}

void RoundedKeys::round_keys(const Expr& rows) {
  round_blocks(writer_, {DType::i16, block_.key_stride.constant().value()}, {block_.keys, 0},
               {{keys_, 0}, {key_scales_, 0}}, rows);
}

void RoundedKeys::multiply(const Expr& place, const Expr& first, const Expr& count,
                           loop::Buffer scores, int columns, const FloatTile& in_f32) {
  const Register query_scales = panels_.load(query_scales_, place, columns);
  const double gain = std::max(score_gain(head_.op), least_gain);
  const Register limit = builder_.literal(
      query_scales, largest_rounded_product / gain / (ir::left_norm * ir::right_norm));
  // Each query's limit for the scale of a key.
  const Register limits = builder_.binary(BinaryOp::div, limit, query_scales);
  // They are in the order of their bits, and integers are reduced in fewer instructions.
  const auto reduced = [&](BinaryOp op) {
    return builder_.bitcast(builder_.reduce_lanes(op, builder_.bitcast(limits, DType::i32)),
                            DType::f32);
  };
  const Register lowest_limit = reduced(BinaryOp::min);
  const Register highest_limit = reduced(BinaryOp::max);
  const Expr lane = panels_.lane(panels_.lanes);
  const Register is_in_tile = builder_.compare(CompareOp::less, builder_.index(lane, panels_.lanes),
                                               builder_.index(panels_.height));

  builder_.repeat(ceil_div(count, panels_.height), [&](const Expr& tile) {
    const Expr top = tile * panels_.height;
    const loop::Buffer scales = builder_.alias(DType::f32, {key_scales_, first + top});
    const auto is_below = [&](Register bound) {
      return builder_.compare(CompareOp::less, builder_.load({scales, lane}, panels_.lanes), bound);
    };
    const auto any_key = [&](Register holds) {
      return builder_.reduce_lanes(BinaryOp::max,
                                   builder_.binary(BinaryOp::bit_and, holds, is_in_tile));
    };
    builder_.when(any_key(is_below(highest_limit)), [&] {
      const TileRows keys = {
          {keys_, (first + top) * block_.key_stride}, floor_div(block_.key_stride, 2), 1};
      panels_.multiply_tile(
          keys, panels_.height, query_words_, place * pairs_, columns, pairs_,
          [&](int row, Register sums) {
            const Register x =
                builder_.binary(BinaryOp::mul, builder_.cast(sums, DType::f32), query_scales);
            panels_.store(scores, top + row,
                          builder_.binary(BinaryOp::mul, x, builder_.load({scales, row})));
          });
    });
    builder_.when(any_key(builder_.unary(UnaryOp::bit_not, is_below(lowest_limit))), [&] {
      in_f32(top, [&](int row, Register exact) {
        const Register is_small =
            builder_.compare(CompareOp::less, builder_.load({scales, row}), limits);
        panels_.store(scores, top + row,
                      builder_.select(is_small, panels_.load(scores, top + row, columns), exact));
      });
    });
  });
}

}  // namespace plait::schedule::cpu
