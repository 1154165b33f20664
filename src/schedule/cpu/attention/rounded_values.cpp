#include "schedule/cpu/attention/rounded_values.hpp"

#include "loop/math.hpp"
#include "schedule/cpu/attention/pair_rounding.hpp"

namespace plait::schedule::cpu {
namespace {

// A sum fits an i32 since no rounded value exceeds the first, and a query's rounded weights, which
// are not negative, add up to no more than the second. These give both about the same error, 1e-4.
constexpr double largest_rounded_value = 8191;
constexpr double rounded_weight_total = 262000;
constexpr double largest_rounded_weight = 32767;
static_assert(largest_rounded_value * (rounded_weight_total + block_keys) < 0x1p31);

/// The least magnitude of a value, and the least scale of weights. It stays a normal number when it
/// is divided by `largest_rounded_value`.
constexpr double least_rounding_unit = 0x1p-113;

}  // namespace

RoundedValues::RoundedValues(KernelWriter& writer, const AttentionHead& head, const Panels& panels,
                             const KeyBlock& block)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      panels_(panels),
      block_(block),
      value_words_(writer.scratch(DType::i32, block.value_stride * (block_keys / 2))),
      magnitudes_(writer.scratch(DType::f32, block_keys)),
      factors_(writer.scratch(DType::f32, block_keys)),
      weight_words_(panels.allocate(DType::i32, block_keys / 2)) {}

void RoundedValues::round_values(const Expr& rows) {
  const int lanes = block_.value_lanes;
  const Expr vectors = ceil_div(head_.features, lanes);
  const auto place_of = [&](const Expr& row, const Expr& vector) {
    return row * block_.value_stride + vector * lanes + panels_.lane(lanes);
  };
  const auto value = [&](const Expr& row, const Expr& vector) {
    return builder_.load({block_.values, place_of(row, vector)}, lanes);
  };
  builder_.repeat(rows, [&](const Expr& row) {
    // Finite magnitudes are in the order of their bits, and an integer's maximum is cheaper.
    const Register largest = builder_.variable(builder_.literal(traits(DType::i32).zero, lanes));
    builder_.repeat(vectors, [&](const Expr& vector) {
      const Register size = builder_.unary(UnaryOp::abs, value(row, vector));
      builder_.assign(largest,
                      builder_.binary(BinaryOp::max, largest, builder_.bitcast(size, DType::i32)));
    });
    builder_.store({magnitudes_, row},
                   builder_.bitcast(builder_.reduce_lanes(BinaryOp::max, largest), DType::f32));
  });
  for_each_vector_of(writer_, rows, panels_.lanes, [&](const Expr& row, Evaluator& evaluator) {
    using loop::math::Number;
    const Number largest(builder_, evaluator.load({magnitudes_, row}));
    const Number magnitude = at_least(largest, least_rounding_unit);
    evaluator.store({factors_, row}, (largest_rounded_value / magnitude).reg());
    // A row of zeros would otherwise make its weights subnormal, which is slow.
    evaluator.store({magnitudes_, row}, select(equal(largest, 0), largest, magnitude).reg());
  });
  builder_.repeat(floor_div(rows, 2), [&](const Expr& pair) {
    const Register even = builder_.load({factors_, 2 * pair}, lanes);
    const Register odd = builder_.load({factors_, 2 * pair + 1}, lanes);
    builder_.repeat(vectors, [&](const Expr& vector) {
      const Register a = rounded_product(builder_, value(2 * pair, vector), even);
      const Register b = rounded_product(builder_, value(2 * pair + 1, vector), odd);
      builder_.store({value_words_, place_of(pair, vector)}, word_of_pair(builder_, a, b));
    });
  });
}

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
        builder_.binary(BinaryOp::mul, plain, builder_.load({magnitudes_, first + row}));
    panels_.store(scores, row, weight);
    builder_.assign(total, builder_.binary(BinaryOp::add, total, weight));
    builder_.assign(largest, greater_number(builder_, largest, weight));
  });
  builder_.repeat(mod(count, 2), [&](const Expr&) { panels_.store(scores, count, zero); });

  const Number for_total = Number(builder_, total) * (1 / rounded_weight_total);
  const Number for_largest = Number(builder_, largest) * (1 / largest_rounded_weight);
  const Number unit =
      at_least(Number(builder_, greater_number(builder_, for_total.reg(), for_largest.reg())),
               least_rounding_unit);
  sum_scales_ = (unit * (1 / largest_rounded_value)).reg();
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
  const TileRows values = {
      {value_words_, floor_div(first, 2) * block_.value_stride + feature}, 1, block_.value_stride};
  panels_.multiply_tile(
      values, rows, weight_words_, 0, columns, ceil_div(count, 2), [&](int row, Register part) {
        const Register before =
            builder_.binary(BinaryOp::mul, panels_.load(sums, row, columns), shrink);
        panels_.store(sums, row,
                      builder_.multiply_add(builder_.cast(part, DType::f32), sum_scales_, before));
      });
}

}  // namespace plait::schedule::cpu
