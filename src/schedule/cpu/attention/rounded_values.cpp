#include "schedule/cpu/attention/rounded_values.hpp"

#include "loop/math.hpp"
#include "schedule/cpu/attention/pair_rounding.hpp"
#include "target/integer_dots.hpp"

namespace plait::schedule::cpu {
namespace {

/// A product with fewer terms or results for each score saves less than rounding costs.
constexpr std::int64_t least_rounded_width = 16;
/// So does one of fewer queries, which share the rounding of each key and value.
constexpr std::int64_t least_rounded_queries = 24;

/// Keys often have a few large channels, which leave the others fewer bits.
constexpr double largest_key_code = 16383;
/// The most that the largest code of a row, times the sum of the magnitudes of a query's weights,
/// may be before those are rounded. A sum then fits an i32.
constexpr double largest_sum = RoundedRows::usual_largest_code * 262000;
static_assert(largest_sum + largest_key_code * block_keys / 2 < 0x1p31);
constexpr double largest_rounded_weight = 32767;

}  // namespace

bool is_worth_rounding(const KernelWriter& writer, const AttentionHead& head, const Expr& width) {
  return writer.is_fast() && integer_dots(writer.library.target()).i16_speed > 1 &&
         !prove_less(width, least_rounded_width) &&
         !prove_less(head.queries * head.group, least_rounded_queries);
}

// Its weights are rounded as positive numbers, which the factor of a dropout might not be.
bool rounds_values(const KernelWriter& writer, const AttentionHead& head) {
  return is_worth_rounding(writer, head, head.features) && !has_dropout(head.op);
}

RoundedRows::RoundedRows(KernelWriter& writer, const Panels& panels, PaddedRows floats,
                         const Expr& most_rows, double largest)
    : source(std::move(floats)),
      largest_code(largest),
      // A tile may read past the last column.
      words(writer.scratch(DType::i32, source.stride * floor_div(most_rows, 2) + panels.height)),
      magnitudes(writer.scratch(DType::f32, most_rows)),
      writer_(writer),
      builder_(writer.builder),
      panels_(panels),
      vectors_(ceil_div(source.columns, source.lanes)),
      factors_(writer.scratch(DType::f32, block_keys)) {}

Expr RoundedRows::place_of(const Expr& row, const Expr& vector) const {
  return row * source.stride + vector * source.lanes + panels_.lane(source.lanes);
}

Register RoundedRows::load(const Expr& row, const Expr& vector) const {
  return builder_.load({source.elements, place_of(row, vector)}, source.lanes);
}

void RoundedRows::find_scales(const Expr& first, const Expr& rows) const {
  const int lanes = source.lanes;
  builder_.repeat(rows, [&](const Expr& row) {
    // Magnitudes are in the order of their bits, with NaN last. An integer's maximum is cheaper.
    const Register largest = builder_.variable(builder_.literal(traits(DType::i32).zero, lanes));
    builder_.repeat(vectors_, [&](const Expr& vector) {
      const Register size = builder_.unary(UnaryOp::abs, load(first + row, vector));
      builder_.assign(largest,
                      builder_.binary(BinaryOp::max, largest, builder_.bitcast(size, DType::i32)));
    });
    builder_.store({magnitudes, first + row},
                   builder_.bitcast(builder_.reduce_lanes(BinaryOp::max, largest), DType::f32));
  });
  for_each_vector_of(writer_, rows, panels_.lanes, [&](const Expr& row, Evaluator& evaluator) {
    using loop::math::Number;
    const Number largest(builder_, evaluator.load({magnitudes, first + row}));
    const Number magnitude = at_least(largest, least_rounding_unit);
    evaluator.store({factors_, row}, (largest_code / magnitude).reg());
    // A row of zeros would otherwise make its weights subnormal, which is slow.
    evaluator.store({magnitudes, first + row}, select(equal(largest, 0), largest, magnitude).reg());
  });
}

void RoundedRows::round_in_order(const Expr& rows) const {
  find_scales(0, rows);
  const loop::Buffer codes = builder_.alias(DType::i16, {words, 0});
  builder_.repeat(rows, [&](const Expr& row) {
    const Register factor = builder_.load({factors_, row}, source.lanes);
    builder_.repeat(vectors_, [&](const Expr& vector) {
      const Register code = rounded_product(builder_, load(row, vector), factor);
      builder_.store({codes, place_of(row, vector)}, builder_.cast(code, DType::i16));
    });
  });
}

void RoundedRows::round_in_pairs(const Expr& first, const Expr& rows) const {
  find_scales(first, rows);
  const int lanes = source.lanes;
  builder_.repeat(floor_div(rows, 2), [&](const Expr& pair) {
    const Register even = builder_.load({factors_, 2 * pair}, lanes);
    const Register odd = builder_.load({factors_, 2 * pair + 1}, lanes);
    builder_.repeat(vectors_, [&](const Expr& vector) {
      const Register a = rounded_product(builder_, load(first + 2 * pair, vector), even);
      const Register b = rounded_product(builder_, load(first + 2 * pair + 1, vector), odd);
      builder_.store({words, place_of(floor_div(first, 2) + pair, vector)},
                     word_of_pair(builder_, a, b));
    });
  });
}

RoundedValues::RoundedValues(KernelWriter& writer, const Panels& panels, PaddedRows block, Use use)
    : builder_(writer.builder),
      panels_(panels),
      use_(use),
      values_(writer, panels, std::move(block), block_keys,
              use == Use::forward ? RoundedRows::usual_largest_code : largest_key_code),
      weight_words_(panels.allocate(DType::i32, block_keys / 2)) {}

void RoundedValues::round_weights(const Expr& first, const Expr& count, loop::Buffer scores,
                                  int columns,
                                  const std::function<Register(const Expr&)>& weight_of) {
  using loop::math::Number;
  const Register zero = builder_.literal(traits(DType::f32).zero, columns);
  const Register total = builder_.variable(zero);
  const Register largest = builder_.variable(zero);
  builder_.repeat(count, [&](const Expr& row) {
    const Register plain = weight_of(row);
    const Register weight =
        builder_.binary(BinaryOp::mul, plain, builder_.load({values_.magnitudes, first + row}));
    panels_.store(scores, row, weight);
    const Register size = use_ == Use::backward ? builder_.unary(UnaryOp::abs, weight) : weight;
    builder_.assign(total, builder_.binary(BinaryOp::add, total, size));
    builder_.assign(largest, greater_number(builder_, largest, size));
  });
  builder_.repeat(mod(count, 2), [&](const Expr&) { panels_.store(scores, count, zero); });

  const Number for_total = Number(builder_, total) * (values_.largest_code / largest_sum);
  const Number for_largest = Number(builder_, largest) * (1 / largest_rounded_weight);
  const Number unit =
      at_least(Number(builder_, greater_number(builder_, for_total.reg(), for_largest.reg())),
               least_rounding_unit);
  // A weight that is not finite makes NaN of its query's sums.
  sum_scales_ = multiply_add(for_total, 0, unit * (1 / values_.largest_code)).reg();
  const Register factor = (1 / unit).reg();
  builder_.repeat(ceil_div(count, 2), [&](const Expr& pair) {
    const Register a = rounded_product(builder_, panels_.load(scores, 2 * pair, columns), factor);
    const Register b =
        rounded_product(builder_, panels_.load(scores, 2 * pair + 1, columns), factor);
    panels_.store(weight_words_, pair, word_of_pair(builder_, a, b));
  });
}

void RoundedValues::add_tile(const Expr& first, const Expr& count, const Expr& feature, int rows,
                             loop::Buffer sums, Register shrink) {
  const int columns = shrink.lanes;
  const Expr& stride = values_.source.stride;
  const TileRows values = {{values_.words, floor_div(first, 2) * stride + feature}, 1, stride};
  panels_.multiply_tile(
      values, rows, weight_words_, 0, columns, ceil_div(count, 2), [&](int row, Register part) {
        const Register before =
            builder_.binary(BinaryOp::mul, panels_.load(sums, row, columns), shrink);
        panels_.store(sums, row,
                      builder_.multiply_add(builder_.cast(part, DType::f32), sum_scales_, before));
      });
}

}  // namespace plait::schedule::cpu
